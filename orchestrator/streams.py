"""Standard output and error that outlive their terminal."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from trainables.storage.patience import interrupted


class _GuardedStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._discard_output_on_error():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._discard_output_on_error():
            self._stream.flush()

    @contextmanager
    def _discard_output_on_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            with open(os.devnull, "wb") as null_device:  # noqa: PTH123
                os.dup2(null_device.fileno(), self._stream.fileno())  # otherwise the flush at exit fails too
            # EIO is a closed terminal. The signal that interrupts this process also ends a `| tee`.
            if error.errno != errno.EIO and not interrupted.is_set():
                raise


@contextmanager
def guard_output() -> Iterator[None]:
    """Discard output that a closed terminal, or after an interrupt a closed pipe, can no longer take."""
    # A stream is None if the process was started with its descriptor closed.
    stdout: Any = sys.stdout and _GuardedStream(sys.stdout)
    stderr: Any = sys.stderr and _GuardedStream(sys.stderr)
    with redirect_stdout(stdout), redirect_stderr(stderr):
        yield
