"""Finding each split's annotation file and two image folders. COCO has no layout for two cameras, so names tell."""

import os
from collections.abc import Iterator, Set
from typing import NamedTuple

from trainables.data.listing import SPLITS
from trainables.data.readers.data_yaml import DataYaml
from trainables.data.readers.modalities import PICTURES, THERMAL, VISIBLE, words
from trainables.data.tree import IMAGE_SUFFIXES, Tree
from trainables.errors import InputError

SPLIT_WORDS = {"train": {"train", "training"}, "val": {"val", "valid", "validation"}, "test": {"test", "testing"}}
ANY_SPLIT = frozenset().union(*SPLIT_WORDS.values())
DEPTH = 3
REMEDY = "Or give a YAML with train_json, train_rgb, train_ir, val_json, … as data.root."


class Parts(NamedTuple):
    annotations: str
    rgb: str
    ir: str


def named_parts(file: DataYaml) -> dict[str, Parts]:
    parts = {}
    for split in SPLITS:
        keys = [f"{split}_{part}" for part in ("json", "rgb", "ir")]
        if missing := [key for key in keys if not file.first_key(key)]:
            if len(missing) < len(keys):
                raise InputError(f"{file.path} has no `{missing[0]}`. For data=coco, a split needs {', '.join(keys)}.")
            continue
        if any(len(file.places(key)) > 1 for key in keys):
            raise InputError(f"{file.path} lists several paths for {split}. For data=coco, give one for each key.")
        parts[split] = Parts(*(file.places(key)[0] for key in keys))
    return parts


def found_parts(root: str, tree: Tree) -> dict[str, Parts]:
    folders = list(_folders(root, "", tree, DEPTH))
    files = [os.path.join(folder, name) for folder in folders for name in tree.file_names(os.path.join(root, folder))]
    jsons = [name for name in files if name.lower().endswith(".json") and "image_info" not in name]
    filled = {os.path.dirname(name) for name in files if os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES}
    # Also those whose images lie deeper, in a folder for each scene.
    holders = [own for own in folders if own in filled or tree.subfolders(os.path.join(root, own))]
    parts = {}
    by_split = {
        split: own
        for split, names in SPLIT_WORDS.items()
        if (own := [name for name in jsons if names.intersection(words(name))])
    }
    for split, own in by_split.items():
        # A single evaluation split goes by either name.
        names = SPLIT_WORDS[split]
        spellings = [
            names,
            *([SPLIT_WORDS["val"] | SPLIT_WORDS["test"]] if split != "train" and len(by_split) == 2 else []),
        ]
        if len(own) > 1:
            raise InputError(
                f"{root} has several annotation files for {split}: {', '.join(own[:4])}. Keep one. {REMEDY}"
            )
        ir = _image_folder(root, holders, split, spellings, "thermal", THERMAL, VISIBLE)
        rgb = _image_folder(root, holders, split, spellings, "visible", VISIBLE, THERMAL)
        rgb = rgb or _image_folder(root, holders, split, spellings, "visible", PICTURES, THERMAL)
        if not rgb or not ir:
            lacking, examples = ("thermal", "infrared/, ir/ or thermal/") if rgb else ("visible", "visible/ or rgb/")
            raise InputError(
                f"{root} has {own[0]}, but no folder of {lacking} images for it, such as {examples}. {REMEDY}"
            )
        parts[split] = Parts(*(os.path.join(root, name) for name in (own[0], rgb, ir)))
    return parts


def _folders(root: str, relative: str, tree: Tree, depth: int) -> Iterator[str]:
    yield relative
    for name in tree.subfolders(os.path.join(root, relative)) if depth else ():
        yield from _folders(root, os.path.join(relative, name), tree, depth - 1)


def _image_folder(
    root: str,
    folders: list[str],
    split: str,
    spellings: list[set[str]],
    modality: str,
    named: Set[str],
    unnamed: Set[str],
) -> str | None:
    """The split's own, or else one that all splits share."""
    of_modality = [own for own in folders if not named.isdisjoint(words(own)) and unnamed.isdisjoint(words(own))]
    of_split = ([name for name in of_modality if not names.isdisjoint(words(name))] for names in spellings)
    own = next(filter(None, of_split), [])
    own = own or [name for name in of_modality if ANY_SPLIT.isdisjoint(words(name))]
    tops = [name for name in own if os.path.dirname(name) not in own]
    if len(tops) > 1:
        raise InputError(
            f"{root} has several folders of {modality} images for {split}: {', '.join(tops[:4])}. {REMEDY}"
        )
    return next(iter(tops), None)
