"""The course of one search: which point comes next, when one is cut, and when the budget is spent."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean

from orchestrator.search.point import Point
from orchestrator.search.pruning import is_behind
from orchestrator.search.settings import SearchSettings
from orchestrator.search.standing import Standing
from search_spaces.space import Space, Values

# Gives the values that take effect and their trial's key, or None where the settings do not go together.
Identify = Callable[[Values], tuple[Values, str] | None]


@dataclass
class Course:
    space: Space
    settings: SearchSettings
    defaults: Values
    epochs: int
    points: list[Point]

    @property
    def standing(self) -> Standing:
        return Standing(self.points, self.settings)

    @property
    def has_budget(self) -> bool:
        if self.standing.trials >= (self.settings.trials or self.settings.most_trials) or self.standing.is_barren:
            return False
        return self.settings.gpu_hours is None or self._committed_hours() < self.settings.gpu_hours

    @property
    def trials_left(self) -> int:
        """At most. A budget in hours has no count, and gives one."""
        left = (self.settings.trials or self.standing.trials + 1) - self.standing.trials
        untried = self.space.count + (not self.space.holds(self.defaults)) - len(self.points)
        return int(max(0, min(left, untried))) if self.has_budget else 0

    def next_point(self, identify: Identify) -> Point | None:
        """Without adding it. None if the budget is spent, or every point has been tried."""
        if not self.has_budget:
            return None
        taken = {point.recipe for point in self.points}
        for values, key in filter(None, map(identify, self._candidates())):
            if (point := Point(number=len(self.points), values=values, key=key)).recipe not in taken:
                return point
        return None

    def observe(self, point: Point, score: float, *, last: bool) -> None:
        """Take in one more epoch of an open point, which may be its end."""
        point.curve.append(score)
        # The defaults run whole: they are what a gain is measured from.
        may_be_cut = self.settings.pruner != "none" and point.number and not last
        if may_be_cut and is_behind(point, self._rivals(point), self.epochs):
            point.fate = "pruned"

    def observe_costs(self, point: Point, costs: dict[str, float]) -> None:
        point.costs = costs
        if any(costs[cost] > limit for cost, limit in self.settings.limits.items()):
            point.fate = "over_limit"

    def _candidates(self) -> Iterator[Values]:
        if not self.points:
            yield self.defaults
        from orchestrator.search.sampling import candidates  # a search that is over need not import Optuna

        yield from candidates(self.points, self.space, self.settings)

    def _rivals(self, point: Point) -> list[Point]:
        """With two objectives, only those that cost no more: a cheap point may be on the front however it scores."""
        others = [
            own for own in self.points if own is not point and own.curve and own.fate not in ("failed", "diverged")
        ]
        cost = self.settings.cost
        return [own for own in others if own.costs[cost] <= point.costs[cost]] if cost else others

    def _committed_hours(self) -> float:
        """An open point is expected to take as long as those that have ended or, before any has, to run whole."""
        ended = [point.hours for point in self.points if point.fate != "open" and point.curve]
        whole = [point.hours * self.epochs / len(point.curve) for point in self.points if point.curve]
        usual = fmean(ended or whole or [0])
        return sum(max(point.hours, usual) if point.fate == "open" else point.hours for point in self.points)
