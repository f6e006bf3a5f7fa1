"""Where a search stands: its best point and its front. Only validation scores are known here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from orchestrator.analysis.metrics import is_about_zero
from orchestrator.search.point import Point
from orchestrator.search.settings import SearchSettings

MOST_BARREN = 30  # points in a row that never train, after which a search gives up


@dataclass(frozen=True)
class Standing:
    points: Sequence[Point]
    settings: SearchSettings

    @cached_property
    def learned(self) -> list[Point]:
        """The finished points that find something, the best first. Of equals, the earlier wins, and so the defaults."""
        finished = [point for point in self.points if point.fate == "finished"]
        learned = [point for point in finished if not is_about_zero(self.settings.accuracy, point.score or 0)]
        return sorted(learned, key=lambda point: (-(point.score or 0), self._cost(point), point.number))

    @cached_property
    def eligible(self) -> list[Point]:
        return [point for point in self.learned if (point.score or 0) >= (self.settings.min_score or 0)]

    @cached_property
    def front(self) -> list[Point]:
        """With two objectives: the points that no other beats on both, the most accurate first."""
        front: list[Point] = []
        for point in self.eligible if self.settings.cost else ():
            if not front or self._cost(point) < self._cost(front[-1]):
                front.append(point)
        return front

    @property
    def best(self) -> Point | None:
        """The most accurate. With two objectives and a score to reach, the cheapest that reaches it."""
        if self.front and self.settings.min_score:
            return self.front[-1]
        return self.eligible[0] if self.eligible else None

    @property
    def trials(self) -> int:
        """A point over a limit costs next to nothing, and does not count."""
        return sum(point.fate != "over_limit" for point in self.points)

    @property
    def hours(self) -> float:
        return sum(point.hours for point in self.points)

    @property
    def is_running(self) -> bool:
        return any(point.fate == "open" for point in self.points)

    @property
    def is_barren(self) -> bool:
        latest = [point for point in self.points if point.fate != "open"][-MOST_BARREN:]
        return len(latest) == MOST_BARREN and not any(point.curve for point in latest)

    def _cost(self, point: Point) -> float:
        return point.costs[self.settings.cost] if self.settings.cost else 0
