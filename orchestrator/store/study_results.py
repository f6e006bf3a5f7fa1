"""A study as the store has it at one moment, and what follows from that."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from orchestrator.analysis.conclusions import Conclusions
from orchestrator.analysis.estimates import Estimate, Values, estimate
from orchestrator.analysis.metrics import LABELS
from orchestrator.analysis.verdicts import Evidence
from orchestrator.search.influence import Influence
from orchestrator.search.standing import Standing
from orchestrator.store.entries import StudyEntry
from orchestrator.store.look_history import build_look_history
from orchestrator.store.results import TrialResult, read_results
from orchestrator.store.store import Store
from orchestrator.store.study_log import StudyLog
from trainables.digests import digest
from trainables.evaluation.complexity import Complexity
from trainables.evaluation.latency import Timing

Reading = Callable[[TrialResult], float | None]


def score_of(evaluation: str, metric: str, class_name: str | None = None) -> Reading:
    """`evaluation` is a split or a robustness test."""

    def read(result: TrialResult) -> float | None:
        if (found := result.evaluations.get(evaluation)) is None:
            return None
        return (found.scores.overall if class_name is None else found.scores.by_class.get(class_name, {})).get(metric)

    return read


@dataclass(frozen=True)
class StudyResults:
    log: StudyLog
    trials: list[TrialResult]
    timing: Timing | None
    searches: dict[str, Standing]  # by the arm searched

    @classmethod
    def read(cls, store: Store, log: StudyLog, *, curves: bool = True) -> Self:
        trials = read_results(store, log.trials, curves=curves)
        searches = {
            name: Standing(store.search(own.key).read_points(), own.settings)
            for name, own in log.study.searches.items()
        }
        return cls(log, trials, store.study(log.study.id).read_timing(log.trials), searches)

    @property
    def study(self) -> StudyEntry:
        return self.log.study

    @cached_property
    def by_arm(self) -> dict[str, list[TrialResult]]:
        """The arms that were ever asked for, in the study's order."""
        arms: dict[str, list[TrialResult]] = {arm: [] for arm in self.study.arms}
        for result in sorted(self.trials, key=lambda result: (result.entry.fold or 0, result.entry.seed)):
            arms[result.entry.arm].append(result)
        return {arm: own for arm, own in arms.items() if own}

    @cached_property
    def arms_by_dataset(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for arm in self.by_arm:
            groups.setdefault(self.study.arms[arm].data.label, []).append(arm)
        return groups

    @property
    def incomplete_count(self) -> int:
        """The number of trials that are pending, running or failed."""
        return sum(not result.has_outcome for result in self.trials)

    def finished(self, arm: str) -> list[TrialResult]:
        return [result for result in self.by_arm[arm] if result.status == "finished"]

    def complexity(self, arm: str) -> Complexity | None:
        return next((result.test.complexity for result in self.finished(arm) if result.test), None)

    def values(self, arm: str, read: Reading) -> Values:
        return {own.entry.replicate: value for own in self.finished(arm) if (value := read(own)) is not None}

    def estimate(self, arm: str, read: Reading) -> Estimate | None:
        return estimate(self.values(arm, read), self.study.arms[arm].data.test_share)

    @cached_property
    def conclusions(self) -> Conclusions:
        question, arms = self.study.question, self.study.arms
        readings = {metric: score_of("test", metric) for metric in LABELS}
        classes = [name for data in self.study.datasets if len(data.classes) > 1 for name in data.classes]
        readings |= {f"map[{name}]": score_of("test", "map", name) for name in classes}
        tests = dict.fromkeys(name for result in self.trials for name in result.robustness)
        readings |= {f"map50[{name}]": score_of(name, "map50") for name in tests}
        scores = {metric: {arm: self.values(arm, read) for arm in self.by_arm} for metric, read in readings.items()}
        evidence = Evidence(
            scores.pop(question.metric),
            build_look_history(self.log, self._get_finish_times()),
            diverged={result.entry.arm for result in self.trials if result.status == "diverged"},
            test_shares={arm: arms[arm].data.test_share for arm in self.by_arm},
        )
        return Conclusions(question, evidence, scores)

    def _get_finish_times(self) -> dict[str, float]:
        """By key. A later evaluation moves `updated`, so that serves only where the epochs were not read."""
        states = {result.entry.key: result.state for result in self.trials if result.status == "finished"}
        return {key: state.epochs[-1].ended if state.epochs else state.updated or 0 for key, state in states.items()}

    @cached_property
    def influences(self) -> dict[str, Influence]:
        return {name: Influence(own, self.study.searches[name].space) for name, own in self.searches.items()}

    @cached_property
    def digest(self) -> str:
        """Changes with anything that the report or MLflow shows."""
        log, stamps = self.log, [result.stamp for result in self.trials]
        levels = [finding.levels for finding in self.conclusions.findings]  # other studies' looks may add to them
        parts = self.study, self.timing, log.superseded, log.look_entries, log.commands
        points = [point.model_dump_json() for standing in self.searches.values() for point in standing.points]
        return digest(log.invocations[-1].version, stamps, levels, points, repr(parts))
