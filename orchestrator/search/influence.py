"""Which settings mattered in a search, which did nothing, and which may be better beyond their range."""

import math
import warnings
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal

from orchestrator.search.point import Point
from orchestrator.search.standing import Standing
from search_spaces.space import Dimension, Space, Value

IDLE_GAUGE = 0.01
EDGE = 0.05  # of a range, on its own scale
FEWEST_FOR_IMPORTANCE = 8
FEWEST_FOR_TEST = 12
NO_EFFECT_P = 0.3
TOP_SHARE = 0.25


@dataclass(frozen=True)
class Idle:
    """The evidence that a setting did nothing. `unseen` is only a lack of evidence that it did something."""

    kind: Literal["gauge", "same_weights", "unseen"]
    gauge: str = ""
    reading: float = 0  # the gauge's mean


def ranks(standing: Standing) -> dict[int, int]:
    """By point, from 0 for the worst. A pruned one is below all that finished or lasted longer."""

    def merit(point: Point) -> tuple[bool, int, float]:
        if point.is_unstable:
            return False, -1, 0
        return point.fate == "finished", len(point.curve) if point.fate == "pruned" else 0, point.reached or 0

    merits = {
        own.number: merit(own) for own in standing.points if own.fate in ("finished", "pruned") or own.is_unstable
    }
    levels = {level: rank for rank, level in enumerate(sorted(set(merits.values())))}
    return {number: levels[own] for number, own in merits.items()}


def _importances(standing: Standing, space: Space) -> dict[str, float]:
    """Optuna's PED-ANOVA, for being in the best quarter. It is given ranks, since it would leave out pruned points."""
    import optuna

    from orchestrator.search.optuna_study import as_trials

    ranked = ranks(standing)
    points = [point for point in standing.points if point.number in ranked and space.holds(point.values)]
    if not standing.learned or len(points) < FEWEST_FOR_IMPORTANCE or len({ranked[own.number] for own in points}) < 2:
        return {}
    study = optuna.create_study(direction="maximize")
    for point, trial in zip(points, as_trials(points, space, standing.settings, curves=False), strict=True):
        value = ranked[point.number]
        study.add_trial(optuna.create_trial(value=value, params=trial.params, distributions=trial.distributions))
    with warnings.catch_warnings(action="ignore"):  # of ties, which it handles
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=TOP_SHARE)
        return optuna.importance.get_param_importances(study, evaluator=evaluator)


@dataclass(frozen=True)
class Influence:
    standing: Standing
    space: Space

    @cached_property
    def importances(self) -> dict[str, float]:
        return _importances(self.standing, self.space)

    @cached_property
    def idle(self) -> dict[str, Idle]:
        standing, dimensions = self.standing, self.space.dimensions
        ranked = ranks(standing)
        points = [point for point in standing.points if point.number in ranked]
        idle = {}
        for name, dimension in dimensions.items() if standing.learned else ():
            if proven := _by_gauge(standing, name, dimension) or _by_weights(standing, name):
                idle[name] = proven
            # One with more than its share of importance may matter among the best points, if not among all.
            elif (unseen := _by_ranks(points, ranked, name, dimension)) and self.importances.get(name, 0) <= 1 / len(
                dimensions
            ):
                idle[name] = unseen
        return idle


def edges(best: Point, space: Space) -> dict[str, Literal["low", "high"]]:
    """The ordered settings whose best value is at an end of three values or more."""
    positions = {
        name: position
        for name, value in best.values.items()
        if (own := space.dimensions[name]).numeric and own.count > 2 and (position := own.position(value)) is not None
    }
    return {name: "low" if at < 0.5 else "high" for name, at in positions.items() if min(at, 1 - at) <= EDGE}


def _by_gauge(standing: Standing, name: str, dimension: Dimension) -> Idle | None:
    """On trained weights, so from the last epoch of finished points. One of them above the bar clears the setting."""
    gauge = dimension.gauge or ""
    readings = [abs(own.gauges[gauge]) for own in standing.learned if name in own.values and gauge in own.gauges]
    if not readings or max(readings) >= IDLE_GAUGE:
        return None
    return Idle("gauge", gauge, fmean(readings))


def _by_weights(standing: Standing, name: str) -> Idle | None:
    """Most of its values gave the same weights as another of its values."""
    by_weights: dict[str | None, set[Value]] = defaultdict(set)
    for point in standing.learned:
        if name in point.values:
            by_weights[point.weights_digest].add(point.values[name])
    alike = {value for values in by_weights.values() if len(values) > 1 for value in values}
    tried = {point.values[name] for point in standing.points if name in point.values and point.fate != "open"}
    return Idle("same_weights") if 2 * len(alike) > len(tried) else None


def _by_ranks(points: list[Point], ranked: dict[int, int], name: str, dimension: Dimension) -> Idle | None:
    """Kruskal and Wallis's test, between its choices or between the thirds of its range."""
    groups: dict[float, list[int]] = defaultdict(list)
    for point in points:
        if name in point.values and (position := dimension.position(point.values[name])) is not None:
            groups[position if dimension.choices else min(math.floor(3 * position), 2)].append(ranked[point.number])
    pooled = [rank for group in groups.values() for rank in group]
    # A sampler that has left a part of the range alone may have done so for a reason.
    if len(pooled) < FEWEST_FOR_TEST or len(groups) < min(dimension.count, 3) or min(map(len, groups.values())) < 2:
        return None
    from scipy.stats import kruskal  # slow to import

    is_flat = len(set(pooled)) == 1 or kruskal(*groups.values()).pvalue > NO_EFFECT_P
    return Idle("unseen") if is_flat else None
