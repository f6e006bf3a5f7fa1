"""The reader interface: a dataset's settings, and the unchecked pairs that they list."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from trainables.data.dataset import ImageSource
from trainables.data.problems import Problem
from trainables.data.tree import Tree
from trainables.settings import Settings

Box = tuple[int, float, float, float, float]
Size = tuple[int, int]

SPLITS = ("train", "val", "test")
DEFAULT_VAL_FRACTION = 0.1


@dataclass(frozen=True, slots=True)
class ListedPair:
    name: str
    rgb: ImageSource
    ir: ImageSource
    boxes: Sequence[Box] | NDArray[np.float64]
    scene: str = ""  # pairs of one scene are too alike to be split between training and validation
    labels: str = ""  # the file, for messages
    crowds: Sequence[Box] = ()
    size: Size | None = None  # of the visible image, if the labels state one that must be right


@dataclass
class Listing:
    classes: tuple[str, ...]
    splits: dict[str, list[ListedPair]] = field(default_factory=lambda: defaultdict(list))  # those that it has
    dropped: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by split, a reason a lost pair
    problems: list[Problem] = field(default_factory=list)  # all that loses no pair
    notes: list[str] = field(default_factory=list)
    converted: Counter[str] = field(default_factory=Counter)  # oriented boxes and polygons, by label file
    relative: bool = False  # boxes are in shares of the image's sides, and not in pixels
    borders: Mapping[Size, int] | None = None  # the only sizes that images may have, each with the border to crop

    def pair_up(self, split: str, rgb: Mapping[str, str], ir: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
        """The name and both paths of each pair, from each modality's paths by name. An image alone is dropped."""
        self.splits.setdefault(split, [])
        for name in sorted(rgb.keys() | ir.keys()):
            if name in rgb and name in ir:
                yield name, rgb[name], ir[name]
            else:
                self.dropped[split].append(
                    f"{rgb.get(name) or ir[name]} has no {'infrared' if name in rgb else 'visible'} image"
                )

    def note_conversions(self) -> None:
        """Add one problem for all files: in an oriented dataset, one for each would hide the other problems."""
        if files := list(+self.converted):
            kind, count = "oriented boxes or polygons converted to axis-aligned boxes", self.converted.total()
            others = f" and {len(files) - 1:,} more label files" if len(files) > 1 else ""
            text = f"{files[0]}{others}: {count:,} {kind}, which enclose them"
            self.problems.append(Problem(kind, text, count))

    def note_unused(self, images: Iterable[str]) -> None:
        """For a dataset whose labels say which images it has."""
        used = {source for pairs in self.splits.values() for pair in pairs for source in (pair.rgb, pair.ir)}
        unused = (path for path in images if path not in used)
        self.problems += [Problem("images in no pair", f"{path} is in no pair") for path in unused]


class Reader(Settings):
    """The `data.*` settings of one dataset."""

    synthetic: ClassVar[bool] = False
    all_folds: ClassVar[tuple[int, ...]] = ()  # the values of its `fold` setting, if it has one

    val_fraction: float = Field(DEFAULT_VAL_FRACTION, ge=0, le=0.5)
    """The share of training pairs held out, unless the dataset has its own validation split. Without validation the
    last epoch is used, and nothing stops early."""
    fraction: float = Field(1, gt=0, le=1)
    """The share of the training pairs that is used."""

    @abstractmethod
    def list_pairs(self, tree: Tree) -> Listing: ...

    def class_names(self) -> tuple[str, ...]:
        return self.list_pairs(Tree()).classes

    def has_validation(self) -> bool:
        """Its own split, or pairs that are held out."""
        return self.val_fraction > 0
