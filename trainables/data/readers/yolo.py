"""The data YAMLs of the RGB-T forks: CFT, ICAFusion, DEYOLO, TwoStream_Yolov8, YOLOFuse and YOLOv11-RGBT."""

import os
from collections import Counter
from functools import cache
from typing import ClassVar

from trainables.data.folder_reader import FolderReader
from trainables.data.layouts import data_yamls
from trainables.data.listing import SPLITS, ListedPair, Listing
from trainables.data.readers.data_yaml import DataYaml, MissingError
from trainables.data.readers.modalities import THERMAL, VISIBLE, Named, comparable, words
from trainables.data.readers.yolo_images import both_by_name, images_by_name, is_one_folder, thermal_places
from trainables.data.readers.yolo_labels import LabelFiles, read_labels
from trainables.data.tree import MAX_DEPTH, YAML, Tree
from trainables.errors import InputError


class Yolo(FolderReader):
    expected: ClassVar[str] = "a data YAML with train, val and names, or the folder that holds one"

    def class_names(self) -> tuple[str, ...]:
        return self._file(Tree()).classes()

    def has_validation(self) -> bool:
        return super().has_validation() or len(_visible_places(self._file(Tree()))) == len(SPLITS)

    def list_pairs(self, tree: Tree) -> Listing:
        file = self._file(tree)
        listing, labelled = Listing(file.classes(), relative=True), LabelFiles(tree)
        for split, places in _visible_places(file).items():
            for name, visible, thermal in listing.pair_up(split, *_images(split, places, file, tree)):
                if tree.is_file(visible):
                    labels = labelled.file_of(visible)
                    boxes = read_labels(labels, tree, listing) if labels else ()
                    listing.splits[split].append(ListedPair(name, visible, thermal, boxes, labels=labels))
                else:
                    listing.dropped[split].append(f"{visible} is listed, but does not exist")
            labelled.check(split, listing)
        listing.notes += sorted(file.notes)
        return listing

    def _file(self, tree: Tree) -> DataYaml:
        root = self.root_path()
        if len(found := data_yamls(tree, root)) > 1:
            raise InputError(
                f"data.root={self.root} holds several data YAMLs: {', '.join(map(os.path.basename, found))}. Give one."
            )
        path = next(iter(found), "") if tree.is_folder(root) else root
        if not path.lower().endswith(YAML) or not tree.is_file(path):
            raise self.misplaced("has no data YAML" if tree.is_folder(root) else "is not a data YAML")
        return DataYaml(path, tree)


def _visible_places(file: DataYaml) -> dict[str, list[str]]:
    """By split. A `test` that repeats `val` is no further split."""
    keys = {split: key for split in SPLITS if (key := file.first_key(f"{split}_rgb", split))}
    if "train" not in keys or len(keys) < 2:
        raise InputError(
            f"{file.path} needs `train` and `val`, or `train_rgb` and `val_rgb`. "
            f"It has: {', '.join(file.keys) or 'no keys'}."
        )
    places = {}
    for split, key in keys.items():
        try:
            places[split] = file.places(key)
        except MissingError:
            if split != "test" or "val" not in keys:
                raise
            file.notes.add(f"The YAML's `{key}` does not exist, and is left out.")  # the forks seldom read it
    if places.get("val") == places.get("test"):
        del places["val"]
    return places


def _images(split: str, places: list[str], file: DataYaml, tree: Tree) -> tuple[Named, Named]:
    """Visible and thermal. The second are from the split's own key, or else from beside the first."""

    def beside(folder: str) -> str | None:
        return next(filter(tree.is_folder, thermal_places(folder)), None)

    if key := file.first_key(f"{split}_ir", f"{split}2"):
        try:
            return both_by_name(places, _other_camera(places, key, file), file, tree)
        except MissingError:
            # TwoStream_Yolov8 never reads this key, so it is often stale.
            if key != f"{split}_ir" or "image" not in (beside(places[0]) or "").split("/"):
                raise
            file.notes.add(
                f"The YAML's `{key}` does not lead to thermal images. They are read from {beside(places[0])}."
            )

    rgb = images_by_name(places, file, tree)
    if is_one_folder(places, tree) and (thermal := beside(places[0])):
        return comparable(rgb, tree.files(thermal, depth=MAX_DEPTH))
    files = cache(lambda folder: tree.files(near) if (near := beside(folder)) else {})
    stems = {name: path.rpartition(".")[0].rpartition("/") for name, path in rgb.items()}
    found = {name: files(folder)[stem] for name, (folder, _, stem) in stems.items() if stem in files(folder)}
    if rgb and not found and not tree.is_file(first := next(iter(rgb.values()))):
        raise InputError(f"{places[0]} lists {first}, which does not exist. Is the list from another machine?")
    if rgb and not found:
        raise InputError(
            f"No thermal images were found for {os.path.dirname(first)}. Expected `{split}_ir` or `{split}2` in "
            f"{file.path}, imagesIR/ or image/ beside images/, or infrared/ beside visible/."
        )
    return rgb, found


def _other_camera(visible: list[str], key: str, file: DataYaml) -> list[str]:
    if (thermal := file.places(key)) == visible:
        raise MissingError(f"`{key}` in {file.path} names the same files as the visible images. Name the thermal ones.")
    first, second = (Counter(words(own[0])) for own in (visible, thermal))
    if not THERMAL.isdisjoint(first - second) and not VISIBLE.isdisjoint(second - first):
        raise InputError(
            f"`{key}` in {file.path} is for thermal images, but names {thermal[0]}. Are the cameras swapped?"
        )
    return thermal
