"""From a reader's settings to a checked dataset."""

from dataclasses import replace

from trainables.data.checks import usable_pairs
from trainables.data.dataset import Dataset, Origin
from trainables.data.folder_reader import FolderReader
from trainables.data.levels import on_common_levels
from trainables.data.listing import Reader
from trainables.data.memo import Checked, Memo
from trainables.data.problems import printable, summarise
from trainables.data.splitting import final_splits
from trainables.data.survey import survey
from trainables.data.tree import Tree
from trainables.errors import InputError

PROBLEMS_OF_A_KIND = 20  # that a study keeps, and its report shows


def load_dataset(reader: Reader) -> Dataset:
    return check_dataset(reader).dataset


def check_dataset(reader: Reader) -> Checked:
    """With every problem. If none of its files has changed since the last time, none is read."""
    if not isinstance(reader, FolderReader):
        return _check(reader, Tree())
    mirror = reader.mirror()
    try:
        memo = Memo(reader)
        if (checked := memo.read()) is None:
            checked = _check(reader, tree := Tree())
            memo.write(checked, tree)
    except OSError as error:
        raise InputError(f"Cannot read the dataset: {error}") from None
    except InputError as error:
        raise InputError(
            str(error).replace(mirror.origin.folder, mirror.origin.url) if mirror else str(error)
        ) from None
    return _from_bucket(checked, mirror.origin) if mirror else checked


def _check(reader: Reader, tree: Tree) -> Checked:
    listing = reader.list_pairs(tree)
    facts = survey([own for pairs in listing.splits.values() for pair in pairs for own in (pair.rgb, pair.ir)], tree)
    given = {split: usable_pairs(listing, split, facts) for split in listing.splits}
    for split, pairs in given.items():
        if not any(len(pair.boxes) for pair in pairs):
            raise InputError(f"The {split} split has {len(pairs)} pairs and no labelled object. Check its label files.")
    given = on_common_levels(given, reader.thermal_range if isinstance(reader, FolderReader) else None, listing, facts)
    train, val, test = final_splits(given, reader, listing, facts)
    if val and not val.objects:
        raise InputError(
            f"The val split has {len(val)} pairs and no labelled object. Raise data.val_fraction, or set it to 0."
        )
    if not train.objects:
        raise InputError("No labelled object is left to train on. Raise data.fraction, or lower data.val_fraction.")
    listing.note_conversions()
    problems = [own._replace(text=printable(own.text)) for own in listing.problems]
    shown = summarise(problems, PROBLEMS_OF_A_KIND)
    dataset = Dataset(listing.classes, train, val, test, shown, reader.synthetic, tuple(map(printable, listing.notes)))
    return Checked(dataset, problems)


def _from_bucket(checked: Checked, origin: Origin) -> Checked:
    """Its messages name the objects, and not their copies."""
    dataset = checked.dataset
    for picture in (own for split in dataset.splits.values() for pair in split.pairs for own in (pair.rgb, pair.ir)):
        if not str(picture.source).startswith(origin.folder):
            raise InputError(f"{origin.url} refers to {picture.source!s}, which is outside it. Use relative paths.")
    problems = [own._replace(text=own.text.replace(origin.folder, origin.url)) for own in checked.problems]
    notes = tuple(note.replace(origin.folder, origin.url) for note in dataset.notes)
    shown = summarise(problems, PROBLEMS_OF_A_KIND)
    return Checked(replace(dataset, problems=shown, notes=notes, origin=origin), problems)
