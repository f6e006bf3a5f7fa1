"""A checked dataset: what trials train and are tested on.

Boxes are rows of (class, x1, y1, x2, y2) in the visible image's pixels. Readers convert to this, and nothing else does.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainables.digests import digest, digest_bytes

Boxes = NDArray[np.float32]
ImageSource = str | bytes  # an image file's path, or the content of one
Levels = tuple[float, float]  # the values of a deep image that become black and white

NO_BOXES: Boxes = np.zeros((0, 5), dtype=np.float32)


class Picture(NamedTuple):
    """An image as it is shown: upright, and without its border."""

    source: ImageSource
    digest: str  # of the file
    width: int
    height: int
    border: int = 0
    levels: Levels | None = None  # for more than 8 bits a channel

    @property
    def identity(self) -> str:
        return f"{self.digest} {self.border} {self.levels}" if self.border or self.levels else self.digest


@dataclass(frozen=True, eq=False, slots=True)
class Pair:
    name: str
    rgb: Picture
    ir: Picture
    boxes: Boxes
    crowds: Boxes  # regions where a detection counts neither for nor against


@dataclass(frozen=True, eq=False)
class Split:
    pairs: tuple[Pair, ...]

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def objects(self) -> int:
        return sum(len(pair.boxes) for pair in self.pairs)

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        """Each pair's width and height."""
        return np.array([(pair.rgb.width, pair.rgb.height) for pair in self.pairs])

    @cached_property
    def images_digest(self) -> str:
        return digest([(pair.rgb.identity, pair.ir.identity) for pair in self.pairs])

    @cached_property
    def digest(self) -> str:
        """Covers pixels, labels and their order, but no name or path."""
        crowds = [(index, pair.crowds.tolist()) for index, pair in enumerate(self.pairs) if len(pair.crowds)]
        return digest(self.images_digest, [digest_bytes(pair.boxes.tobytes()) for pair in self.pairs], *crowds)


class Origin(NamedTuple):
    """Where a dataset that is not on a disk came from, so that other nodes can fetch it too."""

    url: str
    version: str  # of the objects under it
    folder: str  # the copy that the pictures' paths lead into


@dataclass(frozen=True, eq=False)
class Dataset:
    classes: tuple[str, ...]
    train: Split
    val: Split  # empty when nothing is held out
    test: Split
    problems: tuple[str, ...] = ()
    synthetic: bool = False
    notes: tuple[str, ...] = ()  # how it was read: the labels, the crop, the scale of deep images
    origin: Origin | None = None

    @property
    def training_digest(self) -> str:
        """All that can affect a trial's weights. The test split cannot."""
        return digest(len(self.classes), self.train.digest, self.val.digest)

    @property
    def splits(self) -> dict[str, Split]:
        return {"train": self.train, "val": self.val, "test": self.test}

    @property
    def evaluation_splits(self) -> dict[str, Split]:
        return {name: split for name, split in (("val", self.val), ("test", self.test)) if split}
