"""Dividing the cluster among trials: each gets one part of the allocation, or shares one as its memory allows."""

import math
from dataclasses import dataclass

from orchestrator.execution.backlog import Ticket
from orchestrator.execution.resources import Allocation
from orchestrator.store.paces import Paces


@dataclass(eq=False)
class Seat:
    ticket: Ticket
    parts: float  # of the allocation
    cpus: float
    gpus: float
    provisional: bool  # it has a whole GPU only because its memory was unknown
    occupied: bool = False  # a worker has come


class Seating:
    def __init__(self, allocation: Allocation, paces: Paces) -> None:
        self._allocation, self._paces = allocation, paces
        self._seats: set[Seat] = set()
        self._free = float(allocation.concurrent)
        self._sharing = True

    @property
    def is_full(self) -> bool:
        return self._free <= 0 or not self._more_allowed

    def offer(self, ticket: Ticket, waiting: int) -> Seat | None:
        """None if it has to wait. `waiting` counts this ticket too."""
        allocation, parts = self._allocation, self._parts_for(ticket, waiting)
        if parts > self._free or self._would_starve_a_larger(parts):
            return None
        gpus = 1 if self._is_alone(ticket) else allocation.gpus * parts
        return Seat(ticket, parts, allocation.cpus * min(1, parts), gpus, provisional=self._fitting(ticket) is None)

    def take(self, seat: Seat) -> None:
        self._seats.add(seat)
        self._free -= seat.parts

    def give_up(self, seat: Seat) -> None:
        self._seats.remove(seat)
        self._free += seat.parts

    def stop_sharing(self) -> None:
        """Every later seat is a whole GPU."""
        self._sharing = False

    def could_make_room(self, seat: Seat) -> bool:
        return seat.provisional and self._more_allowed > 0 and (self._fitting(seat.ticket) or 1) > 1

    @property
    def _more_allowed(self) -> float:
        return (self._allocation.most or math.inf) - len(self._seats)

    def _is_alone(self, ticket: Ticket) -> bool:
        return ticket.alone or not self._sharing

    def _parts_for(self, ticket: Ticket, waiting: int) -> float:
        """It shares no more than is needed, or some GPUs would stand idle.

        The sharers are a power of two, so that different trials' seats fill a GPU exactly.
        """
        allocation = self._allocation
        if self._is_alone(ticket):  # a whole GPU, even where the user asked for fractions
            return min(int(1 / allocation.gpus), allocation.concurrent)
        yielding = sum(map(self.could_make_room, self._seats))
        wanting, free = min(waiting, self._more_allowed) + yielding, self._free + yielding
        sharers, most = 1, min(allocation.sharers, self._fitting(ticket) or 1)
        while 2 * sharers <= most and sharers * free < wanting:
            sharers *= 2
        return 1 / sharers

    def _would_starve_a_larger(self, parts: float) -> bool:
        """Free quarters of different GPUs make no whole one. While a larger job waits, the small ones must drain."""
        largest = max((seat.parts for seat in self._seats if not seat.occupied), default=0)
        return parts < largest and any(seat.occupied and seat.parts < largest for seat in self._seats)

    def _fitting(self, ticket: Ticket) -> int | None:
        """How many such trials a GPU's memory holds. None if that has never been measured."""
        if self._is_alone(ticket) or self._allocation.sharers == 1:
            return 1
        pace = self._paces.of(ticket.job.spec)
        return pace.memory.trials_that_fit if pace and pace.memory else None
