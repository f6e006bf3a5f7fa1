"""COCO JSON: for each split, one annotation file, and a folder of images for each camera."""

import os
from collections import defaultdict
from collections.abc import Mapping
from typing import ClassVar, NotRequired

from pydantic import FiniteFloat, TypeAdapter
from typing_extensions import TypedDict

from trainables.data.checks import check_share
from trainables.data.folder_reader import FolderReader
from trainables.data.listing import SPLITS, Box, ListedPair, Listing
from trainables.data.problems import Problem
from trainables.data.readers.coco_layout import Parts, found_parts, named_parts
from trainables.data.readers.data_yaml import DataYaml, plain_path
from trainables.data.readers.modalities import comparable
from trainables.data.tree import IMAGE_SUFFIXES, MAX_DEPTH, YAML, Tree
from trainables.errors import InputError
from trainables.json_files import check_unique, parse_json

MAX_JSON_BYTES = 500_000_000

Id = int | str


class _Image(TypedDict):
    id: Id
    file_name: str
    width: NotRequired[FiniteFloat | None]
    height: NotRequired[FiniteFloat | None]


class _Category(TypedDict):
    id: Id
    name: Id


class _Annotation(TypedDict):
    image_id: Id
    category_id: Id
    bbox: NotRequired[list[float] | None]
    iscrowd: NotRequired[bool | None]
    ignore: NotRequired[bool | None]


class _File(TypedDict):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


class Coco(FolderReader):
    expected: ClassVar[str] = (
        "the folder that holds annotations/train.json, visible/train/ and infrared/train/, and the same for val or "
        "test, or a YAML with train_json, train_rgb, train_ir, …"
    )

    def has_validation(self) -> bool:
        return super().has_validation() or len(self._parts(Tree())) == len(SPLITS)

    def list_pairs(self, tree: Tree) -> Listing:
        listing, splits = Listing(()), self._parts(tree)
        for split, parts in splits.items():
            content = tree.read(parts.annotations, MAX_JSON_BYTES)
            file = parse_json(content, parts.annotations, TypeAdapter(_File), "COCO labels")
            for kind, ids in (("image id", file["images"]), ("category id", file["categories"])):
                check_unique(parts.annotations, kind, [own["id"] for own in ids])
            if split == "train":
                ordered = sorted(file["categories"], key=lambda own: (isinstance(own["id"], str), own["id"]))
                listing.classes = tuple(
                    dict.fromkeys(str(own["name"]).strip() for own in ordered)
                )  # Roboflow repeats one
            _list_split(split, parts, file, tree, listing)
        folders = dict.fromkeys(folder for parts in splits.values() for folder in (parts.rgb, parts.ir))
        listing.note_unused(path for folder in folders for path in tree.files(folder, depth=MAX_DEPTH).values())
        return listing

    def _parts(self, tree: Tree) -> dict[str, Parts]:
        root = self.root_path()
        named = root.lower().endswith(YAML) and tree.is_file(root)
        parts = named_parts(DataYaml(root, tree)) if named else found_parts(root, tree)
        if parts.get("val") and parts.get("val") == parts.get("test"):
            del parts["val"]
        if "train" not in parts or len(parts) < 2:
            raise self.misplaced(f"has no annotation file for {'val or test' if 'train' in parts else 'train'}")
        return parts


def _list_split(split: str, parts: Parts, file: _File, tree: Tree, listing: Listing) -> None:
    boxes, crowds = _objects(parts.annotations, file, listing)
    on_disk = [tree.files(folder, depth=MAX_DEPTH) for folder in (parts.rgb, parts.ir)]
    names = _names(file["images"], on_disk[0])
    check_unique(parts.annotations, "image", names)
    rgb, ir = comparable(*on_disk)
    partners = {path: ir[name] for name, path in rgb.items() if name in ir}
    listing.splits[split] = []
    for name, image in sorted(zip(names, file["images"], strict=True), key=lambda own: own[0]):
        if (visible := on_disk[0].get(name)) is None:
            listing.dropped[split].append(
                f"{image['file_name']} of {parts.annotations} has no visible image in {parts.rgb}"
            )
        elif visible not in partners:
            listing.dropped[split].append(f"{visible} has no infrared image")
        else:
            width, height, own = image.get("width"), image.get("height"), image["id"]
            size = (round(width), round(height)) if width and height else None
            labels = f"{parts.annotations}, image {image['file_name']}"
            listing.splits[split].append(
                ListedPair(name, visible, partners[visible], boxes[own], "", labels, crowds[own], size)
            )


def _names(images: list[_Image], on_disk: Mapping[str, str]) -> list[str]:
    """A `file_name` may start with folders that the image folder includes. All lose the same number of them."""
    paths = []
    for image in images:
        stem, suffix = os.path.splitext(given := plain_path(image["file_name"]))
        paths.append((stem if suffix.lower() in IMAGE_SUFFIXES else given).split("/"))
    spellings = [["/".join(own[start:]) for own in paths] for start in range(max(map(len, paths), default=1))]
    return max(spellings, key=lambda names: len(on_disk.keys() & names))


def _objects(path: str, file: _File, listing: Listing) -> tuple[dict[Id, list[Box]], dict[Id, list[Box]]]:
    """Boxes and crowds, by image. Classes go by name, since two files may number them differently."""
    names = {own["id"]: str(own["name"]).strip() for own in file["categories"]}
    labels = {own: listing.classes.index(name) for own, name in names.items() if name in listing.classes}
    images = {image["id"] for image in file["images"]}
    boxes: dict[Id, list[Box]] = defaultdict(list)
    crowds: dict[Id, list[Box]] = defaultdict(list)
    lost = []
    for number, own in enumerate(file["annotations"], start=1):
        category, bbox = own["category_id"], own.get("bbox") or []
        if category not in labels:
            known = (
                f"the training split has no class '{names[category]}'"
                if category in names
                else "its categories lack it"
            )
            raise InputError(f"{path}: annotation {number} has the class id {category!r}, but {known}.")
        if own["image_id"] not in images:
            text = f"{path}: dropped annotation {number}, of the unlisted image {own['image_id']!r}"
            lost.append(Problem("objects dropped, of images that are not listed", text))
        elif len(bbox) != 4:
            text = f"{path}: dropped annotation {number}, which has no usable box"
            lost.append(Problem("objects dropped, with no usable box", text))
        else:
            x, y, width, height = bbox
            kept = crowds if own.get("iscrowd") or own.get("ignore") else boxes
            kept[own["image_id"]].append((labels[category], x, y, x + width, y + height))
    check_share([own.text for own in lost], len(file["annotations"]), "annotations are unusable")
    listing.problems += lost
    if count := sum(map(len, crowds.values())):
        listing.notes.append(f"{os.path.basename(path)} has {count:,} crowds, which neither train nor count in scores.")
    return boxes, crowds
