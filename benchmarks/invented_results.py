"""A store full of invented scores, for trying verdicts and reports at sizes that would take days to train."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from orchestrator.planning.plan import TrialMaker, make_plan
from orchestrator.planning.study import resolve_study
from orchestrator.store.entries import TrialEntry
from orchestrator.store.store import Store
from trainables.attempt import run_trial
from trainables.record import TrialRecord
from trainables.storage.disk import DiskPlace
from trainables.storage.place import Place
from trainables.storage.stored_json import as_json
from trainables.trial import Trial


def invent_results(
    store: Store, study: str, overrides: Sequence[str], score: Callable[[TrialEntry], float | str | None]
) -> None:
    """`score` gives a trial's mAP, `diverged`, or None to leave it untrained.

    The rest of its files come from one real epoch of the first trial with that model and test split.
    """
    resolved = resolve_study(study, overrides)
    plan, real = make_plan(resolved, TrialMaker(store, gpu=False)), {}
    store.create()
    with tempfile.TemporaryDirectory() as scratch:
        for entry, trial in plan.trials.items():
            if (value := score(entry)) is None:
                continue
            kind = trial.spec.model.target, entry.evaluations["test"]
            if kind not in real:
                real[kind] = train_briefly(trial, Path(scratch))
                copy_files(real[kind].store / "truth", store.root / "truth")
            imitate(real[kind], trial, value)


def train_briefly(trial: Trial, store: Path) -> TrialRecord:
    spec = replace(trial.spec, train=trial.spec.train.model_copy(update={"epochs": 1}))
    brief = replace(trial, spec=spec, record=TrialRecord(DiskPlace(store), spec.key))
    brief.record.write_spec(spec)
    list(run_trial(brief, torch.device("cpu")))
    brief.record.weights_file.write(b"")  # hundreds of copies would fill the disk
    return brief.record


def copy_files(source: Place, target: Place, beginning: str = "") -> None:
    for file in source.files(beginning):
        (target / file.name).write((source / file.name).read_existing())


def imitate(real: TrialRecord, trial: Trial, value: float | str) -> None:
    with trial.record.lease.take():
        _write_like(real, trial, value)


def _write_like(real: TrialRecord, trial: Trial, value: float | str) -> None:
    record, state, count = trial.record, real.read_state(), trial.spec.train.epochs
    record.write_spec(trial.spec)
    if isinstance(value, str):
        record.state_file.write(as_json(state.model_copy(update={"outcome": value, "error": "the loss is not finite"})))
        return
    for beginning in ("weights", "evaluations"):
        copy_files(real.folder, record.folder, beginning)
    curve = {number: dict.fromkeys(("map", "map50"), value * number / count) for number in range(1, count + 1)}
    epochs = [state.epochs[0].model_copy(update={"number": number, "validation": own}) for number, own in curve.items()]
    record.state_file.write(as_json(state.model_copy(update={"epochs": epochs, "best_epoch": count})))
    for key in trial.evaluation_keys.values():
        if evaluation := real.read_evaluation(key, state.weights_digest):
            for metrics in (evaluation.scores.overall, *evaluation.scores.by_class.values()):
                metrics.update(map=value, map50=value, miss_rate=100 - value)
            record.evaluation_file(key).write(as_json(evaluation))
