"""Which trial a user means: by its key, or by study and arm. Only validation scores choose."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from orchestrator.analysis.metrics import LABELS, is_miss_rate
from orchestrator.planning.layers import suggestion
from orchestrator.search.point import Point
from orchestrator.store.entries import ArmEntry, TrialEntry
from orchestrator.store.finding import studies_named
from orchestrator.store.results import TrialResult
from orchestrator.store.store import Store
from orchestrator.store.study_log import StudyLog
from orchestrator.store.study_results import StudyResults, score_of
from trainables.errors import InputError
from trainables.record import TRIALS, TrialRecord

KEY_BEGINNING = re.compile(r"[0-9a-f]{6,16}(-[0-9a-f]{0,8})?")


@dataclass(frozen=True)
class Choice:
    """A trial, with what only a study's log knows of it."""

    record: TrialRecord
    study: str
    arm: str
    entry: ArmEntry
    evaluations: dict[str, str]  # their keys, by split
    fold: int | None
    reason: str


def choose_trial(store: Store, trial: str, arm: str | None = None, seed: int | None = None) -> Choice:
    """`trial` is a study's name, id or file, or else a trial's key or its beginning."""
    logs = store.study_logs()
    if named := studies_named(logs, trial):
        return _from_study(store, StudyResults.read(store, named[-1], curves=False), arm, seed)
    keys = (store.root / TRIALS).folders(trial) if KEY_BEGINNING.fullmatch(trial) else []
    if len(keys) > 1:
        raise InputError(f"{len(keys)} trials' keys begin with {trial}: {', '.join(keys[:5])}. Give one whole.")
    if not keys:
        studies = {log.study.name for log in logs}
        hint = f"Give a key, or a study. {suggestion(trial, studies)}" if studies else "Run a study, or add store=PATH."
        raise InputError(f"The store {store.root} holds no trial or study '{trial}'. {hint}")
    if arm is not None or seed is not None:
        raise InputError(f"{keys[0]} is one trial, so an arm or a seed has no effect. Give those with a study's name.")
    if (choice := next(_with_key(store, logs, keys[0]), None)) is None:
        raise InputError(
            f"No study in {store.root} lists the trial {keys[0]}, so its class names are unknown. Run its study again, "
            "which reuses the trial."
        )
    return choice


def _with_key(store: Store, logs: Sequence[StudyLog], key: str) -> Iterator[Choice]:
    """The latest study first. Searches come last: they have no test split, and their points take longer to read."""
    for log in reversed(logs):
        for entry in reversed(log.entries):
            if entry.key == key:
                yield _of_trial(store, log, entry, "given by its key")
    for log in reversed(logs):
        for search_key, (arm, search) in log.searches.items():
            for point in store.search(search_key).read_points():
                if point.key == key:
                    yield _of_point(store, log, arm, search.arm, point, "given by its key")


def _from_study(store: Store, results: StudyResults, arm: str | None, seed: int | None) -> Choice:
    study = results.study
    if arm is not None and arm not in (arms := {*study.arms, *study.searches}):
        raise InputError(f"The study {study.name} has no arm '{arm}'. {suggestion(arm, arms)}")
    finished = {name: own for name in results.by_arm if (own := results.finished(name)) and arm in (None, name)}
    if not finished:
        return _search_winner(store, results, arm, seed)

    ranking, reasons = _Ranking([own for trials in finished.values() for own in trials], study.question.metric), []
    if len(finished) > 1:
        if ranking.metric is None or len({study.arms[name].data.label for name in finished}) > 1:
            why = "has no validation scores" if ranking.metric is None else "has several datasets"
            raise InputError(f"{study.name} {why}, so it has no one best arm. Name an arm: {', '.join(finished)}.")
        reasons.append(f"the best of {len(finished)} arms by mean {ranking}")
    if not (folds := set.intersection(*({own.entry.fold for own in trials} for trials in finished.values()))):
        raise InputError(f"The arms of {study.name} have finished no fold in common. Name an arm.")
    arm = max(finished, key=lambda name: fmean(ranking.merit(own) for own in finished[name] if own.entry.fold in folds))

    trials = [own for own in finished[arm] if seed in (None, own.entry.seed)]
    if not trials:
        seeds = ", ".join(map(str, sorted({own.entry.seed for own in finished[arm]})))
        raise InputError(f"{arm} of {study.name} has no finished trial with the seed {seed}. It has: {seeds}.")
    # Folds validate on different pairs, so their scores cannot be ranked together.
    trials = [own for own in trials if own.entry.fold == trials[0].entry.fold]
    if len(trials) == 1:
        reasons.append("its only finished seed" if seed is None else "the seed that was asked for")
    elif ranking.metric is None:
        reasons.append("its first seed, since it has no validation scores")
    else:
        reasons.append(f"the best of {len(trials)} seeds by {ranking}")
    reasons += [] if (fold := trials[0].entry.fold) is None else [f"on fold {fold}"]
    return _of_trial(store, results.log, max(trials, key=ranking.merit).entry, ", and ".join(reasons))


class _Ranking:
    """By the study's metric or, where validation leaves that undefined, by mAP."""

    def __init__(self, trials: Sequence[TrialResult], metric: str) -> None:
        defined = (name for name in (metric, "map") if None not in map(score_of("val", name), trials))
        self.metric = next(defined, None)

    def __str__(self) -> str:
        return f"validation {LABELS[self.metric or 'map']}"

    def merit(self, trial: TrialResult) -> float:
        if self.metric is None:
            return 0
        return (score_of("val", self.metric)(trial) or 0) * (-1 if is_miss_rate(self.metric) else 1)


def _search_winner(store: Store, results: StudyResults, arm: str | None, seed: int | None) -> Choice:
    """The winning point's own trial, for an arm that has no seeds to confirm it."""
    study = results.study
    winners = {name: own.best for name, own in results.searches.items() if own.best and arm in (None, name)}
    if not winners or seed is not None:
        whose = study.name if arm is None else f"{arm} of {study.name}"
        which = "" if seed is None else f" with the seed {seed}"
        raise InputError(f"{whose} has no finished trial{which}. `orchestrator status {study.name}` shows why.")
    if len(winners) > 1:
        raise InputError(f"{study.name} has yet to compare its searches' winners. Name an arm: {', '.join(winners)}.")
    ((name, point),) = winners.items()
    reason = f"point {point.number}, the search's winner on validation"
    return _of_point(store, results.log, name, study.searches[name].arm, point, reason)


def _of_trial(store: Store, log: StudyLog, entry: TrialEntry, reason: str) -> Choice:
    arm = log.arm_entries[entry.arm, entry.key]
    return Choice(store.trial(entry.key), log.study.name, entry.arm, arm, entry.evaluations, entry.fold, reason)


def _of_point(store: Store, log: StudyLog, arm: str, entry: ArmEntry, point: Point, reason: str) -> Choice:
    evaluations = {"val": point.evaluation} if point.evaluation else {}
    return Choice(store.trial(point.key), log.study.name, arm, entry, evaluations, None, reason)
