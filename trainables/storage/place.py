"""A file or folder of the store, wherever that is. Every write is whole or not at all."""

import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Self, TypeVar

from trainables.storage.patience import StoreError, impatiently

T = TypeVar("T")
R = TypeVar("R")
CONNECTIONS = 32


class ConflictError(Exception):
    """The file is no longer the version that its writer had seen."""


class Content(NamedTuple):
    data: bytes
    version: str


class Listed(NamedTuple):
    name: str  # from the folder that was listed
    version: str
    size: int
    modified: float  # Unix time


@dataclass(frozen=True)
class Place(ABC):
    """Its methods wait out a passing fault for a while, and raise StoreError for one that stays."""

    remote: ClassVar[bool]

    @abstractmethod
    def __truediv__(self, name: str) -> Self: ...

    @abstractmethod
    def __str__(self) -> str: ...

    @abstractmethod
    def fetch(self) -> Content | None: ...

    @abstractmethod
    def version(self) -> str | None:
        """Changes with the file's content. None if there is no file."""

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    @abstractmethod
    def swap(self, data: bytes, version: str | None) -> None:
        """Write, but raise ConflictError unless the file still has this version or, with None, is still missing."""

    @abstractmethod
    def delete(self) -> None:
        """A file, if it is there."""

    @abstractmethod
    def files(self, beginning: str = "") -> list[Listed]:
        """At any depth, sorted by name: those whose name has this beginning."""

    @abstractmethod
    def folders(self, beginning: str = "") -> list[str]:
        """The names of those directly inside, sorted."""

    def read(self) -> bytes | None:
        return content.data if (content := self.fetch()) else None

    def read_existing(self) -> bytes:
        if (data := self.read()) is None:
            raise FileNotFoundError(f"{self} is missing from the store")
        return data

    def exists(self) -> bool:
        return self.version() is not None

    def try_writing(self) -> None:
        """Into this folder."""
        (probe := self / f".probe-{uuid.uuid4().hex}").write(b"probe")
        probe.delete()

    def find_conditional_write_fault(self) -> str | None:
        """Test `swap` on a scratch file in this directory. Return what the server does wrong, if anything."""
        probe = self / f".probe-{uuid.uuid4().hex}"

        def try_swap(data: bytes, version: str | None) -> bool:
            try:
                probe.swap(data, version)
            except ConflictError:
                return False
            return True

        try:
            if not try_swap(b"created", None):
                return "rejects If-None-Match for a new object"
            if try_swap(b"created twice", None):
                return "ignores If-None-Match"
            version = probe.version()
            if not try_swap(b"replaced", version):
                return "rejects If-Match with an object's current ETag"
            return "ignores If-Match" if try_swap(b"replaced twice", version) else None
        finally:
            with suppress(StoreError), impatiently():  # listings skip a hidden file that stays
                probe.delete()

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """For a library that reads only paths."""
        with tempfile.NamedTemporaryFile() as copy:
            copy.write(self.read_existing())
            copy.flush()
            yield Path(copy.name)

    def for_each(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """For work that reads or writes here: over a network, many at once."""
        if not self.remote or len(items) < 2:
            return list(map(work, items))
        pool = ThreadPoolExecutor(CONNECTIONS)
        try:
            return list(pool.map(work, items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
