"""Where a study's trial stands, read from the store."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from orchestrator.store.entries import TrialEntry
from orchestrator.store.glimpse import Glimpse, read_glimpse
from orchestrator.store.store import Store
from trainables.evaluation.evaluate import Evaluation
from trainables.evaluation.robustness_tests import TESTS
from trainables.record import TrialState
from trainables.storage.place import Place

Status = Literal["pending", "running", "finished", "failed", "diverged"]
MAX_LABELS_SHOWN = 3


@dataclass(frozen=True)
class TrialResult:
    entry: TrialEntry
    status: Status
    state: TrialState
    epoch_count: int
    evaluations: dict[str, Evaluation]  # those that are done, by split or robustness test
    weights: Place | None
    weights_missing: bool = False  # its scores still count, and a sweep trains it again

    @property
    def test(self) -> Evaluation | None:
        return self.evaluations.get("test")

    @property
    def val(self) -> Evaluation | None:
        return self.evaluations.get("val")

    @property
    def robustness(self) -> dict[str, Evaluation]:
        return {name: self.evaluations[name] for name in TESTS if name in self.evaluations}

    @property
    def has_outcome(self) -> bool:
        return self.status in ("finished", "diverged")

    @property
    def complete(self) -> bool:
        """Finished, with its weights and every robustness test that was asked for."""
        has_all_evaluations = len(self.evaluations) == len(self.entry.evaluations)
        return self.status == "finished" and has_all_evaluations and not self.weights_missing

    @property
    def settled(self) -> bool:
        """Nothing is left to run. A failed trial is tried again; a diverged one would only diverge again."""
        return self.complete or self.status == "diverged"

    @property
    def faulty(self) -> bool:
        """It failed or diverged, or one of its robustness tests failed."""
        return self.status != "running" and not self.complete and self.state.error is not None

    def about_to_retry(self) -> "TrialResult":
        """Without the failure of an earlier attempt."""
        if not self.faulty or self.status == "diverged":
            return self
        status = "pending" if self.status == "failed" else self.status
        return replace(self, status=status, state=self.state.model_copy(update={"error": None}))

    def reset_if_weights_missing(self) -> "TrialResult":
        """Return the trial as a sweep treats it: without weights, it starts again at epoch 0."""
        if not self.weights_missing:
            return self
        status: Status = "failed" if self.faulty else "running" if self.status == "running" else "pending"
        state = TrialState(error=self.state.error, traceback=self.state.traceback)
        return replace(self, status=status, state=state, epoch_count=0, evaluations={})

    @property
    def stamp(self) -> str:
        """Changes whenever anything in it does, and is far shorter."""
        state = self.state
        weights = None if self.weights_missing else state.weights_digest
        return repr((self.entry, self.status, state.updated, state.error, weights, list(self.evaluations)))


def describe_missing_weights(labels: Sequence[str]) -> str:
    """Return the end of a sentence that names the trials with these labels."""
    more = f" and {len(labels) - MAX_LABELS_SHOWN} more" if len(labels) > MAX_LABELS_SHOWN else ""
    return (
        f"the weights are missing for {', '.join(labels[:MAX_LABELS_SHOWN])}{more}. "
        "The stored scores still count, and the next sweep trains each of these trials again."
    )


def read_result(store: Store, entry: TrialEntry) -> TrialResult:
    return result_of(store, entry, read_glimpse(store.trial(entry.key), entry.evaluations.values()))


def read_results(store: Store, entries: Iterable[TrialEntry], *, curves: bool) -> list[TrialResult]:
    """Without `curves`, the results may lack their epochs and their scores' curves, and many come far sooner."""
    entries = list(entries)
    glimpses = store.glimpses.read(_wanted(entries), curves=curves)
    return [result_of(store, entry, glimpses[entry.key]) for entry in entries]


def result_of(store: Store, entry: TrialEntry, glimpse: Glimpse) -> TrialResult:
    state = glimpse.state
    evaluations = {name: found for name, key in entry.evaluations.items() if (found := glimpse.evaluations.get(key))}
    missing = entry.evaluations.keys() - evaluations.keys() - TESTS.keys()  # a test has no bearing on the clean scores
    status: Status
    if state.outcome == "diverged":
        status = "diverged"
    elif missing and glimpse.running:
        status = "running"
    elif missing and state.error:
        status = "failed"
    else:
        status = "pending" if missing else "finished"
    has_weights = state.outcome == "trained" and not glimpse.weights_missing
    weights = store.trial(entry.key).weights_file if has_weights else None
    return TrialResult(entry, status, state, glimpse.epoch_count, evaluations, weights, glimpse.weights_missing)


def _wanted(entries: Sequence[TrialEntry]) -> dict[str, set[str]]:
    wanted: dict[str, set[str]] = {}
    for entry in entries:
        wanted.setdefault(entry.key, set()).update(entry.evaluations.values())
    return wanted
