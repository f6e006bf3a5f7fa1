"""The jobs that wait for a worker: new ones from a feed, ones to try again, and ones that another command holds."""

import time
from collections import deque
from dataclasses import dataclass

from orchestrator.execution.feed import Feed
from trainables.job import Job

LOOK_AGAIN_SECONDS = 2.0


@dataclass
class Ticket:
    """A job, through all its attempts."""

    job: Job
    alone: bool = False  # it fared badly on a shared GPU
    epochs: int = 0  # the most that a worker has told of
    setbacks: float = 0  # since it last got further
    has_waited: bool = False  # for another command


class Backlog:
    def __init__(self, feed: Feed, *, in_order: bool) -> None:
        """With `in_order`, the feed is not asked while a job is put off, so that its answers do not depend on luck."""
        self._feed, self._in_order = feed, in_order
        self._ready: deque[Ticket] = deque()
        self._later: list[tuple[float, Ticket]] = []
        self._dry = False  # Tune asks ten times a second, but only a job's end can change the feed's answer
        self._checked: Ticket | None = None

    def __len__(self) -> int:
        """Without those that are put off."""
        return len(self._ready) + (0 if self._dry else self._feed.waiting)

    @property
    def has_put_off(self) -> bool:
        return bool(self._later)

    def first(self) -> Ticket | None:
        """The next that needs a worker. It stays first until it is taken."""
        now = time.monotonic()
        self._ready.extendleft(ticket for due, ticket in reversed(self._later) if due <= now)
        self._later = [(due, ticket) for due, ticket in self._later if due > now]
        while self._ready or self._refill():
            if (ticket := self._ready[0]) is self._checked:
                return ticket
            if ticket.job.record.lease.holder():
                if not ticket.has_waited:
                    self._feed.set_back(ticket.job, "waiting for another command, which is at work on it")
                ticket.has_waited = True
                self.put_off(self._ready.popleft(), LOOK_AGAIN_SECONDS * (1 + len(self._later) / 8))
            elif self._feed.is_due(ticket.job):
                self._checked = ticket
            else:
                self.end(self._ready.popleft())
        return None

    def take(self) -> Ticket:
        self._checked = None
        return self._ready.popleft()

    def put_off(self, ticket: Ticket, seconds: float) -> None:
        """After that it goes first, since it has begun."""
        self._later.append((time.monotonic() + seconds, ticket))

    def end(self, ticket: Ticket) -> None:
        self._feed.ended(ticket.job)
        self._dry = False

    def _refill(self) -> bool:
        if self._in_order and self._later:
            return False
        if self._dry or (job := self._feed.next_job()) is None:
            self._dry = True
            return False
        self._ready.append(Ticket(job))
        return True
