"""A search's points as Optuna's trials."""

from collections.abc import Sequence
from datetime import datetime

import optuna
from optuna.storages import BaseStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from orchestrator.search.point import Fate, Point
from orchestrator.search.settings import SearchSettings
from search_spaces.distributions import distribution
from search_spaces.space import Space

STATES: dict[Fate, TrialState] = {
    "open": TrialState.RUNNING,
    "finished": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "over_limit": TrialState.PRUNED,
    "failed": TrialState.FAIL,
    "diverged": TrialState.FAIL,
}

optuna.logging.set_verbosity(optuna.logging.ERROR)


def empty_study(settings: SearchSettings, storage: BaseStorage | None = None, name: str | None = None) -> optuna.Study:
    directions = [StudyDirection.MAXIMIZE, StudyDirection.MINIMIZE][: len(settings.objectives)]
    return optuna.create_study(storage=storage, study_name=name, directions=directions)


def as_trials(points: Sequence[Point], space: Space, settings: SearchSettings, *, curves: bool) -> list[FrozenTrial]:
    """Without `curves`, only the latest score of each, which is all that a sampler reads."""
    distributions = {name: distribution(dimension) for name, dimension in space.dimensions.items()}

    def as_trial(point: Point) -> FrozenTrial:
        params = {name: value for name, value in point.values.items() if space.dimensions[name].holds(value)}
        latest = {len(point.curve): max(point.curve)} if point.curve and not settings.cost else {}
        trial = optuna.trial.create_trial(
            state=STATES[point.fate],
            values=_objectives(point, settings),
            params=params,
            distributions={name: distributions[name] for name in params},
            intermediate_values=dict(enumerate(point.curve, start=1)) if curves else latest,
            user_attrs={"trial_key": point.key, "fate": point.fate},
            constraints=_excesses(point, settings),
        )
        trial.datetime_start = datetime.fromtimestamp(point.asked)
        trial.datetime_complete = None if point.fate == "open" else datetime.fromtimestamp(point.ended or point.asked)
        return trial

    return list(map(as_trial, points))


def _objectives(point: Point, settings: SearchSettings) -> list[float] | None:
    if point.score is None:
        return None
    return [point.score, point.costs[settings.cost]] if settings.cost else [point.score]


def _excesses(point: Point, settings: SearchSettings) -> dict[str, float]:
    """Optuna's constraints, which are met at 0 or below."""
    excesses = {cost: point.costs[cost] / limit - 1 for cost, limit in settings.limits.items() if cost in point.costs}
    if settings.min_score is not None and point.reached is not None:
        excesses[settings.accuracy] = 1 - point.reached / settings.min_score
    return excesses
