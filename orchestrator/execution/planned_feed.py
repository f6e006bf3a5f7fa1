"""Feeding Tune a plan's trials, in their order."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from orchestrator.execution.progress import PlanProgress
from orchestrator.store.entries import TrialEntry
from orchestrator.store.results import TrialResult, read_results
from orchestrator.store.store import Store
from trainables.job import Job, Word
from trainables.record import TrialState
from trainables.trial import Trial


class PlannedFeed:
    adaptive = False

    def __init__(
        self, trials: Mapping[TrialEntry, Trial], store: Store, progress: PlanProgress, notify: Callable[[str], None]
    ) -> None:
        self.templates: Sequence[Trial] = list({(entry.arm, entry.fold): own for entry, own in trials.items()}.values())
        self.found_trained: dict[str, TrialState] = {}  # by key: those that no worker of this command trained
        self._trials, self._store, self._progress, self._notify = trials, store, progress, notify
        # Identical arms share a trial.
        self._entries = {f"{entry.key}-{entry.evaluations['test']}": entry for entry in trials}
        self._names = deque(self._entries)
        self._results: dict[str, TrialResult] = {}
        self._had_a_part: set[str] = set()  # the keys of the trials that this command has trained

    @property
    def waiting(self) -> int:
        return len(self._names)

    def next_job(self) -> Job | None:
        return Job.of(name := self._names.popleft(), self._trials[self._entries[name]]) if self._names else None

    def is_due(self, job: Job) -> bool:
        entry = self._entries[job.name]
        (stored,) = read_results(self._store, [entry], curves=False)
        result = self._results[job.name] = stored.reset_if_weights_missing()
        if result.state.outcome == "trained" and entry.key not in self._had_a_part:
            self.found_trained[entry.key] = result.state
        return not result.settled

    def moved(self, job: Job, word: Word) -> bool:
        if state := word.state:
            result = replace(self._results[job.name], status="running", state=state, epoch_count=len(state.epochs))
            self._had_a_part |= set() if state.outcome else {job.record.key}
            self._notify(job.record.key)
            self._progress.update(result)
        return True

    def set_back(self, job: Job, reason: str) -> None:
        self._notify(job.record.key)
        self._progress.remark(self._entries[job.name], reason)

    def ended(self, job: Job) -> None:
        self.is_due(job)
        self._notify(job.record.key)
        self._progress.update(self._results.pop(job.name))
        self._store.index.save_now_and_then()
