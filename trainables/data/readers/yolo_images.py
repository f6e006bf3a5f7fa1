"""The images that a data YAML's entries stand for, and where the forks keep thermal images beside them."""

import os
from collections.abc import Iterator, Sequence
from functools import cache

from trainables.data.readers.data_yaml import DataYaml, plain_path
from trainables.data.readers.modalities import Named, comparable
from trainables.data.tree import IMAGE_SUFFIXES, MAX_DEPTH, Tree
from trainables.errors import InputError

THERMAL_FOR_IMAGES = ("imagesIR", "image")  # YOLOFuse's and TwoStream's


def images_by_name(places: Sequence[str], file: DataYaml, tree: Tree) -> Named:
    """A name is the path from the folder that all share, so that two scenes' `0001` stay apart."""
    if is_one_folder(places, tree):
        return tree.files(places[0], depth=MAX_DEPTH)
    return _from_common_folder(_by_path(places, file, tree))[0]


def both_by_name(rgb: Sequence[str], ir: Sequence[str], file: DataYaml, tree: Tree) -> tuple[Named, Named]:
    """For entries that name each camera's images. Names are alike where the two show one scene.

    A list has no top folder of its own. Were one guessed for each, lists that lack different scenes would be paired.
    """
    if is_one_folder(rgb, tree) and is_one_folder(ir, tree):
        return comparable(images_by_name(rgb, file, tree), images_by_name(ir, file, tree))
    whole = _from_common_folder(_by_path(rgb, file, tree), _by_path(ir, file, tree))
    first, second = comparable(*whole)
    if first.keys().isdisjoint(second) and all(len({name.partition("/")[0] for name in own}) == 1 for own in whole):
        # Their paths part at a folder for each camera, under names that say nothing.
        first, second = ({name.partition("/")[2] or name: path for name, path in own.items()} for own in whole)
    first, second = _from_common_folder(first, second)
    return first, second


def is_one_folder(places: Sequence[str], tree: Tree) -> bool:
    return len(places) == 1 and tree.is_folder(places[0])


def thermal_places(place: str) -> Iterator[str]:
    """Of a visible folder, by changing the last part of its path that can be changed."""
    parts = place.split("/")
    for index, part in reversed(list(enumerate(parts))):
        before, found, after = part.rpartition("visible")
        others = [f"{before}infrared{after}"] if found else THERMAL_FOR_IMAGES if part.lower() == "images" else ()
        yield from ("/".join([*parts[:index], other, *parts[index + 1 :]]) for other in others)


def _by_path(places: Sequence[str], file: DataYaml, tree: Tree) -> Named:
    named: dict[str, str] = {}
    for place in places:
        for path in (
            tree.files(place, depth=MAX_DEPTH).values() if tree.is_folder(place) else _listed(place, file, tree)
        ):
            if named.setdefault(name := path.rpartition(".")[0], path) != path:
                raise InputError(f"{named[name]} and {path} have one name, so pairing is ambiguous. Remove one.")
    return named


def _from_common_folder(*sets: Named) -> list[Named]:
    folders = {os.path.dirname(name) for own in sets for name in own}
    start = len(os.path.join(os.path.commonpath(folders), "")) if folders else 0
    return [{name[start:]: path for name, path in own.items()} for own in sets]


def _listed(path: str, file: DataYaml, tree: Tree) -> list[str]:
    if not path.lower().endswith(".txt"):
        raise InputError(f"{file.path} names {path}, which is neither a folder of images nor a .txt list of them.")

    @cache
    def resolved(folder: str) -> str:
        own = os.path.dirname(path)
        bases = [own, *file.bases()] if folder.split("/")[0] == "." else [*file.bases(), own]
        places = [os.path.normpath(os.path.join(base, folder)) for base in bases]
        return next(filter(tree.is_folder, places), places[0])

    paths = []
    for number, line in enumerate(tree.text(path).splitlines(), start=1):
        folder, name = os.path.split(plain_path(line.strip().strip("\"'")))
        if not name or name.startswith((".", "#")) or name.lower() in ("thumbs.db", "desktop.ini"):
            continue
        if os.path.splitext(name)[1].lower() not in IMAGE_SUFFIXES:
            raise InputError(f"{path}, line {number}: expected the path of an image, but found '{line.strip()[:80]}'.")
        paths.append(os.path.join(resolved(folder), name))
    return paths
