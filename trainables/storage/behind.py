"""Storing an epoch behind the training of the next."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self


class Behind:
    """One write at a time, in order. A failed write is raised by the next call."""

    def __init__(self, *, wanted: bool) -> None:
        """A CPU that writes to a disk gains nothing by it, and waiting spares an epoch in a crash."""
        self._pool = ThreadPoolExecutor(1) if wanted else None
        self._latest: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._pool:
            self._pool.shutdown()
        if kind in (None, GeneratorExit):
            self.wait()

    def start(self, write: Callable[[], None]) -> None:
        self.wait()
        if self._pool:
            self._latest = self._pool.submit(write)
        else:
            write()

    def wait(self) -> None:
        latest, self._latest = self._latest, None
        if latest:
            latest.result()
