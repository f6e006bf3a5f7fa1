"""Writing files so that a reader sees the old content or the new, whenever the writer dies."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trainables.errors import InputError

PARTIAL_SUFFIX = ".partial"


class CacheError(InputError, OSError):
    """The cache cannot be written to. It keeps `errno`, so that a trial is retried after a full disk."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def remove_partials(folder: Path) -> None:
    """Delete what killed writers left. The caller must hold the folder's lock."""
    for partial in folder.rglob(f"*{PARTIAL_SUFFIX}"):
        partial.unlink()


def cache_folder() -> Path:
    """This machine's folder for what can be made again: packs, image digests and downloads."""
    return Path(os.environ.get("ORCHESTRATOR_CACHE") or "~/.cache/orchestrator").expanduser()


@contextmanager
def writing_cache(description: str) -> Iterator[None]:
    """Raise an OSError of the block as a CacheError. `description` says what the block writes."""
    try:
        yield
    except OSError as cause:
        error = CacheError(
            f"Cannot write {description} to the cache {cache_folder().absolute()}: {cause.strerror or cause}. Set "
            "ORCHESTRATOR_CACHE to a writable directory with free space."
        )
        error.errno = cause.errno
        raise error from None


def check_cache_is_writable(subdirectory: str, description: str) -> None:
    with writing_cache(description):
        (directory := cache_folder() / subdirectory).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()


def check_cache_has_room(needed: int, what: str) -> None:
    folder = cache_folder().absolute()
    free = shutil.disk_usage(next(place for place in (folder, *folder.parents) if os.access(place, os.F_OK))).free
    if needed > free:
        raise InputError(
            f"{what} need {needed / 1e9:.1f} GB in {folder}, which has {free / 1e9:.1f} GB free. Free some, or point "
            "ORCHESTRATOR_CACHE at a larger disk."
        )
