"""Knowing that a trial is still at work. One that is not lets its lease lapse, which is how others learn of it."""

import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from torch import jit, nn

HANG_SECONDS = 600.0
SLOWEST_BEATS = 5  # a slow device is not a hung one
CHORE_SECONDS = 6 * 3600


class Pulse:
    def __init__(self, hang_seconds: float) -> None:
        self._allowed = hang_seconds
        self._due = time.monotonic() + hang_seconds
        self._in_chore = False
        self._thread = threading.get_ident()
        self._last: float | None = None
        self._stack_shown = False

    def beat(self) -> None:
        now = time.monotonic()
        if self._last is not None and not self._in_chore:
            self._allowed = max(self._allowed, SLOWEST_BEATS * (now - self._last))
        self._last, self._due = now, now + (CHORE_SECONDS if self._in_chore else self._allowed)

    def chore(self) -> AbstractContextManager[None]:
        """For what may take long and gives no sign: fetching, packing, and waiting for the store or the driver."""
        return self._phase(in_chore=True)

    def watched(self) -> AbstractContextManager[None]:
        """For work inside a chore."""
        return self._phase(in_chore=False)

    def follow(self, detector: nn.Module) -> None:
        """Beat with each batch. Any layer of a user's detector may be unused, so the first to run is kept for this."""

        def on_batch(layer: nn.Module, *_: object) -> None:
            for other in hooks.keys() - {layer}:
                hooks.pop(other).remove()
            self.beat()

        layers = (layer for layer in detector.modules() if not isinstance(layer, jit.ScriptModule))  # take no hooks
        hooks = {layer: layer.register_forward_pre_hook(on_batch) for layer in layers}

    def is_alive(self) -> bool:
        """Asked from another thread. The first time that it is not, this prints where the trial is stuck."""
        if time.monotonic() < self._due:
            return True
        if not self._stack_shown and (frame := sys._current_frames().get(self._thread)):
            self._stack_shown = True
            print(f"A trial hangs here:\n{''.join(traceback.format_stack(frame, 8))}", file=sys.stderr, flush=True)
        return False

    @contextmanager
    def _phase(self, *, in_chore: bool) -> Iterator[None]:
        before, self._in_chore, self._last = self._in_chore, in_chore, None
        self.beat()
        try:
            yield
        finally:
            self._in_chore, self._last = before, None
            self.beat()
