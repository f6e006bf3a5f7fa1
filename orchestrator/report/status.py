"""How far a study has got: what `orchestrator status` shows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean
from typing import Self

from orchestrator.report.search_summary import get_counted_status
from orchestrator.report.search_words import point_label
from orchestrator.report.time_left import seconds_left
from orchestrator.search.course import Course
from orchestrator.search.point import Point
from orchestrator.store.entries import SearchEntry
from orchestrator.store.results import TrialResult, read_results
from orchestrator.store.store import Store
from orchestrator.store.study_log import StudyLog

KINDS = ("done", "running", "failed", "pending")


@dataclass
class StudyStatus:
    id: str
    name: str
    last_run: str
    synthetic: bool
    counts: Counter[str] = field(default_factory=Counter)
    failures: list[dict[str, str]] = field(default_factory=list)
    missing_weights: list[dict[str, str]] = field(default_factory=list)
    work_seconds: float | None = 0  # for one trial at a time; None without a measured epoch
    longest_seconds: float = 0  # for any one trial

    @classmethod
    def of_all(cls, store: Store, logs: Sequence[StudyLog]) -> list[Self]:
        entries = [entry for log in logs for entry in log.trials]
        results = iter(read_results(store, entries, curves=False))
        keys = list({search.key for log in logs for search in log.study.searches.values()})
        points = dict(zip(keys, store.root.for_each(lambda key: store.search(key).read_points(), keys), strict=True))
        unended = [point.key for own in points.values() for point in own if point.fate == "open"]
        glimpses = store.glimpses.read(dict.fromkeys(unended, ()), curves=False)
        running, statuses = {key for key, own in glimpses.items() if own.running}, []
        for log in logs:
            study, time = log.study, log.invocations[-1].time
            status = cls(study.id, study.name, time.isoformat(timespec="seconds"), study.synthetic)
            status._add_trials(log, islice(results, len(log.trials)))
            for name, search in {own.key: (name, own) for name, own in study.searches.items()}.values():
                status._add_search(name, search, points[search.key], running)
            statuses.append(status)
        return statuses

    @property
    def seconds_left(self) -> float | None:
        """With as many trials at once as run now; or with one, if none does."""
        if self.work_seconds is None:
            return None
        return max(self.work_seconds / max(1, self.counts["running"]), self.longest_seconds)

    def as_json(self) -> dict[str, object]:
        return {
            "study": self.id,
            "name": self.name,
            "synthetic": self.synthetic,
            "last_run": self.last_run,
            "counts": {kind: self.counts[kind] for kind in KINDS},
            "seconds_left": self.seconds_left,
            "failures": self.failures,
            "missing_weights": self.missing_weights,
        }

    def _add_trials(self, log: StudyLog, results: Iterable[TrialResult]) -> None:
        results = [result.reset_if_weights_missing() for result in results]
        trials = {result.entry.key: result for result in sorted(results, key=lambda result: not result.settled)}
        left: dict[str, list[int]] = {}
        for result in trials.values():
            entry = result.entry
            if result.weights_missing:
                self.missing_weights.append({"trial": entry.label, "key": entry.key})
            self.counts["failed" if result.faulty else "done" if result.complete else _unended(result)] += 1
            if result.faulty:
                self.failures.append({"trial": entry.label, "key": entry.key, "error": str(result.state.error)})
            elif not result.state.outcome:
                epochs = log.study.arms[entry.arm].settings["train.epochs"]
                left.setdefault(entry.arm, []).append(epochs - result.epoch_count)
        if left:
            self._add_time(seconds_left(trials.values(), left, 1), seconds_left(trials.values(), left, len(trials)))

    def _add_search(self, name: str, search: SearchEntry, points: list[Point], running: set[str]) -> None:
        epochs = search.arm.settings["train.epochs"]
        unasked = Course(search.space, search.settings, points[0].values if points else {}, epochs, points).trials_left
        unasked = unasked if search.due else 0
        self.counts["pending"] += unasked
        for point in points:
            if get_counted_status(point, points) == "failed":
                self.counts["failed"] += 1
                self.failures.append({"trial": point_label(name, point), "key": point.key, "error": str(point.error)})
            else:
                self.counts["done" if point.fate != "open" else "running" if point.key in running else "pending"] += 1
        left = [epochs - len(point.curve) for point in points if point.fate == "open"] + [epochs] * unasked
        paces = [point.seconds / len(point.curve) for point in points if point.curve]
        if left:
            self._add_time(*((fmean(paces) * own for own in (sum(left), max(left))) if paces else (None, None)))

    def _add_time(self, work: float | None, longest: float | None) -> None:
        self.work_seconds = None if work is None or self.work_seconds is None else self.work_seconds + work
        self.longest_seconds = max(self.longest_seconds, longest or 0)


def _unended(result: TrialResult) -> str:
    return "running" if result.status == "running" else "pending"
