"""Mirroring from a thread, so that a slow or dead MLflow never holds up a trial."""

import sys
import threading
from typing import TYPE_CHECKING, Self

from orchestrator.passwords import redact_error
from orchestrator.store.store import Store
from orchestrator.store.study_record import StudyRecord
from orchestrator.tracking.receipt import Receipt

if TYPE_CHECKING:
    from orchestrator.tracking.mirror import Mirror

RETRY_SECONDS = 30
PAUSE_SECONDS = 5  # between rounds, so that short epochs are copied several at a time


class BackgroundMirror:
    """Mirrors the whole study on entry and on exit, and changed trials in between. The report goes with the exit."""

    def __init__(self, uri: str, store: Store, record: StudyRecord) -> None:
        self._target = uri, store, record
        self._mirror: Mirror | None = None
        self._changed: dict[str, None] = {}  # an ordered set
        self._wake = threading.Condition()
        self._closing = False
        self._trials_ran = False
        self._behind = False
        self._thread = threading.Thread(target=self._work, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._wake:
            self._closing = True
            self._wake.notify()
        self._thread.join()

    def notify(self, key: str) -> None:
        with self._wake:
            self._changed[key] = None
            self._trials_ran = True
            self._wake.notify()

    def _work(self) -> None:
        self._attempt(None)
        latest: dict[str, None] = {}  # copied once more, as a worker may tell of an epoch that it is still storing
        while not self._closing:
            with self._wake:
                if not latest or self._behind:
                    self._wake.wait_for(lambda: self._closing or (self._changed and not self._behind), RETRY_SECONDS)
                keys, latest, self._changed = list(latest | self._changed), self._changed, {}
            if (keys or self._behind) and not self._closing:
                self._attempt(None if self._behind else keys)
                with self._wake:
                    self._wake.wait_for(lambda: self._closing, PAUSE_SECONDS)
        if self._trials_ran or not self._behind:
            self._attempt(None, last=True)

    def _attempt(self, keys: list[str] | None, *, last: bool = False) -> None:
        """Mirror these trials, or with None the whole study."""
        try:
            if keys is not None:
                self._connected().sync(keys)
            elif not (receipt := Receipt.of(*self._target)).is_filed():
                self._connected().sync_trials()
                self._connected().sync_abandoned()
                if last:
                    self._connected().sync_summary()
                    receipt.file()
        except Exception as error:  # whatever ails MLflow, the study goes on
            if not self._behind:
                reason = redact_error(error, self._target[0])[:200]
                print(f"warning: MLflow is behind, until it answers or the next command: {reason}", file=sys.stderr)
            self._behind, self._mirror = True, None
        else:
            self._behind = False

    def _connected(self) -> "Mirror":
        from orchestrator.tracking.mirror import Mirror  # slow to import, and Ray can start meanwhile

        self._mirror = self._mirror or Mirror(*self._target)
        return self._mirror
