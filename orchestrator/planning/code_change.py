"""What to do when the store holds a trial that differs from a planned one by its code alone."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.report.durations import format_duration
from orchestrator.store.store import Store
from trainables.errors import InputError
from trainables.numerics.fingerprint import LOCAL_PREFIX, NUMERICS_PREFIX
from trainables.record import TrialState
from trainables.spec import TrialSpec
from trainables.user_code import USER_PREFIX

CHEAP_SECONDS = 600


class CodeChange(NamedTuple):
    differing: frozenset[str]  # the entries of the code's fingerprint
    is_users_edit: bool  # whoever edits their own block means to train it again

    @classmethod
    def between(cls, stored: Mapping[str, str], planned: Mapping[str, str]) -> "CodeChange":
        """Entries that were only added are no edit: an upgrade may key a file that the block has always read."""
        differing = differences(stored, planned)
        is_edit = not stored.items() <= planned.items()
        return cls(differing, is_edit and all(name.startswith(USER_PREFIX) for name in differing))


@dataclass(frozen=True)
class Predecessor:
    key: str
    state: TrialState
    change: CodeChange

    @property
    def changed(self) -> tuple[str, ...]:
        return as_files(self.change.differing)


def find_predecessors(specs: Sequence[TrialSpec], store: Store) -> dict[str, Predecessor]:
    """By planned key, for trials not yet begun: the latest stored work on the same recipe, finished if any is."""
    keys_by_recipe = store.keys_by_recipe()
    specs = [spec for spec in specs if set(keys_by_recipe.get(spec.recipe, ())) - {spec.key}]
    glimpses = store.glimpses.read({key: () for spec in specs for key in keys_by_recipe[spec.recipe]}, curves=False)
    begun = {key: glimpse.state for key, glimpse in glimpses.items() if glimpse.has_progress}

    def predecessor(spec: TrialSpec) -> Predecessor | None:
        usable = [key for key in keys_by_recipe[spec.recipe] if key in begun and begun[key].outcome != "diverged"]
        for key in sorted(usable, key=lambda key: (begun[key].outcome == "trained", begun[key].started or 0))[::-1]:
            stored = store.trial(key).read_spec()
            if same_defaults(stored.settings, spec.settings()):
                return Predecessor(key, begun[key], CodeChange.between(stored.code, spec.code))
        return None

    specs = [spec for spec in specs if spec.key not in begun]
    return {spec.key: own for spec, own in zip(specs, store.root.for_each(predecessor, specs), strict=True) if own}


def choose_reuses(predecessors: dict[str, Predecessor], on_code_change: str) -> dict[str, Predecessor]:
    """The predecessors that stand in for planned trials. An unfinished one never does: no trial mixes two codes."""
    if on_code_change == "reuse":
        return {key: found for key, found in predecessors.items() if found.state.outcome == "trained"}
    stale = [StaleWork(stored.change, stored.state.seconds) for stored in predecessors.values()]
    check_retraining(stale, on_code_change)
    return {}


class StaleWork(NamedTuple):
    """A stored trial or search point that would be trained again."""

    change: CodeChange
    seconds: float


def check_retraining(stale: Sequence[StaleWork], on_code_change: str) -> None:
    """Raise InputError if `on_code_change` does not allow training these again."""
    if on_code_change == "auto":
        stale = [work for work in stale if not work.change.is_users_edit]
    seconds = sum(work.seconds for work in stale)
    if stale and (on_code_change == "stop" or (on_code_change == "auto" and seconds >= CHEAP_SECONDS)):
        changes = as_files({name for work in stale for name in work.change.differing})
        raise InputError(
            f"{len(stale)} stored trials differ from the planned ones by code alone: {', '.join(changes)}. "
            f"Training them again would cost about {format_duration(seconds)} of device time. Add "
            "on_code_change=retrain to do so, or on_code_change=reuse to keep the finished ones."
        )


def differences(stored: Mapping[str, str], planned: Mapping[str, str]) -> frozenset[str]:
    return frozenset(name for name, _ in stored.items() ^ planned.items())


def same_defaults(stored: Mapping[str, object], planned: Mapping[str, object]) -> bool:
    """One recipe can still mean two values, if a default changed with the code."""
    return all(planned.get(name, value) == value for name, value in stored.items())


def as_files(differing: Set[str]) -> tuple[str, ...]:
    """Components, source files and libraries."""
    return tuple(sorted(set(map(_as_file, differing))))


def _as_file(name: str) -> str:
    if name.startswith(USER_PREFIX):
        return name.removeprefix(USER_PREFIX)
    if name.startswith(NUMERICS_PREFIX):
        return f"the numerics of {name.removeprefix(NUMERICS_PREFIX)}"
    name = name.removeprefix(LOCAL_PREFIX)
    return f"{name.replace('.', '/')}.py" if "." in name else name
