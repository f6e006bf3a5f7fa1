"""What a study's layers say of searching."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orchestrator.planning.arms import ArmLayers
from orchestrator.planning.layers import Layer
from orchestrator.planning.run_settings import RunSettings
from orchestrator.planning.space_entries import is_space_key, read_entries
from orchestrator.planning.spaces import resolve_spaces
from orchestrator.planning.typed import read_settings
from orchestrator.search.settings import BUDGETS, MAX_GRID, SearchSettings
from search_spaces.space import Space
from trainables.errors import InputError

SEARCH_KEYS = {f"search.{name}" for name in SearchSettings.names()}


@dataclass(frozen=True)
class StudySearch:
    settings: SearchSettings  # the same for every arm, which is what makes a tuned comparison fair
    arms: dict[str, ArmLayers]
    spaces: dict[str, Space]
    has_rivals: bool  # otherwise its one arm, on each dataset, is judged against its own defaults


def resolve_search(
    arms: Mapping[str, ArmLayers],
    chosen: Sequence[str],
    shared: Layer,
    command_line: Layer,
    machine: Sequence[Layer],
    run: RunSettings,
    *,
    has_rivals: bool,
) -> StudySearch | None:
    """None for a study that names no space."""
    if not any(is_space_key(key) for own in arms.values() for layer in own.layers for key in layer.values):
        for layer in (command_line, shared):
            for key in sorted(SEARCH_KEYS & layer.values.keys()):
                raise InputError(f"{key} in {layer.origin} is used by no arm: nothing is searched. Add search.space.")
        return None

    settings = _read_settings([*machine, shared, command_line])
    if settings.training_seed in run.seeds:
        raise InputError(
            f"seeds holds {settings.training_seed}, on which the search trains. A verdict needs fresh seeds."
        )
    if run.reference and not has_rivals:
        raise InputError("reference is used by no arm: a search of one arm is judged against its own defaults.")
    for own in arms.values():
        if not own.arm.data.has_validation():
            raise InputError("A search ranks its points on validation, so data.val_fraction cannot be 0.")
        if own.arm.folds:
            raise InputError("A search takes one data.fold: one fold's validation pairs are another's test pairs.")
    entries = {name: read_entries(own.layers[:-1], command_line) for name, own in arms.items()}
    # A value that all arms share is where the search starts. An arm's own is what makes it that arm.
    fixed = {
        name: {key for layer in own.layers if layer not in (*machine, shared) for key in layer.values}
        for name, own in arms.items()
    }
    spaces = resolve_spaces(arms, entries, fixed, chosen)
    for name, space in spaces.items() if settings.sampler == "grid" else ():
        if space.count > MAX_GRID:
            widest = max(space.dimensions, key=lambda setting: space.dimensions[setting].count)
            raise entries[name][widest].error(
                f"search.sampler=grid takes up to {MAX_GRID:,} points. Give it choices, as in search.{widest}=[A,B]."
            )
    return StudySearch(settings, dict(arms), spaces, has_rivals)


def _read_settings(layers: Sequence[Layer]) -> SearchSettings:
    """The strongest layer that gives a budget decides. If it gives both kinds, the first to run out ends the search."""
    settings = read_settings(SearchSettings, layers, "search.")
    for layer in reversed(layers):
        if given := {name for name in BUDGETS if f"search.{name}" in layer.values}:
            settings = settings.model_copy(update=dict.fromkeys(BUDGETS - given))
            break
    if settings.trials is None and settings.gpu_hours is None:
        raise InputError("A search needs a budget. Set search.trials or search.gpu_hours.")
    if settings.sampler == "cmaes" and settings.cost:
        raise InputError("search.sampler=cmaes takes one objective. For two, use tpe, gp or nsga2.")
    if (settings.trials or 0) > settings.most_trials:
        raise InputError(
            f"search.sampler={settings.sampler} takes up to {settings.most_trials} trials. For more, use tpe."
        )
    return settings
