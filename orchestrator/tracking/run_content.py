"""What a trial's MLflow run holds."""

import re

from mlflow.entities import Metric

from orchestrator.store.results import TrialResult
from orchestrator.tracking.annotations import KEY_TAG
from orchestrator.tracking.subjects import Subject

# A pending trial has a run only if it had begun, so it was interrupted.
RUN_STATUS = {
    "running": "RUNNING",
    "finished": "FINISHED",
    "failed": "FAILED",
    "diverged": "FAILED",
    "pending": "KILLED",
    "pruned": "KILLED",
}
MAX_TEXT = 5000


def trial_status(subject: Subject, result: TrialResult) -> str:
    return "pruned" if subject.point and subject.point.fate == "pruned" else result.status


def run_name(subject: Subject) -> str:
    entry = subject.entry
    if subject.point:
        return f"{entry.arm}-point{subject.point.number}"[-250:]
    return f"{entry.arm}{'' if entry.fold is None else f'-fold{entry.fold}'}-seed{entry.seed}"[-250:]


def run_params(subject: Subject) -> dict[str, str]:
    entry = subject.entry
    settings = {"arm": entry.arm, "seed": entry.seed, **subject.arm.settings}
    settings |= {} if entry.fold is None else {"data.fold": entry.fold}
    if point := subject.point:
        settings = {name: value for name, value in settings.items() if name not in point.dropped}
        settings |= point.implied | point.values | {"point": point.number}
    return {name: str(value)[:MAX_TEXT] for name, value in settings.items()}


def run_tags(study_name: str, subject: Subject, result: TrialResult) -> dict[str, str]:
    tags = {
        KEY_TAG: result.entry.key,
        "study": study_name,
        "arm": result.entry.arm,
        "seed": result.entry.seed,
        "stage": "search" if subject.point else "comparison",
        "trial_status": trial_status(subject, result),
        "synthetic": str(subject.arm.data.synthetic).lower(),
        "superseded": str(subject.superseded).lower(),
        "evaluation_key": result.entry.evaluations["test"] if result.test else None,
        "weights": result.weights,
        "weights_digest": result.state.weights_digest,
        "device": result.state.device,
        "reused_across": ", ".join(result.entry.reused_across),
        "error": result.state.error,
    }
    return {name: "" if value is None else str(value)[:MAX_TEXT] for name, value in tags.items()}


def epoch_metrics(result: TrialResult, after_epoch: int) -> list[Metric]:
    """`epoch` comes last in each epoch's metrics, so it tells how far an interrupted mirror got."""
    metrics = []
    for epoch in result.state.epochs[after_epoch:]:
        values = {f"train/{name}_loss": loss for name, loss in epoch.losses.items()}
        values |= {f"train/{name}": mean for name, mean in epoch.gauges.items()}
        values |= {f"val/{name}": score for name, score in epoch.validation.items()}
        values |= {"train/lr": epoch.lr, "epoch": epoch.number}
        metrics += [
            Metric(_name(name), value, milliseconds(epoch.ended), epoch.number) for name, value in values.items()
        ]
    return metrics


def final_metrics(result: TrialResult, timestamp: float, latency_ms: float | None) -> list[Metric]:
    if (evaluated := result.test or result.val) is None:
        return []
    values: dict[str, float | None] = {"best_epoch": result.state.best_epoch, **evaluated.complexity.model_dump()}
    values["latency_ms"] = latency_ms
    for name, tested in result.robustness.items():
        values |= {f"robustness/{name}_{metric}": tested.scores.overall[metric] for metric in ("map", "map50")}
    for prefix, evaluation in (("test", result.test), ("best_val", result.val)):
        values |= {f"{prefix}/{name}": score for name, score in evaluation.scores.overall.items()} if evaluation else {}
    for number, (name, scores) in enumerate(result.test.scores.by_class.items() if result.test else ()):
        allowed = _name(name.replace("/", "_"))[:200]
        unique = name if allowed == name else f"{allowed}_class{number}"  # two names may differ only in what was lost
        values |= {f"test_by_class/{unique}_{metric}": scores[metric] for metric in ("map", "map50")}
    return _at_step_zero(values, timestamp)


def point_metrics(subject: Subject, timestamp: float) -> list[Metric]:
    """MLflow keeps parameters as text, in which 10 sorts before 2. So searched numbers are metrics as well."""
    if (point := subject.point) is None:
        return []
    values: dict[str, float | None] = {"search/point": point.number, "latency_ms": point.costs.get("latency")}
    values |= {searched_column(name): float(own) for name, own in point.values.items() if isinstance(own, int | float)}
    return _at_step_zero(values, timestamp)


def searched_column(setting: str) -> str:
    return _name(f"search/{setting}")


def _at_step_zero(values: dict[str, float | None], timestamp: float) -> list[Metric]:
    return [
        Metric(_name(name), value, milliseconds(timestamp), 0) for name, value in values.items() if value is not None
    ]


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _name(text: str) -> str:
    """One character that MLflow dislikes would reject the whole batch."""
    return re.sub(r"[^\w/ -]", "_", text)[:250]
