"""Designs: ways for a study file to generate its arms, each with the contrasts that it exists for."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import combinations, pairwise, product
from typing import Any

from orchestrator.analysis.question import Contrast
from orchestrator.passwords import without_password
from orchestrator.planning.layers import Layer
from trainables.errors import InputError

MAX_ARMS = 256

MakeLayer = Callable[[str, Any], Layer]  # from what to call it in messages, and its settings


@dataclass(frozen=True)
class Design:
    arms: Mapping[str, tuple[Layer, ...]]  # each arm's layers, the weakest first
    contrasts: tuple[Contrast, ...] = ()
    reference: str | None = None  # unless the study names another
    swept: str | None = None  # the setting
    swept_values: dict[str, str] = field(default_factory=dict)  # by arm


def leave_one_out(given: Any, origin: str, layer: MakeLayer) -> Design:
    """`full` has the shared settings. Each other arm has one switch off, or one named part taken out."""
    if isinstance(given, list) and all(isinstance(key, str) for key in given):
        _check_distinct(given, origin)
        given = {short: {key: "false"} for key, short in short_names(given).items()}
    parts = _mapping(given, origin, "switches such as [model.rsp, model.wr], or parts such as `wr: {model.wr: false}`")
    arms = {f"no_{name}": (layer(f"arm 'no_{name}'", values),) for name, values in parts.items()}
    return Design({"full": (), **arms}, reference="full")


def cumulative(given: Any, origin: str, layer: MakeLayer) -> Design:
    """Each arm keeps the settings of those before it, and is compared with the last of them."""
    steps = _mapping(given, origin, "steps in order, such as `baseline: {model: concat}`")
    layers = tuple(layer(f"arm '{name}'", values) for name, values in steps.items())
    arms = {name: layers[:count] for count, name in enumerate(steps, start=1)}
    return Design(arms, tuple(Contrast.between(arm, before) for before, arm in pairwise(arms)))


def sweep(given: Any, origin: str, layer: MakeLayer) -> Design:
    factors = _factors(given, origin, layer)
    if len(factors) > 1:
        raise InputError(f"{origin} names {len(factors)} settings. A sweep has one; for several, use `factorial:`.")
    ((setting, levels),) = factors.items()
    arms = {name: (own,) for name, own in levels.items()}
    return Design(arms, swept=setting, swept_values={name: name.partition("=")[2] for name in levels})


def factorial(given: Any, origin: str, layer: MakeLayer) -> Design:
    """Every combination. Effects are against each factor's first level, averaged over the other factors."""
    factors = list(_factors(given, origin, layer).values())
    cells = {"+".join(levels): levels for levels in product(*factors)}
    arms = {name: tuple(map(dict.__getitem__, factors, levels)) for name, levels in cells.items()}

    def weights(*steps: tuple[str, str]) -> dict[str, float]:
        """Each step is a level, and the first level of its factor."""
        signs = {
            name: math.prod((level in levels) - (first in levels) for level, first in steps)
            for name, levels in cells.items()
        }
        repeats = sum(map(abs, signs.values())) / 2 ** len(steps)
        return {name: sign / repeats for name, sign in signs.items() if sign}

    steps = [(level, first) for first, *others in factors for level in others]
    effects = [Contrast(*step, weights(step), "effect") for step in steps]
    interactions = [
        Contrast(f"{one[0]} × {other[0]}", "the sum of their effects", weights(one, other), "interaction")
        for one, other in combinations(steps, 2)
        if one[1] != other[1]
    ]
    return Design(arms, (*effects, *interactions))


DESIGNS = {design.__name__: design for design in (leave_one_out, cumulative, sweep, factorial)}


def _factors(given: Any, origin: str, layer: MakeLayer) -> dict[str, dict[str, Layer]]:
    """By setting: a layer for each of its levels, under a name such as `window=4`."""
    expected = "settings with two values or more each, such as `model.window: [4, 8]`"
    values = Layer.of(origin, _mapping(given, origin, expected)).values
    for levels in values.values() or [given]:
        if not isinstance(levels, list) or len(levels) < 2 or any(isinstance(own, dict | list) for own in levels):
            raise InputError(f"Expected {expected} in {origin}, but found {levels!r}.")
        _check_distinct(levels, origin)
    if (count := math.prod(map(len, values.values()))) > MAX_ARMS:
        raise InputError(f"{origin} makes {count} arms, and the limit is {MAX_ARMS}. Use fewer settings or values.")
    return {
        key.removesuffix(".name"): {name: layer(name, {key: value}) for name, value in _name_levels(short, values[key])}
        for key, short in short_names(list(values)).items()
    }


def _name_levels(setting: str, values: list[Any]) -> list[tuple[str, Any]]:
    """Pair each value with its name. URLs are redacted, and numbered if that makes two names equal."""
    names = [f"{setting}={without_password(str(value))}" for value in values]
    return [
        (name if names.count(name) == 1 else f"{name}~{number}", value)
        for number, (name, value) in enumerate(zip(names, values, strict=True), start=1)
    ]


def short_names(keys: list[str]) -> dict[str, str]:
    """Without their section, unless that is all that tells two apart."""
    short = {key: key.removesuffix(".name").split(".", 1)[-1] for key in keys}
    return {key: name if list(short.values()).count(name) == 1 else key for key, name in short.items()}


def _mapping(given: Any, origin: str, expected: str) -> dict[str, Any]:
    if not isinstance(given, dict) or not given:
        raise InputError(f"Expected {expected} in {origin}, but found {given!r}.")
    return {str(name): value for name, value in given.items()}


def _check_distinct(values: list[Any], origin: str) -> None:
    if len(set(values)) < len(values):
        raise InputError(f"{origin} lists {max(values, key=values.count)} twice. Keep one.")
