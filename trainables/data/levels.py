"""One scale for all of a camera's deep images. Scaled one by one, a warm street would look like a cold one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from trainables.data.dataset import ImageSource, Levels, Pair, Picture
from trainables.data.listing import Listing
from trainables.data.problems import Problem
from trainables.data.survey import Facts
from trainables.errors import InputError

REACH = 2  # spans of the bulk of the values, by which the range may pass them: one hot pixel must not flatten the rest

Splits = dict[str, dict[Pair, str]]  # each pair with its scene


def on_common_levels(
    splits: Splits, thermal_range: Levels | None, listing: Listing, facts: Mapping[ImageSource, Facts]
) -> Splits:
    def choose(camera: str, word: str, given: Levels | None) -> Levels | None:
        sources = {name: [getattr(pair, camera).source for pair in pairs] for name, pairs in splits.items()}
        deep = {source: found for own in sources.values() for source in own if (found := facts[source].extremes)}
        if given and not deep:
            raise InputError("data.thermal_range has no effect: no thermal image has more than 8 bits. Remove it.")
        if not deep:
            return None
        # The test split chooses nothing, unless only it has deep images.
        deciding = sources["train"] if not deep.keys().isdisjoint(sources["train"]) else [*sources["train"], *deep]
        (low, high), why = (given, "as data.thermal_range says") if given else _range([facts[own] for own in deciding])
        # deployment/stored_inputs.py reads the range back from these very words.
        listing.notes.append(f"{word} images of more than 8 bits are scaled from {low:g} to {high:g}: {why}.")
        kind = "deep images clipped to the dataset's range"
        beyond = {source: own for source, own in deep.items() if own[0] < low or own[1] > high}
        listing.problems += [
            Problem(kind, f"{own!s}: {a:g} to {b:g} clipped to the range") for own, (a, b) in beyond.items()
        ]
        return float(low), float(high)

    def scaled(picture: Picture, levels: Levels | None) -> Picture:
        return picture._replace(levels=levels) if facts[picture.source].extremes else picture

    rgb, ir = choose("rgb", "Visible", None), choose("ir", "Thermal", thermal_range)
    if rgb is None and ir is None:
        return splits
    return {
        name: {replace(pair, rgb=scaled(pair.rgb, rgb), ir=scaled(pair.ir, ir)): scene for pair, scene in pairs.items()}
        for name, pairs in splits.items()
    }


def _range(images: Sequence[Facts]) -> tuple[Levels, str]:
    low, high = _envelope([own.extremes for own in images if own.extremes])
    if not all(own.extremes for own in images):
        bits = max(8, math.ceil(math.log2(max(1, high) + 1)))
        return (0, 2**bits - 1), f"all of {bits} bits, since others have 8"
    bulk_low, bulk_high = _envelope([own.bulk for own in images if own.bulk])
    reach = REACH * (bulk_high - bulk_low) or math.inf
    low, high = max(low, bulk_low - reach), min(high, bulk_high + reach)
    return (low, high if high > low else low + 1), "the training split's range"


def _envelope(ranges: Sequence[Levels]) -> Levels:
    return min(low for low, _ in ranges), max(high for _, high in ranges)
