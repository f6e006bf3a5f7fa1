"""Our search and Ray Tune's own, behind one interface. Each is the real code, with a table in the place of training."""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Protocol

from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from benchmarks.search.tables import CurveTable
from orchestrator.search.course import Course
from orchestrator.search.settings import MAX_TRIALS, SearchSettings
from search_spaces.distributions import distribution
from search_spaces.space import Values
from trainables.digests import digest


class Strategy(Protocol):
    def ask(self) -> tuple[Any, Values]:
        """A trial's name, and its point."""

    def tell(self, name: Any, curve: list[float], *, last: bool) -> bool:
        """Its scores so far, after each epoch. Returns whether it is to go on."""


class Ours:
    def __init__(self, table: CurveTable, seed: int, **settings: Any) -> None:
        chosen = SearchSettings(trials=MAX_TRIALS, seed=seed, **settings)
        self._course = Course(table.space, chosen, table.points[0], table.epochs, [])

    def ask(self) -> tuple[int, Values]:
        point = self._course.next_point(lambda values: (values, digest(values)))
        assert point is not None
        self._course.points.append(point)
        return point.number, point.values

    def tell(self, name: int, curve: list[float], *, last: bool) -> bool:
        point = self._course.points[name]
        self._course.observe(point, curve[-1], last=last)
        if last:
            point.fate, point.score = "finished", max(curve)
        return point.fate == "open"


@dataclass(frozen=True)
class _TuneTrial:
    trial_id: Hashable


class Stock:
    """`OptunaSearch` and `ASHAScheduler`, called as Tune's controller calls them."""

    def __init__(self, table: CurveTable, seed: int, *, defaults_first: bool = False, **asha: Any) -> None:
        space = {name: distribution(own) for name, own in table.space.dimensions.items()}
        first: Any = [table.points[0]] if defaults_first else None
        self._searcher = OptunaSearch(space, "map", "max", points_to_evaluate=first, seed=seed)
        self._scheduler: Any = ASHAScheduler(metric="map", mode="max", max_t=table.epochs, **asha)
        self._names = map(str, itertools.count())

    def ask(self) -> tuple[str, Values]:
        name = next(self._names)
        values = self._searcher.suggest(name)
        assert values is not None
        self._scheduler.on_trial_add(None, _TuneTrial(name))
        return name, values

    def tell(self, name: str, curve: list[float], *, last: bool) -> bool:
        result = {"map": curve[-1], "training_iteration": len(curve)}
        if self._scheduler.on_trial_result(None, _TuneTrial(name), result) == ASHAScheduler.CONTINUE:
            self._searcher.on_trial_result(name, result)
            return True
        self._scheduler.on_trial_complete(None, _TuneTrial(name), result)
        self._searcher.on_trial_complete(name, result)
        return False
