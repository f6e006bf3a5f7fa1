"""YOLO label files: where they are, and what they hold."""

import numpy as np
from numpy.typing import NDArray

from trainables.data.checks import check_share
from trainables.data.listing import Listing
from trainables.data.problems import Problem
from trainables.data.readers.modalities import PICTURES, VISIBLE
from trainables.data.readers.rows import TXT, numeric_rows
from trainables.data.tree import Tree
from trainables.errors import InputError

COLUMNS = "class, then x y width height or the corners"
MAX_SHARE_OF_SIDE = 1.5  # an oriented box's corner may lie outside the image
MAX_UNLABELLED_SHARE = 0.5


class LabelFiles:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._beside: dict[str, dict[str, str]] = {}  # by the images' folder
        self._owners: dict[str, str] = {}

    def file_of(self, image: str) -> str:
        """Empty if it has none."""
        folder, _, stem = image.rpartition(".")[0].rpartition("/")
        if folder not in self._beside:
            self._beside[folder] = _label_files(folder, self._tree)
        if (labels := self._beside[folder].get(stem, "")) and self._owners.setdefault(labels, image) != image:
            raise InputError(
                f"{labels} would label both {self._owners[labels]} and {image}. Put each folder's labels in a parallel "
                "labels/ folder, or beside its images."
            )
        return labels

    def check(self, split: str, listing: Listing) -> None:
        """A missing file means no objects, unless it is more likely that it was lost or misnamed."""
        pairs = listing.splits[split]
        unlabelled = [str(pair.rgb) for pair in pairs if not pair.labels]
        if len(unlabelled) > MAX_UNLABELLED_SHARE * len(pairs):
            raise InputError(
                f"{len(unlabelled)} of {len(pairs)} {split} pairs have no label file, such as {unlabelled[0]}. Labels "
                "belong in a parallel labels/ folder, or beside the images. An image without objects can have an "
                "empty one."
            )
        misnamed = []
        for folder, _, name in (own.rpartition("/") for own in unlabelled):
            if name in self._beside[folder]:
                misnamed.append(f"{self._beside[folder][name]} should be named without the image's extension")
        check_share(misnamed, len(pairs), f"{split} label files are misnamed")
        kind = "images without a label file, taken to have no objects"
        listing.problems += [Problem(kind, f"{own} has no label file: taken to have no objects") for own in unlabelled]


def read_labels(path: str, tree: Tree, listing: Listing) -> NDArray[np.float64]:
    boxes, classes = [], listing.classes
    for place, (label, *numbers) in numeric_rows(path, tree, COLUMNS):
        if len(numbers) < 4 or len(numbers) % 2:
            raise InputError(f"{place} has {len(numbers) + 1} numbers. Expected 5 or 9: {COLUMNS}.")
        if not label.is_integer() or not 0 <= label < len(classes):
            raise InputError(
                f"{place} has the class id {label:g}, but the data YAML's names run from 0 to {len(classes) - 1}."
            )
        if max(numbers) > MAX_SHARE_OF_SIDE:
            raise InputError(
                f"{place} has pixel coordinates ({max(numbers):g}). YOLO labels are shares of the image's sides: "
                "divide by its width and height."
            )
        if len(numbers) == 4:
            x, y, width, height = numbers
            boxes.append((label, x - width / 2, y - height / 2, x + width / 2, y + height / 2))
        else:
            boxes.append((label, min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])))
            listing.converted[path] += 1
    return np.array(boxes, dtype=np.float64)


def _label_files(images: str, tree: Tree) -> dict[str, str]:
    """For a folder of images, by name: from the first place that has a label file for any of them."""
    parts, stems = images.split("/"), tree.files(images).keys()
    named = [index for index, part in enumerate(parts) if part.lower() in VISIBLE | PICTURES]
    # Ultralytics' own rule comes first: the last `images` becomes `labels`.
    usual = [index for index in named if parts[index] == "images"][-1:]
    parallel = (
        ["/".join([*parts[:index], "labels", *parts[index + 1 :]]) for index in own]
        for own in (usual, [*reversed(named), len(parts) - 2, len(parts) - 1])
    )
    for place in (*next(parallel), images, *next(parallel)):
        if not stems.isdisjoint(files := tree.files(place, TXT)):
            return files
    return {}
