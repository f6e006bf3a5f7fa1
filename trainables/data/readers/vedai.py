"""VEDAI, in its authors' layout."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from trainables.data.folder_reader import FolderReader
from trainables.data.listing import Box, ListedPair, Listing
from trainables.data.problems import Problem
from trainables.data.readers.rows import TXT, numeric_rows
from trainables.data.tree import Tree
from trainables.errors import InputError

CLASS_IDS = (1, 2, 4, 5, 9, 10, 11, 23, 31)
CLASS_NAMES = ("car", "truck", "tractor", "camper", "van", "other", "pickup", "boat", "plane")
RARE_IDS = (7, 8)  # a handful of objects, which papers leave out
FOLDS = 10
SIZES = (512, 1024)

PER_IMAGE_COLUMNS = "cx cy angle class contained occluded x1 x2 x3 x4 y1 y2 y3 y4"
WHOLE_SET_COLUMNS = "id cx cy angle x1 x2 x3 x4 y1 y2 y3 y4 class contained occluded"

Row = dict[str, float]
FromText = BeforeValidator(lambda value: int(value) if isinstance(value, str) and value.isdigit() else value)


class Vedai(FolderReader):
    all_folds: ClassVar[tuple[int, ...]] = tuple(range(1, FOLDS + 1))
    expected: ClassVar[str] = "the folder that holds Vehicules512/ and Annotations512/, or the same with 1024"

    fold: int = Field(1, ge=1, le=FOLDS)
    """Or a list or `all`, as [replicates](verdicts.md#folds-as-replicates)."""
    classes: Annotated[Literal[8, 9], FromText] = 9
    """8 leaves out planes."""
    size: Annotated[Literal[512, 1024] | None, FromText] = None
    """The images' side; by default, the smaller that the folder has."""

    def class_names(self) -> tuple[str, ...]:
        return CLASS_NAMES[: self.classes]

    def list_pairs(self, tree: Tree) -> Listing:
        present = [own for own in SIZES if tree.child(self.root_path(), f"Vehicules{own}")]
        size = self.size or (present or SIZES)[0]
        vehicles, annotations = self.folders(tree, f"Vehicules{size}", f"Annotations{size}")
        images = {stem.lower(): path for stem, path in tree.files(vehicles).items()}
        texts = _texts(tree, annotations)
        names = self._fold_names(tree, annotations)
        # The whole-set file speaks for the images that have no file of their own.
        whole_set, whole_path = defaultdict(list), texts.get(f"annotation{size}")
        if whole_path and not texts.keys() >= names["train"] | names["test"]:
            for row in _read_rows(whole_path, tree, WHOLE_SET_COLUMNS):
                whole_set[f"{row['id']:08.0f}"].append(row)

        listing = Listing(self.class_names(), notes=[f"It is at {size} px, with {self.classes} classes."])
        for split in names:
            listing.splits[split] = []
            for name in sorted(names[split]):
                rgb, ir, labels = images.get(f"{name}_co"), images.get(f"{name}_ir"), texts.get(name, whole_path)
                if rgb is None or ir is None:
                    lacking = "visible" if rgb is None else "infrared"
                    listing.dropped[split].append(f"{name} has no {lacking} image in {vehicles}")
                elif labels is None:
                    listing.dropped[split].append(f"{rgb} has no label file")
                else:
                    rows = list(_read_rows(labels, tree, PER_IMAGE_COLUMNS)) if name in texts else whole_set[name]
                    labels = labels if name in texts else f"{labels}, image {name}"
                    boxes = self._boxes(rows, labels, listing)
                    listing.splits[split].append(ListedPair(name, rgb, ir, boxes, name, labels))
        listing.note_unused(images.values())
        return listing

    def _boxes(self, rows: list[Row], labels: str, listing: Listing) -> list[Box]:
        kept = CLASS_IDS[: self.classes]
        for ids, what in ((RARE_IDS, "of the rare classes 7 and 8"), (CLASS_IDS[self.classes :], "of the class plane")):
            if count := sum(row["class"] in ids for row in rows):
                listing.problems.append(Problem(f"objects {what} dropped", f"{labels}: dropped {count} {what}", count))
        boxes = [_enclosing_box(row) for row in rows if row["class"] in kept]
        listing.converted[labels] += len(boxes)
        return boxes

    def _fold_names(self, tree: Tree, annotations: str) -> dict[str, set[str]]:
        """The two sizes have the same folds, and a copy may keep the lists with either."""
        others = filter(None, (tree.child(self.root_path(), f"Annotations{size}") for size in SIZES))
        texts = {stem: path for folder in (*others, annotations) for stem, path in _texts(tree, folder).items()}
        names = {}
        for split, stem in (("train", f"fold{self.fold:02}"), ("test", f"fold{self.fold:02}test")):
            if stem not in texts:
                raise InputError(f"{annotations} has no {stem}.txt, which data.fold={self.fold} needs.")
            names[split] = {f"{row['id']:08.0f}" for row in _read_rows(texts[stem], tree, "id")}
        if shared := names["train"] & names["test"]:
            raise InputError(f"Fold {self.fold} lists {min(shared)} for both training and testing. Mend its lists.")
        return names


def _texts(tree: Tree, folder: str) -> dict[str, str]:
    return {stem.lower(): path for stem, path in tree.files(folder, TXT).items()}


def _read_rows(path: str, tree: Tree, columns: str) -> Iterator[Row]:
    names = columns.split()
    for place, numbers in numeric_rows(path, tree, columns):
        if len(numbers) != len(names):
            raise InputError(f"{place} has {len(numbers)} numbers. Expected: {columns}.")
        row = dict(zip(names, numbers, strict=True))
        if "class" in row and row["class"] not in CLASS_IDS + RARE_IDS:
            raise InputError(f"{place}: {row['class']:g} is not one of VEDAI's classes {CLASS_IDS}.")
        yield row


def _enclosing_box(row: Row) -> Box:
    xs, ys = ([row[f"{axis}{corner}"] for corner in "1234"] for axis in "xy")
    return CLASS_IDS.index(int(row["class"])), min(xs), min(ys), max(xs), max(ys)
