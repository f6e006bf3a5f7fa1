"""Recognising a dataset near a wrong `data.root`, to say which reader and which root would do."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress

from trainables.data.tree import YAML, Tree
from trainables.errors import InputError

NAMES_SHOWN = 8
MOST_FOLDERS = 50  # that are looked into, at each level


def what_is_there(root: str, shown: str, reader: str) -> str:
    """The end of a message. `shown` is the root as the user knows it, and `reader` the one that was tried."""
    tree = Tree()
    names = [*(f"{name}/" for name in tree.subfolders(root)), *tree.file_names(root)]
    found = ", ".join(names[:NAMES_SHOWN]) + (", …" if names[NAMES_SHOWN:] else "")
    text = f"found {'a file' if tree.is_file(root) else found or 'nothing'}."
    for place in _near(tree, root):
        with suppress(OSError, InputError):
            if (known := _recognise(tree, place)) == (reader, root):
                break
            if known:
                scheme, slashes, path = shown.rpartition("://")
                own = os.path.normpath(os.path.join(path, os.path.relpath(known[1], root)))
                return f"{text} Did you mean data={known[0]} data.root={shlex.quote(scheme + slashes + own)}?"
    return text


def data_yamls(tree: Tree, folder: str) -> list[str]:
    """Those of its YAML files that name classes and a training split."""
    paths = [os.path.join(folder, name) for name in tree.file_names(folder) if name.lower().endswith(YAML)]
    return [path for path in paths if all(word in tree.read(path).lower() for word in (b"train", b"names"))]


def _near(tree: Tree, root: str) -> Iterator[str]:
    yield root
    level = [root]
    for _ in range(2):
        with suppress(OSError):
            level = [os.path.join(own, name) for own in level for name in tree.subfolders(own)][:MOST_FOLDERS]
            yield from level
    yield os.path.dirname(root)
    yield os.path.dirname(os.path.dirname(root))


def _recognise(tree: Tree, folder: str) -> tuple[str, str] | None:
    """The reader's name, and its root."""
    if tree.child(folder, "train/train/trainimg") or (
        tree.child(folder, "train/trainimg") and not folder.endswith("/train")
    ):
        return "dronevehicle", folder
    if tree.child(folder, "Vehicules512") or tree.child(folder, "Vehicules1024"):
        return "vedai", folder
    annotations = tree.child(folder, "Annotations")
    kinds = {os.path.splitext(name)[1].lower() for name in tree.file_names(annotations)} if annotations else set()
    if ".xml" in kinds and tree.child(folder, "visible/train"):
        return "llvip", folder
    if yamls := data_yamls(tree, folder):
        return "yolo", yamls[0]
    has_json = any("train" in name.lower() and name.lower().endswith(".json") for name in tree.file_names(folder))
    return ("coco", folder) if ".json" in kinds or (has_json and tree.subfolders(folder)) else None
