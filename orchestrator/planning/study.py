"""A study file and the overrides, resolved into checked settings.

Order of strength: command line, arm, the study's shared settings, environment, site file, the dataset's protocol.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from orchestrator.planning.arms import Arm, ArmLayers, resolve_arm
from orchestrator.planning.designs import Design
from orchestrator.planning.knobs import check_exists, check_spelling, check_used
from orchestrator.planning.layers import Layer, command_line_layer, suggestion
from orchestrator.planning.run_settings import RunSettings, read_run_settings
from orchestrator.planning.search_layers import SEARCH_KEYS, StudySearch, resolve_search
from orchestrator.planning.study_file import load_study_file
from orchestrator.planning.typed import UnsetError, strongest
from trainables.errors import InputError


@dataclass(frozen=True)
class Study:
    name: str
    description: str
    arms: dict[str, Arm]  # all of them, since a subset does not make it another study
    written_names: dict[str, str]  # without the dataset's label, which an arm has if it ranges over several
    chosen: tuple[str, ...]
    run: RunSettings
    design: Design
    search: StudySearch | None


def resolve_study(name_or_path: str, overrides: Sequence[str], machine: Sequence[Layer] = ()) -> Study:
    file, command_line = load_study_file(name_or_path), command_line_layer(overrides)
    for layer in (command_line, file.shared, *machine):
        check_spelling(layer, RunSettings.names() | SEARCH_KEYS, with_spaces=layer not in machine)
    own_layers = {layer.origin: layer for own in file.arms.values() for layer in own}  # a design's arms share them
    for layer in own_layers.values():
        check_spelling(layer, ())
    run = read_run_settings([*machine, file.shared, command_line])
    if run.reference:  # an arm's own name may contain a comma
        parts = [part for name in run.reference for part in ([name] if name in file.arms else name.split(","))]
        run = run.model_copy(update={"reference": tuple(part if part in file.arms else part.strip() for part in parts)})
    for key, names in (("arms", run.arms), ("reference", run.reference)):
        for name in set(names or ()) - file.arms.keys():
            raise InputError(f"{key}: {file.name} has no arm '{name}'. {suggestion(name, file.arms)}")
    chosen = [name for name in file.arms if run.arms is None or name in run.arms]

    layers = {name: (*machine, file.shared, *own, command_line) for name, own in file.arms.items()}
    arms = {name: resolve_arm(own) for name, own in layers.items()}
    # An argument that has no default may be left to the command line.
    as_written = {name: _or_else(arms[name], [*machine, file.shared, *own]) for name, own in file.arms.items()}
    check_used(command_line, [arm for name in chosen for arm in arms[name]])
    # The file is not at fault for a setting that only an override leaves idle.
    check_used(file.shared, [arm for name in arms for arm in (*arms[name], *as_written[name])])
    for layer in own_layers.values():
        users = [name for name, own in file.arms.items() if layer in own]
        check_used(layer, [arm for name in users for arm in (*arms[name], *as_written[name])])
    for layer in machine:
        check_exists(layer)
    if run.looks and any(arm.folds for own in arms.values() for arm in own):
        raise InputError("looks counts seeds, but with several folds the folds are the replicates. Set seeds instead.")

    for first, second in combinations(chosen, 2):
        if _overlap(arms[first], arms[second]) and not _overlap(as_written[first], as_written[second]):
            culprits = [
                key for key in command_line.values if _value(file.arms[first], key) != _value(file.arms[second], key)
            ] or [key for key in command_line.values if key.startswith(("model.", "train."))]
            raise InputError(
                f"Overriding {', '.join(key.removesuffix('.name') for key in culprits)} makes the arms '{first}' and "
                f"'{second}' the same. Remove the override, or leave one of them out with arms=[...]."
            )

    # Dataset by dataset, so that tables group them.
    placed = sorted(((index, name) for name in arms for index in range(len(arms[name]))), key=lambda pair: pair[0])
    named = {
        f"{arms[name][index].data_label}/{name}" if len(arms[name]) > 1 else name: (name, arms[name][index])
        for index, name in placed
    }
    searchable = {full_name: ArmLayers(arm, layers[name]) for full_name, (name, arm) in named.items()}
    chosen_names = tuple(full_name for full_name, (name, _) in named.items() if name in chosen)
    has_rivals = len({name for name, _ in named.values()}) > 1
    return Study(
        file.name,
        file.description,
        arms={full_name: arm for full_name, (_, arm) in named.items()},
        written_names={full_name: name for full_name, (name, _) in named.items()},
        chosen=chosen_names,
        run=run,
        design=file.design,
        search=resolve_search(searchable, chosen_names, file.shared, command_line, machine, run, has_rivals=has_rivals),
    )


def _or_else(overridden: list[Arm], layers: Sequence[Layer]) -> list[Arm]:
    try:
        return resolve_arm(layers)
    except UnsetError:
        return overridden


def _value(layers: Sequence[Layer], key: str) -> object:
    return layer.values[key] if (layer := strongest(layers, key)) else None


def _overlap(first: Sequence[Arm], second: Sequence[Arm]) -> bool:
    return any(one.essence == other.essence for one in first for other in second)
