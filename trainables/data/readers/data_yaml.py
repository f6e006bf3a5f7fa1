"""A data YAML, as the forks of Ultralytics have them: its keys, its classes, and where its entries lead."""

import os
import re
from collections import Counter
from typing import Any

from trainables.data.tree import Tree
from trainables.errors import InputError
from trainables.yaml_files import parse_yaml

NOTHING = ("", "null", "~", "none")
MAX_CLASSES = 10_000
VAL_ALIAS = re.compile(r"^valid(ation)?(?![a-z])")  # also in `valid_rgb` and `valid2`


class MissingError(InputError):
    """An entry leads nowhere."""


class DataYaml:
    def __init__(self, path: str, tree: Tree) -> None:
        self.path, self._tree = path, tree
        self.notes: set[str] = set()  # where it was not taken at its word
        text = tree.read(path).decode("utf-8-sig", errors="replace")  # its comments are often in another encoding
        # Every value stays text, so that a class called `no` keeps its name. YAML itself allows no tabs.
        content = parse_yaml(text.expandtabs(2), path)
        entries = {
            key: value
            for key, value in (content.items() if isinstance(content, dict) else ())
            if not isinstance(value, str) or value.lower() not in NOTHING
        }
        self.keys: list[str] = list(entries)  # as they are written, for messages
        # A later key wins, so `validation` counts only in the absence of `val` and `valid`.
        ordered = sorted(entries, key=lambda key: not key.lower().startswith("validation"))
        self._values: dict[str, Any] = {VAL_ALIAS.sub("val", key.lower()): entries[key] for key in ordered}

    def first_key(self, *keys: str) -> str | None:
        return next((key for key in keys if self._values.get(key)), None)

    def bases(self) -> list[str]:
        """Where relative entries may start. A `path` of another machine gives way to the YAML's own folder."""
        folder = os.path.dirname(self.path)
        if "path" not in self._values:
            return [folder]
        given = plain_path(self._texts("path")[0])
        places = (os.path.normpath(os.path.join(start, given)) for start in (folder, os.getcwd()))
        if not (found := [place for place in places if self._tree.is_folder(place)]):
            self.notes.add(f"The YAML's `path`, {given}, does not exist. Its entries are read from {folder}.")
        return found or [folder]

    def places(self, key: str) -> list[str]:
        """The folders and files that the key names."""
        return [self._find(key, entry) for entry in self._texts(key)]

    def classes(self) -> tuple[str, ...]:
        names, count = self._values.get("names"), str(self._values.get("nc", "")) if self._is_text("nc") else ""
        if names is None and count.isdigit() and 0 < int(count) <= MAX_CLASSES:
            return tuple(map(str, range(int(count))))
        if isinstance(names, dict) and names.keys() == set(map(str, range(len(names)))):
            names = [names[str(index)] for index in range(len(names))]
        if not isinstance(names, list) or not names or not all(isinstance(name, str) for name in names):
            raise InputError(f"{self.path} needs `names`: a list of classes, or a mapping from 0, 1, … to them.")
        if any("\N{REPLACEMENT CHARACTER}" in name for name in names):
            raise InputError(f"The names in {self.path} are not UTF-8 text. Save it as UTF-8.")
        if count and count != str(len(names)):
            raise InputError(f"{self.path} says nc: {count}, but has {len(names)} names. Make them agree.")
        if (repeated := Counter(names).most_common(1)[0])[1] > 1:
            raise InputError(f"{self.path} has the class '{repeated[0]}' twice in `names`. Give each its own name.")
        return tuple(names)

    def _is_text(self, key: str) -> bool:
        return isinstance(self._values.get(key), str)

    def _texts(self, key: str) -> list[str]:
        given = [self._values[key]] if self._is_text(key) else self._values[key]
        if not isinstance(given, list) or not given or not all(isinstance(entry, str) for entry in given):
            raise InputError(f"`{key}` in {self.path} should be a path, or a list of paths.")
        return given

    def _find(self, key: str, entry: str) -> str:
        given = plain_path(entry)
        # Roboflow writes `../train/images` for a folder beside the YAML, and Ultralytics takes that.
        spellings = [given, *([given[3:]] if given.startswith("../") else [])]
        tried = [os.path.normpath(os.path.join(base, own)) for base in self.bases() for own in spellings]
        if found := next(filter(self._tree.stamp, tried), None):
            return found
        raise MissingError(
            f"`{key}` in {self.path} leads to {tried[0]}, which does not exist. Mend it, or its `path`. In a bucket, "
            "the YAML must lie above its data."
        )


def plain_path(text: str) -> str:
    return os.path.expanduser(text.strip().replace("\\", "/"))
