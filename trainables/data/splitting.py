"""Which pairs train, which validate and which test."""

from collections.abc import Mapping

from trainables.data.checks import check_share, repeats
from trainables.data.dataset import ImageSource, Pair, Split
from trainables.data.holdout import hold_out
from trainables.data.levels import Splits
from trainables.data.listing import DEFAULT_VAL_FRACTION, Listing, Reader
from trainables.data.problems import Problem
from trainables.data.survey import Facts
from trainables.digests import digest
from trainables.errors import InputError


def final_splits(
    given: Splits, reader: Reader, listing: Listing, facts: Mapping[ImageSource, Facts]
) -> tuple[Split, Split, Split]:
    """A dataset's only evaluation split is its test split, whatever its name."""

    def apart(pairs: list[Pair], split: str, others: list[Pair], other: str, *, refuse_many: bool = True) -> list[Pair]:
        """Without those that the other split has too. That one stays whole, so that its scores compare with others'."""
        repeated = repeats(pairs, others, other, facts)
        if refuse_many:
            check_share(list(repeated.values()), len(pairs), f"{split} pairs are also in {other}")
        kind = "pairs dropped, as they are in two splits"
        listing.problems += [Problem(kind, f"{reason}: dropped from {split}") for reason in repeated.values()]
        return [pair for pair in pairs if pair not in repeated]

    test = list(given["test" if "test" in given else "val"])
    if "test" not in given:
        listing.notes.append("Its only evaluation split, val, is the test split.")
    train = apart(list(given["train"]), "train", test, "test")
    if {"val", "test"} <= given.keys():
        if reader.val_fraction not in (0, DEFAULT_VAL_FRACTION):
            raise InputError("data.val_fraction has no effect: this dataset has a validation split. Remove it.")
        listing.notes.append("It has a validation split of its own, so nothing is held out.")
        val = apart(list(given["val"]), "val", test, "test")
        train = apart(train, "train", val, "val")
    else:
        held = hold_out([given["train"][pair] for pair in train], reader.val_fraction)
        val = [pair for pair, is_held in zip(train, held, strict=True) if is_held]
        train = [pair for pair, is_held in zip(train, held, strict=True) if not is_held]
        train = apart(train, "train", val, "val", refuse_many=False)
    if reader.fraction < 1:
        # By content, so that it is the same subset in any layout, and holds every smaller one.
        ranked = sorted(train, key=lambda pair: digest("fraction", pair.rgb.digest, pair.ir.digest))
        kept = set(ranked[: max(1, round(reader.fraction * len(train)))])
        listing.notes.append(f"data.fraction={reader.fraction:g}: {len(kept):,} of {len(train):,} training pairs.")
        train = [pair for pair in train if pair in kept]
    return Split(tuple(train)), Split(tuple(val)), Split(tuple(test))
