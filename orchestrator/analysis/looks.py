"""Spending the 5 % chance of a false verdict over the times that a contrast is looked at.

Each look is a test at a level of its own, and the levels add up to less than 5 %. That holds for any number of looks,
and for a t test on three seeds, where boundaries drawn from the normal distribution do not.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from orchestrator.analysis.estimates import Replicate

ALPHA = 0.05
FIRST_BUDGET = 0.04
CURRENT = ""  # the version of the trials that are not superseded

Replicates = frozenset[Replicate]


@dataclass(frozen=True)
class Look:
    """One time that verdicts were given."""

    replicates: Mapping[str, Replicates]  # those that its command asked for, by arm; of current trials only
    plan: tuple[int, ...] = ()  # that command's `looks`
    # By arm, the version and the replicates of trials that a code change or a search's new winner has since replaced.
    superseded: Mapping[str, tuple[str, Replicates]] = field(default_factory=dict)


@dataclass(frozen=True)
class Progress:
    """How far one command had come when the next began. Its finished trials' test scores were visible by then."""

    requested: Mapping[str, Replicates]  # by arm
    finished: Mapping[str, Replicates]


@dataclass(frozen=True)
class Spending:
    looks: tuple[tuple[Replicates, float], ...]  # the replicates and the level of each look at the current trials
    next_level: float
    superseded_levels: tuple[float, ...] = ()  # of the looks at trials that have since been replaced
    abandoned_counts: tuple[int, ...] = ()  # replicate counts that were requested, partly seen, and not looked at


def spend(events: Iterable[Look | Progress], arms: Iterable[str]) -> Spending:
    """The looks that showed something new about a contrast of these arms, and their levels.

    The first has a budget of 4 %, and each later one half of what remains. A look with a plan shares its budget with
    the looks that it plans. Looks at superseded trials count, and so does a look that was abandoned part-way.
    """
    ledger = _Ledger(tuple(arms))
    for event in events:
        if isinstance(event, Look):
            ledger.add_look(event)
        else:
            ledger.add_progress(event)
    return ledger.get_spending()


def planned_levels(stops: Sequence[int], budget: float) -> dict[int, float]:
    """By the time that a share t of the seeds is in, t² of the budget is spent."""
    return {stop: budget * (stop**2 - before**2) / stops[-1] ** 2 for before, stop in pairwise([0, *stops])}


@dataclass
class _Series:
    """The looks at one version of each arm of a contrast. All counts are of replicates."""

    looks: list[tuple[Replicates, float]] = field(default_factory=list)
    planned: dict[int, float] = field(default_factory=dict)  # levels that are reserved for later looks, by count
    interrupted: list[int] = field(default_factory=list)  # counts that were requested and partly seen
    abandoned: list[int] = field(default_factory=list)  # those of them that a look at another count followed

    @property
    def latest(self) -> Replicates:
        return self.looks[-1][0] if self.looks else frozenset()


class _Ledger:
    """The level of each look at one contrast."""

    def __init__(self, arms: tuple[str, ...]) -> None:
        self._arms, self._remaining = arms, ALPHA
        self._seen: dict[tuple[str, str], Replicates] = defaultdict(frozenset)  # by arm and version
        self._versions = dict.fromkeys(arms, CURRENT)  # in each arm's latest look
        self._series: dict[tuple[str, ...], _Series] = defaultdict(_Series)  # by the versions of the arms
        self._current = self._series[(CURRENT,) * len(arms)]

    def add_look(self, look: Look) -> None:
        for arm in self._arms:
            if arm in look.replicates:
                self._seen[arm, CURRENT] |= look.replicates[arm]
                self._versions[arm] = CURRENT
            if arm in look.superseded:
                self._versions[arm], replicates = look.superseded[arm]
                self._seen[arm, self._versions[arm]] |= replicates
        for versions in dict.fromkeys([tuple(self._versions.values()), (CURRENT,) * len(self._arms)]):
            series = self._series[versions]
            shared = frozenset.intersection(*(self._seen[pair] for pair in zip(self._arms, versions, strict=True)))
            if _is_testable(shared) and shared != series.latest:
                series.looks.append((shared, self._take_level(series, len(shared), look.plan)))

    def add_progress(self, progress: Progress) -> None:
        requested = frozenset.intersection(
            *(self._seen[arm, CURRENT] | progress.requested.get(arm, frozenset()) for arm in self._arms)
        )
        visible = requested.intersection(*(progress.finished.get(arm, ()) for arm in self._arms))
        if _is_testable(visible) and not visible <= self._current.latest:
            self._current.interrupted.append(len(requested))

    def get_spending(self) -> Spending:
        current = self._current
        superseded = [level for series in self._series.values() if series is not current for _, level in series.looks]
        next_level = current.planned[min(current.planned)] if current.planned else self._next_budget
        return Spending(tuple(current.looks), next_level, tuple(superseded), tuple(current.abandoned))

    @property
    def _next_budget(self) -> float:
        return FIRST_BUDGET if self._remaining == ALPHA else self._remaining / 2

    def _take_budget(self) -> float:
        budget = self._next_budget
        self._remaining -= budget
        return budget

    def _take_level(self, series: _Series, count: int, plan: tuple[int, ...]) -> float:
        def reserve(stop: int) -> dict[int, float]:
            later_stops = [later for later in plan if later > stop] if stop == count else []
            return planned_levels([stop, *later_stops], self._take_budget())

        # Whoever changed the count had seen scores, and could have let the command finish: that look keeps its budget.
        for stop in series.interrupted:
            if stop not in series.planned:
                series.planned |= reserve(stop)
        series.abandoned = sorted({*series.abandoned, *series.interrupted} - {count})
        series.interrupted = [stop for stop in series.interrupted if stop > count]
        if count in series.planned:
            level = series.planned[count]
        elif series.interrupted:
            # The command could have been stopped at any count since the last look, so those counts share one budget.
            level = self._take_budget() / (max(series.interrupted) - max(len(series.latest), 1) - 1)
        else:
            series.planned = reserve(count)
            level = series.planned[count]
        series.planned = {stop: reserved for stop, reserved in series.planned.items() if stop > count}
        return level


def _is_testable(replicates: Replicates) -> bool:
    """Return whether there are two seeds or, with folds, two folds."""
    return len({replicate.fold for replicate in replicates} - {None} or replicates) >= 2
