"""Which job starts next, when one stops, and what follows from its end. It knows no Ray."""

import uuid
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Literal

from orchestrator.execution.backlog import Backlog, Ticket
from orchestrator.execution.budget import Budget, Meter
from orchestrator.execution.feed import Feed
from orchestrator.execution.resources import Allocation
from orchestrator.execution.seating import Seat, Seating
from orchestrator.execution.watch import Watch
from orchestrator.store.paces import Pace, Paces
from trainables.crash_log import describe_crash
from trainables.job import Job, Word, get_user_files
from trainables.storage.lease import LeaseHeldError
from trainables.storage.patience import StoreError, impatiently
from trainables.training.history import Epoch

MOST_SETBACKS = 3  # in a row, with no epoch gained
LOST_NODE = 0.25  # of a setback: spot machines come and go, but a trial may also be what brings them down
PAUSE_SECONDS = 5  # before another try, where the store or a disk ails


@dataclass
class _Attempt:
    ticket: Ticket
    job: Job
    seat: Seat
    meter: Meter
    watch: Watch
    word: Word = field(default_factory=Word)  # its worker's latest
    pace: Pace | None = None  # to be stored
    has_gained: bool = False  # an epoch
    stop: Literal["done", "cap", "share"] | None = None  # why it was told to wind up


class Dispatcher:
    def __init__(self, feed: Feed, allocation: Allocation, paces: Paces, budget: Budget, hang_seconds: float) -> None:
        self._feed, self._paces, self._budget = feed, paces, budget
        self._hang_seconds = hang_seconds
        self._backlog = Backlog(feed, in_order=feed.adaptive and allocation.concurrent == allocation.sharers == 1)
        self._attempts: dict[str, _Attempt] = {}  # by the job's name
        self._seating = Seating(allocation, paces)

    @property
    def has_work_left(self) -> bool:
        """Once no job runs."""
        return self._backlog.first() is not None or self._backlog.has_put_off

    def can_start(self) -> bool:
        return self._next() is not None

    def start(self) -> Job | None:
        """None if no job can start now."""
        if (own := self._next()) is None:
            return None
        self._backlog.take()
        job, record = own.job, own.job.record
        # A worker looks for it, to know that it shares the disk. In S3 it writes it itself, which spares the driver.
        if not record.store.remote and not record.spec_file.exists():
            with suppress(LeaseHeldError), record.lease.take():
                pass  # the index now knows that a folder which the user deleted is not what it was
            record.write_spec(job.spec)
        self._attempts[job.name] = own
        self._budget.start(job.name, own.meter)
        self._seating.take(own.seat)
        return job.omit_files(self._feed.templates) if get_user_files(job.spec) else job

    def heard(self, job: Job, word: Word) -> bool:
        """Returns whether it is to go on. If not, its worker is to wind up, and still has a last word."""
        own = self._attempts[job.name]
        own.meter.tick()
        own.seat.occupied = True
        before, own.word = own.word.state, word
        if word.last or own.stop:
            return False
        if word.state and before:
            self._count_epoch(own, word.state.epochs)
        if (word.state or word.costs) and not self._feed.moved(job, word):
            own.stop = "done"
        # A start is worth an epoch. And once a trial is trained, only its scores make that of any use.
        elif own.has_gained and word.state and not word.state.outcome:
            if self._budget.is_reached():
                own.stop = "cap"
            elif len(self._backlog) and self._seating.could_make_room(own.seat):
                own.stop = "share"
            own.seat.provisional = False
        return own.stop is None

    def hung(self) -> list[Job]:
        """Those whose worker is to be killed."""
        begun = (own for own in self._attempts.values() if own.seat.occupied)
        return [own.job for own in begun if own.watch.finds_hung(own.meter.heard)]

    def last_word(self, job: Job) -> Word:
        return self._attempts[job.name].word

    def left(
        self, job: Job, *, node_lost: bool = False, cause: str | None = None, crash_log: str | None = None
    ) -> None:
        """Its worker has said its last word, or has died: of `cause`, if that is known."""
        own = self._attempts.pop(job.name)
        ticket, word = own.ticket, own.word
        self._seating.give_up(own.seat)
        self._budget.stop(job.name)
        job.record.lease.end(str(job.holder))
        if own.pace:
            self._paces.note(job.spec, own.pace)

        if word.fault == "bug":
            self._fail(ticket, word.error, word.traceback)
        elif own.stop == "done" or (word.last and not word.fault and not own.stop):
            self._backlog.end(ticket)
        elif word.fault in ("out_of_memory", "gpu_busy", "unrecordable"):
            self._after_gpu_fault(ticket, job, word)
        elif word.fault == "passing":
            self._retry(ticket, str(word.error).rstrip("."), setback=1, pause=PAUSE_SECONDS)
        elif word.last:
            self._retry(ticket, {"cap": "paused", "share": "moving to a part of its GPU"}.get(str(own.stop)))
        elif node_lost:
            self._retry(ticket, "its node was lost", setback=LOST_NODE)
        elif own.watch.found_hung:
            self._retry(ticket, "it hung, and was ended", setback=1)
        elif crash_log and (crash := describe_crash(crash_log)):
            self._retry(ticket, f"its worker died: {crash}", setback=1, traceback=crash_log)
        else:
            self._retry(ticket, cause or "its worker died; the usual cause is a lack of memory", setback=1)
        if 0 < job.gpus < 1 and ticket.setbacks >= MOST_SETBACKS - 1:
            ticket.alone = True  # its sharers may be what exhausts the node's memory

    def abandon(self) -> None:
        """After an interrupt, when the workers are ended: nobody need wait for their leases to lapse."""

        def end_lease(job: Job) -> None:
            with suppress(StoreError), impatiently():
                job.record.lease.end(str(job.holder))

        if jobs := [own.job for own in self._attempts.values()]:
            jobs[0].record.store.for_each(end_lease, jobs)

    def _next(self) -> _Attempt | None:
        if self._seating.is_full or self._budget.is_reached() or (ticket := self._backlog.first()) is None:
            return None
        if (seat := self._seating.offer(ticket, len(self._backlog))) is None:
            return None
        pace = self._paces.of(ticket.job.spec)
        meter = Meter(seat.gpus or 1, pace.seconds if pace else None)
        job = replace(
            ticket.job, holder=uuid.uuid4().hex, cpus=seat.cpus, gpus=seat.gpus, hang_seconds=self._hang_seconds
        )
        return _Attempt(ticket, job, seat, meter, Watch(job)) if self._budget.admits(meter) else None

    def _count_epoch(self, own: _Attempt, epochs: list[Epoch]) -> None:
        if len(epochs) > own.ticket.epochs:
            own.ticket.epochs, own.ticket.setbacks = len(epochs), 0
        own.meter.epoch_seconds = median(epoch.step_seconds + epoch.validation_seconds for epoch in epochs[-5:])
        # On a share of a GPU whose rest may be empty, an epoch is quicker than its share would be charged for.
        if own.meter.share == 1 or self._seating.is_full or self._paces.of(own.job.spec) is None:
            word, first = own.word, own.pace is None
            own.pace = Pace(
                seconds=own.meter.epoch_seconds, share=own.meter.share, device=word.device, memory=word.memory
            )
            if first:
                self._paces.note(own.job.spec, own.pace)
        own.has_gained = True

    def _after_gpu_fault(self, ticket: Ticket, job: Job, word: Word) -> None:
        """Sharing and replay only save time, so a trial gives them up before it fails."""
        shared = 0 < job.gpus < 1
        if word.fault == "gpu_busy" and shared:
            self._seating.stop_sharing()
            self._retry(ticket, "its GPU admits one process only, so each trial now gets a whole one")
        elif word.fault == "gpu_busy":  # perhaps with a worker that has yet to end
            self._retry(ticket, "another process holds its GPU; see nvidia-smi", setback=1, pause=PAUSE_SECONDS)
        elif word.fault == "unrecordable":
            self._retry_plainly(ticket, f"its step could not be recorded ({word.error})")
        elif shared:
            ticket.alone = True
            self._retry(ticket, "ran out of memory on a shared GPU, and is to go on alone")
        elif job.gpus and job.may_replay and job.spec.model.replayable:
            self._retry_plainly(ticket, "ran out of memory")  # a recording can need more than a plain step
        else:
            remedy = "It does not fit a whole GPU. Lower train.batch for all arms."
            self._fail(ticket, f"{remedy} {word.error}", word.traceback)

    def _retry(
        self, ticket: Ticket, reason: str | None, *, setback: float = 0, pause: float = 0, traceback: str | None = None
    ) -> None:
        ticket.setbacks += setback
        if ticket.setbacks >= MOST_SETBACKS:
            return self._fail(ticket, f"{reason} (several attempts in a row gained no epoch)", traceback)
        if reason:
            self._feed.set_back(ticket.job, f"{reason}; trying again" if setback else reason)
        return self._backlog.put_off(ticket, pause)

    def _retry_plainly(self, ticket: Ticket, reason: str) -> None:
        ticket.job = replace(ticket.job, may_replay=False)
        self._retry(ticket, f"{reason}, and is to go on without replay, which is slower")

    def _fail(self, ticket: Ticket, error: str | None, traceback: str | None = None) -> None:
        ticket.job.record.set_error(error, traceback)
        self._backlog.end(ticket)
