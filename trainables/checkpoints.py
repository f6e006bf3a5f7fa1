"""A trial's checkpoints in the store: the latest two, each named by its epoch and its digest."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError

from trainables.storage.place import Listed, Place

KEPT = 2
# Format 1 has a single one, with neither epoch nor digest.
NAME = re.compile(r"checkpoint(?:-(?P<epoch>\d+)-(?P<digest>[0-9a-f]{16}))?\.safetensors")


class CheckpointFormatError(Exception):
    """The checkpoint is intact, but has a format that this version cannot restore."""


@dataclass(frozen=True)
class Checkpoints:
    folder: Place

    def stored(self) -> list[Listed]:
        """The latest first."""
        found = [(match, own) for own in self.folder.files("checkpoint") if (match := NAME.fullmatch(own.name))]
        return [own for _, own in sorted(found, key=lambda pair: -int(pair[0]["epoch"] or 0))]

    def add(self, epoch: int, data: bytes) -> None:
        """No two contents share a name, so this replaces nothing."""
        (self.folder / f"checkpoint-{epoch:04}-{hashlib.sha256(data).hexdigest()[:16]}.safetensors").write(data)

    def trim(self, keep: int = KEPT) -> None:
        for own in self.stored()[keep:]:
            (self.folder / own.name).delete()

    def restore(self, load: Callable[[Path], None]) -> None:
        """From the latest that is whole, if any is. Damaged ones are deleted, or they would crowd out sound ones."""
        for own in self.stored():
            place = self.folder / own.name
            problem = "is damaged, so the trial goes back an epoch"
            with place.on_disk() as path, suppress(SafetensorError):
                try:
                    if _has_its_digest(path, own.name):
                        return load(path)
                except CheckpointFormatError:
                    problem = "has an older checkpoint format, so the trial restarts at epoch 0"
            print(f"warning: {place} {problem}.", file=sys.stderr)
            place.delete()
        return None


def _has_its_digest(path: Path, name: str) -> bool:
    match = NAME.fullmatch(name)
    with path.open("rb") as file:
        return match is not None and hashlib.file_digest(file, "sha256").hexdigest().startswith(match["digest"] or "")
