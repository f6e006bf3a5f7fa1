"""A dataset's files, as readers see them. The tree notes all that it is asked, to tell later whether anything changed.

Paths are plain text here: with 100,000 files, `pathlib` would take longer than the disk.
"""

import os
import stat
import time
from collections.abc import Mapping

from trainables.errors import InputError

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
YAML = (".yaml", ".yml")
LITTER = ("__macosx", "@eadir", "$recycle.bin")  # beside hidden files
MAX_TEXT_BYTES = 32_000_000
MAX_DEPTH = 8
CLOCK_TICK_NS = 100_000_000  # an edit this soon after another may leave a file's times as they were
FOLDER = "folder"


class Tree:
    def __init__(self) -> None:
        self.stamps: dict[str, str] = {}  # by path; a listed folder's ends in a separator
        self.is_settled = True  # no file was so new that its stamp could hide an edit
        self._entries: dict[str, tuple[list[str], list[str]]] = {}

    def stamp(self, path: str) -> str:
        """Empty if there is nothing at the path."""
        if path not in self.stamps:
            self.stamps[path] = own = _stamp(path)
            if own and own != FOLDER and abs(time.time_ns() - int(own.rpartition(" ")[2])) < CLOCK_TICK_NS:
                self.is_settled = False
        return self.stamps[path]

    def is_folder(self, path: str) -> bool:
        return self.stamp(path) == FOLDER

    def is_file(self, path: str) -> bool:
        return self.stamp(path) not in ("", FOLDER)

    def subfolders(self, folder: str) -> list[str]:
        """Their names."""
        return self._scan(folder)[0]

    def file_names(self, folder: str) -> list[str]:
        return self._scan(folder)[1]

    def child(self, folder: str, relative: str) -> str | None:
        """The folder at `relative`, in any letter case."""
        for name in relative.split("/"):
            names = self.subfolders(folder)
            if not (found := [name] if name in names else [own for own in names if own.lower() == name.lower()]):
                return None
            folder = os.path.join(folder, found[0])
        return folder

    def files(self, folder: str, suffixes: frozenset[str] = IMAGE_SUFFIXES, depth: int = 0) -> dict[str, str]:
        """Their paths, by their names without suffix. With a `depth`, also those in folders below, as `sub/name`."""
        found: dict[str, str] = {}
        for name in self.file_names(folder):
            stem, dot, suffix = name.rpartition(".")
            if dot + suffix.lower() in suffixes and found.setdefault(stem, own := f"{folder}/{name}") is not own:
                raise InputError(f"{found[stem]} and {name} have one name, so pairing is ambiguous. Remove one.")
        for name in self.subfolders(folder) if depth else ():
            below = self.files(f"{folder}/{name}", suffixes, depth - 1)
            found |= {f"{name}/{stem}": path for stem, path in below.items()}
        return found

    def read(self, path: str, limit: int = MAX_TEXT_BYTES) -> bytes:
        self.stamp(path)
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise InputError(f"{path} is past the limit of {limit // 10**6} MB for such a file.")
            return file.read()

    def text(self, path: str) -> str:
        try:
            text = self.read(path).decode("utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
        return text

    def _scan(self, folder: str) -> tuple[list[str], list[str]]:
        if folder not in self._entries:
            folders, files = self._entries.setdefault(folder, ([], []))
            if self.stamp(os.path.join(folder, "")):
                for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                    if not entry.name.startswith(".") and entry.name.lower() not in LITTER:
                        if entry.is_symlink():  # what it leads to can come and go unseen by its folder
                            self.stamp(entry.path)
                        (folders if entry.is_dir() else files if entry.is_file() else []).append(entry.name)
        return self._entries[folder]


def is_unchanged(stamps: Mapping[str, str]) -> bool:
    return all(_stamp(path) == stamp for path, stamp in stamps.items())


def _stamp(path: str) -> str:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    if stat.S_ISDIR(status.st_mode) and not path.endswith(os.sep):
        return FOLDER
    # The change time moves even when a tool that edits the file restores its modification time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
