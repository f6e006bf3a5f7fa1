"""The progress of a plan's trials, and the time that they still need."""

from collections.abc import Mapping

from orchestrator.execution.display import Display
from orchestrator.report.durations import format_duration
from orchestrator.report.time_left import seconds_left
from orchestrator.report.trial_words import describe_outcome
from orchestrator.store.entries import TrialEntry
from orchestrator.store.results import TrialResult


class PlanProgress:
    def __init__(
        self, display: Display, results: Mapping[TrialEntry, TrialResult], epochs: Mapping[TrialEntry, int], slots: int
    ) -> None:
        self._display = display
        self._results = {entry.key: result for entry, result in results.items()}
        self._epochs = {entry.key: count for entry, count in epochs.items()}
        self._slots = slots
        self._ended: set[str] = set()
        self._total = max(1, sum(map(sum, self._epochs_left().values())))

    def update(self, result: TrialResult) -> None:
        key, label, epochs = result.entry.key, result.entry.label, result.state.epochs
        if key in self._ended:
            return
        self._results[key] = result
        if result.complete or result.faulty:
            self._ended.add(key)
        left = self._epochs_left()
        self._display.overall(1 - sum(map(sum, left.values())) / self._total, self._standing(left))
        if key in self._ended:
            self._display.ended(label, describe_outcome(result))
            return
        scores = f", loss {sum(epochs[-1].losses.values()):.2f}" if epochs else ""
        scores += f", val mAP {epochs[-1].validation['map']:.1f}" if epochs and epochs[-1].validation else ""
        self._display.running(label, len(epochs), self._epochs[key], scores)

    def remark(self, entry: TrialEntry, text: str) -> None:
        self._display.ended(entry.label, text)

    def _standing(self, left: dict[str, list[int]]) -> str:
        standing = f"{len(self._ended)}/{len(self._results)} trials"
        running = sum(result.status == "running" for result in self._results.values())
        seconds = seconds_left(self._results.values(), left, max(self._slots, running))
        return f"{standing}, about {format_duration(seconds)} left" if seconds else standing

    def _epochs_left(self) -> dict[str, list[int]]:
        left: dict[str, list[int]] = {}
        for key, result in self._results.items():
            if key not in self._ended and result.state.outcome is None:
                left.setdefault(result.entry.arm, []).append(self._epochs[key] - result.epoch_count)
        return left
