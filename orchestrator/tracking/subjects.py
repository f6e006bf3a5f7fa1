"""The trials of a study that get an MLflow run: its arms' seeds, and its searches' points."""

from dataclasses import dataclass, replace

from orchestrator.search.point import Point
from orchestrator.store.entries import ArmEntry, TrialEntry
from orchestrator.store.results import TrialResult
from orchestrator.store.search_record import SearchRecord
from orchestrator.store.store import Store
from orchestrator.store.study_log import StudyLog


@dataclass(frozen=True)
class Subject:
    entry: TrialEntry
    arm: ArmEntry
    superseded: bool = False
    search: SearchRecord | None = None
    point: Point | None = None

    def now(self) -> "Subject":
        """With its point as the store has it."""
        return replace(self, point=self.search.read_point(self.point.number)) if self.search and self.point else self

    def seen(self, result: TrialResult) -> TrialResult:
        """Of a pruned point, what the search saw of it, even if another study has since trained it to the end."""
        if self.point is None or self.point.fate != "pruned":
            return result
        seen = {"epochs": result.state.epochs[: len(self.point.curve)], "weights_digest": None, "error": None}
        return replace(result, state=result.state.model_copy(update=seen), evaluations={}, weights=None)


def subjects(store: Store, log: StudyLog) -> dict[str, Subject]:
    """By trial key. Of arms that share a trial, the first stands for all."""
    found = [Subject(entry, log.arm_entries[entry.arm, entry.key]) for entry in log.trials]
    found += [Subject(entry, log.arm_entries[entry.arm, entry.key], superseded=True) for entry in log.superseded]
    for key, (name, search) in log.searches.items():
        record, current = store.search(key), log.study.searches[name].key == key
        for point in record.read_points():
            if point.fate != "over_limit":
                entry = TrialEntry(
                    arm=name,
                    seed=search.settings.training_seed,
                    fold=None,
                    key=point.key,
                    code=search.arm.code,
                    evaluations={"val": point.evaluation},
                    reused_across=search.reused_across,
                )
                found.append(Subject(entry, search.arm, not current, record, point))
    by_key: dict[str, Subject] = {}
    for subject in found:
        by_key.setdefault(subject.entry.key, subject)
    return by_key
