"""The sole right to write some files, which lapses unless its holder keeps renewing it.

Clocks decide only when a lease may be taken over. That a former holder then writes nothing does not depend on them.
"""

import os
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import psutil
from pydantic import BaseModel, PositiveInt, ValidationError

from trainables.storage.patience import StoreError, impatiently
from trainables.storage.place import ConflictError, Place

LEASE_SECONDS = 60.0
RENEWALS_A_TERM = 4
MAX_CONFLICTS = 20  # in a row; only a renewal or a former holder's last write can cause one


class LeaseHeldError(Exception):
    """Another process has the lease."""


class LeaseLostError(StoreError):
    """Another process has taken the lease over."""


class Claim(BaseModel, frozen=True):
    holder: str
    expires: float  # Unix time; 0 once it is given up
    machine: str
    process: PositiveInt

    @property
    def is_live(self) -> bool:
        """On the holder's own machine, its death ends the lease at once."""
        return self.expires > time.time() and (self.machine != _machine() or _is_running(self.process))


@dataclass(frozen=True)
class Lease:
    place: Place

    def read(self) -> tuple[Claim | None, str | None]:
        """With the file's version, which changes whenever the lease is taken or given up."""
        if (content := self.place.fetch()) is None:
            return None, None
        try:
            return Claim.model_validate_json(content.data), content.version
        except ValidationError:  # a damaged lease is nobody's
            return None, content.version

    def holder(self) -> str | None:
        claim, _ = self.read()
        return claim.holder if claim and claim.is_live else None

    def take(
        self, holder: str | None = None, seconds: float = LEASE_SECONDS, is_at_work: Callable[[], bool] = lambda: True
    ) -> "Held":
        """It is renewed from a thread for as long as `is_at_work`."""
        held = Held(self, holder or uuid.uuid4().hex, seconds, is_at_work)
        claim, version = self.read()
        if claim and claim.is_live:
            raise LeaseHeldError(str(self.place))
        try:
            self.place.swap(held.claim(), version)
        except ConflictError:
            raise LeaseHeldError(str(self.place)) from None
        return held

    def end(self, holder: str) -> None:
        """If it is still this holder's, who can then write no more."""
        for _ in range(MAX_CONFLICTS):
            claim, version = self.read()
            if claim is None or claim.holder != holder or not claim.expires:
                return None
            with suppress(ConflictError):
                return self.place.swap(claim.model_copy(update={"expires": 0}).model_dump_json().encode(), version)
        raise _build_conflict_error(self.place)


class Held:
    """A lease that was taken. Leaving it gives it up."""

    def __init__(self, lease: Lease, holder: str, seconds: float, is_at_work: Callable[[], bool]) -> None:
        self._lease, self._holder, self._seconds, self._is_at_work = lease, holder, seconds, is_at_work
        self._leaving = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        with suppress(StoreError), impatiently():  # it lapses anyway
            self._lease.end(self._holder)

    def claim(self) -> bytes:
        expires = time.time() + self._seconds
        claim = Claim(holder=self._holder, expires=expires, machine=_machine(), process=os.getpid())
        return claim.model_dump_json().encode()

    def check(self) -> str | None:
        """Returns the lease's version. One that lapsed is still good, if nobody has taken it."""
        claim, version = self._lease.read()
        if claim is None or claim.holder != self._holder or not claim.expires:
            raise LeaseLostError(f"{self._lease.place} has passed to another process.")
        return version

    def write(self, place: Place, data: bytes) -> None:
        """The file's version is noted before the lease is checked. So what a later holder writes is never replaced."""
        for _ in range(MAX_CONFLICTS):
            version = place.version()
            self.check()
            with suppress(ConflictError):
                return place.swap(data, version)
        raise _build_conflict_error(place)

    def _keep(self) -> None:
        while not self._leaving.wait(self._seconds / RENEWALS_A_TERM):
            try:
                with impatiently():
                    if self._is_at_work():
                        self._lease.place.swap(self.claim(), self.check())
            except LeaseLostError:
                return
            except (ConflictError, StoreError):
                continue


def _build_conflict_error(place: Place) -> StoreError:
    return StoreError(
        f"Cannot write {place}: {MAX_CONFLICTS} conditional writes in a row were rejected. Check that the store's "
        "server supports If-Match."
    )


@cache
def _machine() -> str:
    """Equal for processes that can see each other's ids: not across a reboot, nor between containers."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
        return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except (ProcessLookupError, psutil.NoSuchProcess):
        return False
    except (PermissionError, psutil.AccessDenied):  # another user's, which the system may hide
        return True
