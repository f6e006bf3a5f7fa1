"""DroneVehicle, in its authors' layout: as they give it, or with its white border already cropped."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from trainables.data.folder_reader import FolderReader
from trainables.data.listing import SPLITS, ListedPair, Listing
from trainables.data.problems import Problem
from trainables.data.readers.voc import XML, UnreadableError, read_voc
from trainables.data.survey import survey
from trainables.data.tree import Tree
from trainables.settings import AnyCase

CLASSES = ("car", "truck", "bus", "van", "freight car")
SPELLINGS = {
    **dict.fromkeys(("feright car", "feright_car", "feright", "freight_car"), "freight car"),
    "truvk": "truck",
    "*": None,
}
BORDER = 100
WHOLE, CROPPED = (840, 712), (640, 512)
LABEL_FOLDERS = {"ir": ("labelr",), "rgb": ("label",), "union": ("labelr", "label")}
LABEL_NOTES = {"ir": "thermal labels", "rgb": "visible labels", "union": "thermal labels, and unmatched visible ones"}
SAME_VEHICLE_IOU = 0.3  # the two cameras are several pixels apart, on vehicles of a few dozen
CLEAR_COUNT, CLEAR_SHARE, CLEAR_RATIO = 5, 0.1, 4

Rows = NDArray[np.float64]


class DroneVehicle(FolderReader):
    expected: ClassVar[str] = "the folder that holds train/trainimg/, train/trainimgr/, train/trainlabelr/, val/…"

    labels: Annotated[Literal["ir", "rgb", "union"], AnyCase] = "ir"
    """Whose boxes are the truth."""

    def class_names(self) -> tuple[str, ...]:
        return CLASSES

    def has_validation(self) -> bool:
        return super().has_validation() or len(self._splits(Tree())) == len(SPLITS)

    def list_pairs(self, tree: Tree) -> Listing:
        listing = Listing(CLASSES, borders={WHOLE: BORDER, CROPPED: 0})
        listing.notes.append(f"It has {LABEL_NOTES[self.labels]}, on {CROPPED[0]}×{CROPPED[1]} px inside the border.")
        for split in self._splits(tree):
            parts = ("img", "imgr", *LABEL_FOLDERS[self.labels])
            home = self._home(tree, split)
            rgb, ir, *folders = self.folders(tree, *(f"{home}/{split}{part}" for part in parts))
            images = tree.files(rgb), tree.files(ir)
            pairs = {name: paths for name, *paths in listing.pair_up(split, *images)}
            sets = [tree.files(folder, XML) for folder in folders]
            for files in sets:
                strays = (files[name] for name in sorted(files.keys() - images[0].keys() - images[1].keys()))
                listing.problems += [Problem("label files without images", f"{own} has no image") for own in strays]
            read = [_read_set(own, files, pairs, tree, listing) for own, files in zip(folders, sets, strict=True)]
            for name, (visible, thermal) in pairs.items():
                found = [own[name] for own in read]
                if faults := [own for own in found if isinstance(own, str)]:
                    listing.dropped[split].append(faults[0])
                else:
                    boxes = _union(*map(np.asarray, found))
                    listing.splits[split].append(ListedPair(name, visible, thermal, boxes, labels=sets[0][name]))
        return listing

    def _home(self, tree: Tree, split: str) -> str:
        """Unpacking a split's archive into a folder of its own doubles the name."""
        return f"{split}/{split}" if tree.child(self.root_path(), f"{split}/{split}") else split

    def _splits(self, tree: Tree) -> list[str]:
        """Many copies lack the test split."""
        evaluating = [split for split in SPLITS[1:] if tree.child(self.root_path(), split)]
        return ["train", *(evaluating or ["val"])]


def _read_set(
    folder: str, files: Mapping[str, str], pairs: Mapping[str, list[str]], tree: Tree, listing: Listing
) -> dict[str, Rows | str]:
    """By pair: its boxes inside the border, or why it has none."""
    found: dict[str, Rows | str] = {}
    widths: Counter[str] = Counter()
    for name, (visible, _) in pairs.items():
        try:
            if name not in files:
                raise UnreadableError(f"{visible} has no label file in {folder}")
            labels = read_voc(files[name], tree, listing, SPELLINGS)
        except UnreadableError as error:
            found[name] = str(error)
        else:
            found[name] = np.array(labels.boxes, dtype=np.float64).reshape(-1, 5)
            widths[labels.width] += 1
    rows = [own for own in found.values() if not isinstance(own, str)]
    if not rows:
        return found
    sample = survey([paths[0] for paths in list(pairs.values())[:CLEAR_COUNT]], tree)
    images_whole = any((own.width, own.height) == WHOLE for own in sample.values())
    stated = widths.most_common(1)[0][0]
    says_whole = stated == str(WHOLE[0]) or (stated != str(CROPPED[0]) and images_whole)
    if with_border := (says_whole and images_whole) or _counts_the_border(np.concatenate(rows), says_whole):
        for own in rows:
            own[:, 1:] -= BORDER
    if not (images_whole and with_border):
        state = "are moved by the border's width" if with_border else "leave out the border already"
        images = "The images are cropped already. " * (not images_whole)
        listing.notes.append(f"{images}The boxes in {folder.rpartition('/')[2]} {state}.")
    return found


def _counts_the_border(boxes: Rows, says_whole: bool) -> bool:
    """Cropping scripts may leave the labels alone, or move the boxes and leave the stated size."""
    centres = (boxes[:, 1:3] + boxes[:, 3:]) / 2
    only_whole, only_cropped = int((centres > CROPPED).any(axis=1).sum()), int((centres < BORDER).any(axis=1).sum())
    fewer, more = sorted((only_whole, only_cropped))
    is_clear = more >= max(CLEAR_COUNT, CLEAR_SHARE * len(boxes), CLEAR_RATIO * fewer)
    return only_whole > only_cropped if is_clear else says_whole


def _union(first: Rows, second: Rows | None = None) -> Rows:
    """The first boxes, and those of the second that one-to-one matching leaves. Classes need not agree."""
    if second is None:
        return first
    near, far = np.maximum(first[:, None, 1:3], second[:, 1:3]), np.minimum(first[:, None, 3:], second[:, 3:])
    shared = (far - near).clip(0).prod(axis=2)
    first_areas, second_areas = ((own[:, 3:] - own[:, 1:3]).prod(axis=1) for own in (first, second))
    overlaps = shared / (first_areas[:, None] + second_areas - shared).clip(1e-9)
    partners: dict[int, int] = {}  # by the second's index
    for one, other in sorted(np.argwhere(overlaps >= SAME_VEHICLE_IOU).tolist(), key=lambda own: -overlaps[*own]):
        if other not in partners and one not in partners.values():
            partners[other] = one
    return np.concatenate([first, np.delete(second, list(partners), axis=0)])
