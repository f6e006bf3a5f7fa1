"""Searches in a sweep's `--json`."""

from collections.abc import Iterable
from pathlib import Path

from orchestrator.report.search_files import JOURNAL, winner_files
from orchestrator.search.influence import edges
from orchestrator.search.point import Point
from orchestrator.search.settings import SearchSettings
from orchestrator.store.store import Store
from orchestrator.store.study_results import StudyResults

STATUS = {"open": "pending", "over_limit": "pruned"}


def get_counted_status(point: Point, points: Iterable[Point]) -> str:
    """Count an unstable `point` as pruned, since a search expects some, unless none of its `points` can finish."""
    if not point.is_unstable:
        return STATUS.get(point.fate, point.fate)
    return "pruned" if any(other.fate in ("finished", "open") for other in points) else "failed"


def summarise_point(arm: str, settings: SearchSettings, point: Point, store: Store) -> dict[str, object]:
    """As a trial, which has no test scores."""
    return {
        "key": point.key,
        "arm": arm,
        "seed": settings.training_seed,
        "fold": None,
        "point": point.number,
        "values": point.values,
        "status": STATUS.get(point.fate, point.fate),
        "metrics": None,
        "validation_metrics": point.validation or None,
        "costs": point.costs,
        "epochs": len(point.curve),
        "weights": point.weights_digest and str(store.trial(point.key).weights_file),
        "weights_digest": point.weights_digest,
        "error": point.error,
    }


def summarise_searches(results: StudyResults, report: Path) -> list[dict[str, object]]:
    summaries: list[dict[str, object]] = []
    for name, standing in results.searches.items():
        search, best, file = results.study.searches[name], standing.best, winner_files(results).get(name)
        summaries.append(
            {
                "arm": name,
                "key": search.key,
                "trials": standing.trials,
                "hours": standing.hours,
                "best": best and {"point": best.number, "values": best.values, "score": best.score},
                "best_file": file and str(report.with_name(file)),
                "front": [point.number for point in standing.front],
                "edges": edges(best, search.space) if best else {},
                "idle": {setting: idle.kind for setting, idle in results.influences[name].idle.items()},
                "optuna": str(report.with_name(JOURNAL)),
            }
        )
    return summaries
