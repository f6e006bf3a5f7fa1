"""Asking Optuna for the next point.

Its study is rebuilt from the points for every question, and its sampler is seeded by their number. So the answer
depends on the points alone, and not on how often the search was restarted.
"""

import random
import warnings
from collections.abc import Iterator, Sequence

import optuna
from optuna import samplers
from optuna.trial import FrozenTrial, TrialState

from orchestrator.search.optuna_study import as_trials, empty_study
from orchestrator.search.point import Point
from orchestrator.search.settings import MAX_GRID, WITH_MEMORY, SearchSettings
from search_spaces.distributions import suggest, suggest_one
from search_spaces.space import Space, Values
from trainables.digests import derive_seed

STARTUP_TRIALS = 5
POPULATION = 10  # Optuna's 50 would spend a detector's whole budget on the first generation
OWN_ATTEMPTS = 4  # a sampler that repeats itself this often gives way to chance
RANDOM_ATTEMPTS = 100


def candidates(points: Sequence[Point], space: Space, settings: SearchSettings) -> Iterator[Values]:
    """For the next point, in order of preference. The caller takes the first that is new."""
    if settings.sampler != "grid":
        with warnings.catch_warnings(action="ignore"):  # of experimental features, and of limits that only we enforce
            study = _rebuilt(points, space, settings)
        for attempt in range(OWN_ATTEMPTS + RANDOM_ATTEMPTS):
            seed = _seed(settings, len(points), attempt)
            with warnings.catch_warnings(action="ignore"):
                study.sampler = _sampler(settings, seed) if attempt < OWN_ATTEMPTS else samplers.RandomSampler(seed)
                values = suggest(trial := study.ask(), space)
            yield values
            study.tell(trial, state=TrialState.FAIL)
    if space.count <= MAX_GRID:
        taken = {tuple(point.values.items()) for point in points}
        grid = list(space.grid())
        random.Random(settings.seed).shuffle(grid)  # a budget that ends early has still seen all corners
        yield from (values for values in grid if tuple(values.items()) not in taken)


def _rebuilt(points: Sequence[Point], space: Space, settings: SearchSettings) -> optuna.Study:
    study = empty_study(settings)
    inside = [point for point in points if space.holds(point.values)]  # the defaults may lie outside
    for point, trial in zip(inside, as_trials(inside, space, settings, curves=False), strict=True):
        if point.is_unstable:
            # Samplers overlook failed trials, and would return to the same place. Without a score, it ranks last.
            trial.state, trial.intermediate_values = TrialState.PRUNED, {}
        if settings.sampler in WITH_MEMORY:
            study.sampler = _sampler(settings, _seed(settings, point.number, 0))
            _ask_and_tell(study, trial, space)
        else:
            study.add_trial(trial)
    return study


def _ask_and_tell(study: optuna.Study, known: FrozenTrial, space: Space) -> None:
    study.enqueue_trial(known.params)
    trial = study.ask()
    _ = trial.relative_params  # makes the sampler take its turn
    for name in known.params:
        suggest_one(trial, name, space.dimensions[name])
    for step, value in known.intermediate_values.items():
        trial.report(value, step)
    for name, excess in known.constraints.items():
        trial.set_constraint(name, excess)
    if known.state.is_finished():
        study.tell(trial, known.values, known.state)


def _seed(settings: SearchSettings, number: int, attempt: int) -> int:
    return derive_seed(settings.seed, "sampler", number, attempt) % 2**32


def _sampler(settings: SearchSettings, seed: int) -> samplers.BaseSampler:
    match settings.sampler:
        case "tpe":
            return samplers.TPESampler(n_startup_trials=STARTUP_TRIALS, multivariate=True, group=True, seed=seed)
        case "gp":
            return samplers.GPSampler(n_startup_trials=STARTUP_TRIALS, seed=seed)
        case "qmc":  # one sequence for the whole search
            return samplers.QMCSampler(
                scramble=True, seed=settings.seed, independent_sampler=samplers.RandomSampler(seed)
            )
        case "cmaes":
            return samplers.CmaEsSampler(consider_pruned_trials=True, seed=seed)
        case "nsga2":
            return samplers.NSGAIISampler(population_size=POPULATION, seed=seed)
        case "nsga3":
            return samplers.NSGAIIISampler(population_size=POPULATION, seed=seed)
    return samplers.RandomSampler(seed)
