"""A sweep's `--json`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestrator.report.contrasts import conclusions_json
from orchestrator.report.headline import headline
from orchestrator.report.search_summary import summarise_point, summarise_searches
from orchestrator.store.entries import StudyEntry, TrialEntry
from orchestrator.store.results import TrialResult
from orchestrator.store.store import Store
from orchestrator.store.study_results import StudyResults

Results = Mapping[TrialEntry, TrialResult]


def count_trials(before: Results, after: Results) -> dict[str, int]:
    """Each trial once, however many arms share it. Evaluating stored weights again counts as reuse."""

    def kind(entry: TrialEntry) -> str:
        if after[entry].faulty:
            return "failed"
        if before[entry].state.outcome == "trained":
            return "reused"
        return "trained" if after[entry].status == "finished" else "pending"

    counts = Counter({entry.key: kind(entry) for entry in after}.values())
    return {name: counts[name] for name in ("trained", "reused", "pruned", "failed", "pending")}


def summarise_plan(
    study: StudyEntry, counts: Mapping[str, int], trials: Sequence[object], mlflow_uri: str
) -> dict[str, object]:
    return {
        "study": study.id,
        "synthetic": study.synthetic,
        "report": None,
        "mlflow": {"uri": mlflow_uri, "experiment": study.id},
        "counts": counts,
        "trials": trials,
        "contrasts": [],
        "searches": [],
        "timing": None,
        "data": [data.model_dump() for data in study.datasets],
    }


def summarise_results(results: StudyResults, report: Path) -> dict[str, object]:
    """Of the whole study. They complete a plan's summary."""
    return {
        "study": results.study.id,
        "synthetic": results.study.synthetic,
        "report": str(report),
        "timing": results.timing and results.timing.model_dump(),
        "searches": summarise_searches(results, report),
        **conclusions_json(results.conclusions),
        "answer": headline(results),
    }


def summarise_stored_trials(store: Store, results: StudyResults) -> list[dict[str, object]]:
    points = [(name, own.settings, point) for name, own in results.searches.items() for point in own.points]
    return [*(summarise_point(*point, store) for point in points), *map(summarise_trial, results.trials)]


def summarise_trial(result: TrialResult) -> dict[str, object]:
    return {
        "key": result.entry.key,
        "arm": result.entry.arm,
        "seed": result.entry.seed,
        "fold": result.entry.fold,
        "point": None,
        "status": result.status,
        "metrics": result.test and result.test.scores.as_json(),
        "validation_metrics": result.val and result.val.scores.as_json(),
        "robustness": {name: evaluation.scores.as_json() for name, evaluation in result.robustness.items()},
        **(result.test.complexity.model_dump() if result.test else {}),
        "epochs": result.epoch_count,
        "best_epoch": result.state.best_epoch,
        "weights": result.weights and str(result.weights),
        "weights_missing": result.weights_missing,
        "weights_digest": result.state.weights_digest,
        "reused_across": result.entry.reused_across,
        "error": result.state.error,
    }
