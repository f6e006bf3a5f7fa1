"""Each arm's space, checked against the arm's own settings before anything trains."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import islice, product
from typing import Any

from pydantic import TypeAdapter, ValidationError

from orchestrator.planning.arms import Arm, ArmLayers
from orchestrator.planning.layers import COMMAND_LINE
from orchestrator.planning.setting_hints import suggest_setting
from orchestrator.planning.space_entries import Entry
from search_spaces.space import Dimension, Space, Value, Values
from trainables.errors import InputError

MOST_LEVELS_TRIED = 64
FIXED = {
    "model.name": "Give each model an arm of its own.",
    "model._target_": "Give each class an arm of its own.",
    "model.weights": "Give each set of weights an arm of its own.",
    "train.epochs": "Points are compared epoch by epoch. Use `sweep:` for it.",
}


def resolve_spaces(
    arms: Mapping[str, ArmLayers],
    entries: Mapping[str, Mapping[str, Entry]],
    fixed: Mapping[str, Set[str]],
    chosen: Sequence[str],
) -> dict[str, Space]:
    """All by arm. An entry applies to the arms that have its setting, and have not fixed it."""
    spaces = {name: _ArmSpace(arms[name], entries[name], fixed[name]).resolve() for name in arms}
    users: dict[tuple[str, str], list[str]] = defaultdict(list)  # by setting and origin
    for name, own in entries.items():
        for entry in own.values():
            for origin in entry.origins:
                users[entry.name, origin].append(name)
    for (setting, origin), names in users.items():
        entry = Entry(setting, [origin])
        known = {key for name in names for key in arms[name].arm.values if not key.startswith("data.")}
        if setting in FIXED:
            raise entry.error(f"it cannot be searched. {FIXED[setting]}")
        if setting not in known:
            models = " or ".join(sorted({arms[name].arm.model_name for name in names}))
            choices = {key for key in known if key.startswith(setting.partition(".")[0])} - FIXED.keys()
            raise entry.error(f"model={models} has no such setting. {suggest_setting(setting, choices)}")
        if origin == COMMAND_LINE and not any(setting in spaces[name].dimensions for name in chosen):
            raise entry.error("no chosen arm is free to vary it: they lack it, fix it, or switch off what it controls.")
    if not any(space.dimensions for space in spaces.values()):
        raise InputError("Nothing is left to search: every setting in search.space is fixed or switched off.")
    return spaces


@dataclass(frozen=True)
class _ArmSpace:
    layers: ArmLayers
    entries: Mapping[str, Entry]
    fixed: Set[str]

    def resolve(self) -> Space:
        dimensions: dict[str, Dimension] = {}
        for entry in self._in_order():
            dimension = self._dimension(entry)
            when = {name: self._allowed(entry, name) for name in entry.when}
            fixed = {name: allowed for name, allowed in when.items() if name not in dimensions}
            for name in when.keys() - fixed.keys():
                if not dimensions[name].choices and not dimensions[name].whole:
                    raise entry.error(f"its condition names {name}, which is a range of fractions. Give that choices.")
                if not any(map(dimensions[name].holds, when[name])):
                    raise entry.error(f"its condition can never hold: {name} is not searched over that value.")
            if entry.name not in self.fixed and all(self._is(name, own) for name, own in fixed.items()):
                searched = {name: allowed for name, allowed in when.items() if name not in fixed}
                dimensions[entry.name] = dimension.model_copy(update={"when": searched})
        # The arm knows of some conditions that the space need not state.
        arms = [self.layers.arm, *self._variants(dimensions)]
        idle = {name for name in dimensions if all(name in arm.idle_keys() for arm in arms)}
        kept = {name: own for name, own in dimensions.items() if name not in idle and idle.isdisjoint(own.when)}
        return Space(dimensions=kept)

    def _in_order(self) -> list[Entry]:
        own = {name: entry for name, entry in self.entries.items() if name in self.layers.arm.values.keys() - FIXED}
        try:
            # By name, so that the order in which entries are written does not make it another search.
            order = TopologicalSorter({name: sorted(own[name].when.keys() & own.keys()) for name in sorted(own)})
            return [own[name] for name in order.static_order()]
        except CycleError as error:
            cycle = error.args[1]
            raise own[cycle[0]].error(f"its condition is circular: {' needs '.join(reversed(cycle))}.") from None

    def _is(self, name: str, allowed: tuple[Value, ...]) -> bool:
        return self.layers.arm.values[name] in allowed

    def _variants(self, dimensions: Mapping[str, Dimension]) -> list[Arm]:
        """The arm at each setting's ends or choices, and with every combination of its switches."""
        ends = {name: own.choices or (own.low, own.high) for name, own in dimensions.items()}
        alone: list[Values] = [{name: value} for name, own in ends.items() for value in own]
        highs: Values = {name: own.high for name, own in dimensions.items() if not own.choices}
        switches = [name for name, own in dimensions.items() if not own.numeric]
        combinations = islice(product(*(ends[name] for name in switches)), MOST_LEVELS_TRIED)
        together = [highs | dict(zip(switches, own, strict=True)) for own in combinations]
        return [self.layers.at(values) for values in (*alone, *together)]

    def _allowed(self, entry: Entry, name: str) -> tuple[Value, ...]:
        if name not in (known := self.layers.arm.values):
            raise entry.error(f"its condition names {name}, which is not a setting. {suggest_setting(name, known)}")
        given = entry.when[name]
        return tuple(self._typed(entry, own, name) for own in (given if isinstance(given, list) else [given]))

    def _dimension(self, entry: Entry) -> Dimension:
        notes: dict[str, Any] = {
            part: str(entry.fields[part]) for part in ("gauge", "reason") if entry.fields.get(part)
        }
        if "choices" in entry.fields:
            return Dimension(choices=self._choices(entry), **notes)
        if missing := [part for part in ("low", "high") if entry.fields.get(part) is None]:
            raise entry.error(f"it needs {' and '.join(missing)}, or choices.")
        low, high, step = (_number(entry, part) for part in ("low", "high", "step"))
        log = _field(entry, "log", bool) or False
        assert low is not None
        assert high is not None
        if low >= high:
            remedy = f"To fix it, set {entry.name}={low:g}." if low == high else "low should be below high."
            raise entry.error(f"the range from {low:g} to {high:g} is empty. {remedy}")
        if log and low <= 0:
            raise entry.error(f"a log range cannot hold 0, and this one starts at {low:g}. Raise low, or drop log.")
        if step is not None and (log or not 0 < step <= high - low):
            problem = (
                "a log range has no step. Set step or log to null" if log else "the step does not fit in the range"
            )
            raise entry.error(f"{problem}.")
        if step and not math.isclose((high - low) / step, round((high - low) / step)):
            raise entry.error(f"steps of {step:g} from {low:g} miss {high:g}. Move an end, or change the step.")

        ends = [self._typed(entry, entry.fields[part]) for part in ("low", "high")]
        if not all(type(end) in (int, float) for end in ends):
            raise entry.error("it is not a number, so it takes choices, and no range.")
        if step:
            tried = min(round((high - low) / step), MOST_LEVELS_TRIED)
            ends += [self._typed(entry, f"{low + index * step:.12g}") for index in range(1, tried)]
        kind = int if all(type(end) is int for end in ends) else float
        dimension = Dimension(low=kind(low), high=kind(high), log=log, step=step and kind(step), **notes)
        if dimension.whole:
            self._typed(entry, dimension.level(1))  # the next whole number need not be allowed
        beyond = {
            "low": dimension.low - (dimension.step or dimension.whole or (low if log else high - low) / 100),
            "high": dimension.high + (dimension.step or dimension.whole or (high - low) / 100),
        }
        limits = tuple(end for end, value in beyond.items() if not self._takes(entry, value))
        return dimension.model_copy(update={"limits": limits})

    def _takes(self, entry: Entry, value: float) -> bool:
        try:
            self._typed(entry, value)
        except InputError:
            return False
        return True

    def _choices(self, entry: Entry) -> tuple[Value, ...]:
        given = entry.fields["choices"]
        given = given if isinstance(given, list) else str(given).split(",") if given else []
        choices = list(dict.fromkeys(self._typed(entry, own) for own in given))
        if len(choices) < 2:
            remedy = f"To fix it, set {entry.name}={given[0]}." if given else "It is empty."
            raise entry.error(f"it needs two different choices or more. {remedy}")
        numbers: Sequence[float] = [own for own in choices if type(own) in (int, float)]  # type: ignore[misc]
        return tuple(sorted(numbers) if len(numbers) == len(choices) else choices)

    def _typed(self, entry: Entry, given: Any, name: str | None = None) -> Value:
        """As the arm reads it, which refuses what it cannot take."""
        name = name or entry.name
        value = self.layers.at({name: given}, f"the search over {entry.name} in {entry.origins[-1]}").values[name]
        if isinstance(value, list | dict):
            raise entry.error(f"{name} takes a list, and a search takes single values. Use `arms:` for it.")
        return value


def _number(entry: Entry, part: str) -> float | None:
    if (number := _field(entry, part, float)) is not None and not math.isfinite(number):
        raise entry.error(f"{part}={entry.fields[part]} is not a finite number.")
    return number


def _field(entry: Entry, part: str, kind: Any) -> Any:
    try:
        return TypeAdapter(kind | None).validate_python(entry.fields.get(part))
    except ValidationError:
        expected = "true or false" if kind is bool else "a number"
        raise entry.error(f"{part}={entry.fields[part]} is not {expected}.") from None
