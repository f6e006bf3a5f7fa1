"""Turning SIGINT, SIGTERM and SIGHUP into one KeyboardInterrupt, raised where it is safe to unwind."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from traceback import walk_stack
from types import FrameType

from orchestrator.streams import guard_output
from trainables.storage.patience import StoreError, interrupted

IMPORT_TIMEOUT_SECONDS = 20
RETRY_SECONDS = 0.05


class _Handler:
    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self.is_pending = False  # received, and not raised yet
        self.defer_depth = 0
        self._base_import_depth = _count_import_frames(None)  # the calling script may itself be an import
        self._import_deadline = 0.0
        self._retry: threading.Timer | None = None
        self._previous_unraisable_hook = sys.unraisablehook

    def __call__(self, signal_number: int, frame: FrameType | None) -> None:
        """Only a repeated Ctrl-C aborts the clean-up: shells and schedulers send the other signals twice."""
        if self.received is None:
            self.received, self.is_pending = signal.Signals(signal_number), True
            self._import_deadline = time.monotonic() + IMPORT_TIMEOUT_SECONDS
            interrupted.set()
        elif signal_number == signal.SIGINT:
            self.is_pending = False
            raise KeyboardInterrupt
        if not self.is_pending or self.defer_depth:
            return
        # An exception inside an import can abort an extension module, or leave it unusable in this process.
        if _count_import_frames(frame) > self._base_import_depth and time.monotonic() < self._import_deadline:
            self._schedule_retry()
        else:
            self.raise_pending()

    def raise_pending(self) -> None:
        if self.is_pending:
            self.is_pending = False
            raise KeyboardInterrupt

    def handle_unraisable(self, unraisable: "sys.UnraisableHookArgs") -> None:
        """Python discards an exception that is raised in a finalizer, so the interrupt is raised again."""
        if unraisable.exc_type is KeyboardInterrupt and self.received:
            self.is_pending = True
            self._schedule_retry()
        else:
            self._previous_unraisable_hook(unraisable)

    def _schedule_retry(self) -> None:
        self._cancel_retry()
        self._retry = threading.Timer(RETRY_SECONDS, signal.pthread_kill, (threading.get_ident(), signal.SIGTERM))
        self._retry.start()

    def _cancel_retry(self) -> None:
        if self._retry:
            self._retry.cancel()

    def stop(self) -> None:
        """Raise nothing more, and send no retry, so that the previous handlers can be restored."""
        self.defer_depth += 1
        self._cancel_retry()
        if self._retry and self._retry.is_alive():
            self._retry.join()


_handler: _Handler | None = None


@contextmanager
def handle_interrupts() -> Iterator[None]:
    """Install the handlers for this block. A nested block, or one outside the main thread, changes nothing."""
    global _handler
    if _get_handler():
        yield
        return
    interrupted.clear()
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signal_numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        signal_numbers.append(signal.SIGHUP)
    handler = _handler = _Handler()
    try:
        with ExitStack() as stack:
            for number in signal_numbers:
                stack.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)
            stack.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
            sys.unraisablehook = handler.handle_unraisable
            stack.callback(handler.stop)
            stack.enter_context(guard_output())
            yield
    except Exception as error:
        if handler.received and not isinstance(error, StoreError):  # a library may convert a KeyboardInterrupt
            raise KeyboardInterrupt from error
        raise
    finally:
        _handler = None
    handler.raise_pending()


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Let this block finish, and raise the KeyboardInterrupt after it. A second Ctrl-C is not deferred."""
    if (handler := _get_handler()) is None:
        yield
        return
    handler.defer_depth += 1
    try:
        yield
    finally:
        handler.defer_depth -= 1
    if not handler.defer_depth:
        handler.raise_pending()


def raise_if_interrupted() -> None:
    """For long loops: a library may have swallowed the KeyboardInterrupt."""
    if (handler := _get_handler()) and handler.received:
        handler.is_pending = False
        raise KeyboardInterrupt


def _get_handler() -> _Handler | None:
    return _handler if threading.current_thread() is threading.main_thread() else None


def _count_import_frames(frame: FrameType | None) -> int:
    return sum(entry.f_code.co_filename == "<frozen importlib._bootstrap>" for entry, _ in walk_stack(frame))
