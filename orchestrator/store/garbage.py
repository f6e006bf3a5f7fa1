"""What can be deleted from a store and from this machine's cache without losing a result."""

import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from orchestrator.store.store import Store
from trainables.checkpoints import NAME
from trainables.files import PARTIAL_SUFFIX, cache_folder
from trainables.record import TRIALS, TrialRecord
from trainables.storage.disk import DiskPlace
from trainables.storage.lease import LeaseHeldError

ABANDONED_SECONDS = 24 * 3600
# Only what has our own kind of name: ORCHESTRATOR_CACHE may be a folder that holds other things.
CACHED_NAME = re.compile(r"[0-9a-f]{32}(\.json|\.safetensors)?")
PARTIAL_NAME = re.compile(rf".+\.[0-9a-f]{{32}}{re.escape(PARTIAL_SUFFIX)}")
CACHED = {
    "packs": "decoded images",
    "buckets": "copies of datasets in S3",
    "datasets": "notes on checked datasets",
    "surveys": "notes on checked datasets",
}


@dataclass(frozen=True)
class Garbage:
    kind: str
    place: str
    size: int
    delete: Callable[[], object]  # returns False if it has come into use


def in_store(store: Store) -> Iterator[Garbage]:
    """A checkpoint stays if any study or search may resume from it, even one that needs older code."""
    sizes: dict[str, int] = {}
    for file in (store.root / TRIALS).files():
        key, _, name = file.name.partition("/")
        if NAME.fullmatch(name):
            sizes[key] = sizes.get(key, 0) + file.size
    points = [point for key in (store.root / "searches").folders() for point in store.search(key).read_points()]
    wanted = {entry.key for log in store.study_logs() for entry in (*log.trials, *log.superseded)}
    wanted |= {point.key for point in points if point.fate in ("open", "failed")}
    # A damaged invocation may have asked for any pruned trial.
    pruned = set() if store.log_warnings else {point.key for point in points if point.fate == "pruned"} - wanted
    for key, glimpse in store.glimpses.read(dict.fromkeys(sizes, ()), curves=False).items():
        if not glimpse.running and (glimpse.state.outcome or key in pruned):
            kind = f"checkpoints of {'ended' if glimpse.state.outcome else 'pruned'} trials"
            record = store.trial(key)
            yield Garbage(kind, str(record.folder), sizes[key], partial(_drop, record, glimpse.state.updated))
    if isinstance(store.root, DiskPlace):
        yield from _half_written(store.root.path)


def in_cache() -> Iterator[Garbage]:
    """The caller must have the cache to itself. Downloaded weights stay: they may not be on offer again."""
    for folder, kind in CACHED.items():
        for path in sorted((cache_folder() / folder).glob("*")):
            if CACHED_NAME.fullmatch(path.name) and not path.is_symlink():
                size = sum(own.lstat().st_size for own in (path, *path.rglob("*")) if own.is_file())
                yield Garbage(kind, str(path), size, partial(shutil.rmtree, path) if path.is_dir() else path.unlink)


def _drop(record: TrialRecord, updated: float | None) -> bool:
    with suppress(LeaseHeldError), record.lease.take():
        if record.read_state().updated == updated:
            record.checkpoints.trim(keep=0)
            return True
    return False


def _half_written(root: Path) -> Iterator[Garbage]:
    for path in root.rglob(f"*{PARTIAL_SUFFIX}"):
        with suppress(FileNotFoundError):
            found = path.stat()
            if PARTIAL_NAME.fullmatch(path.name) and time.time() - found.st_mtime > ABANDONED_SECONDS:
                yield Garbage("half-written files", str(path), found.st_size, partial(path.unlink, missing_ok=True))
