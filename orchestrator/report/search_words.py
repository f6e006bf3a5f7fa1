"""A search's points and budget, in words."""

import shlex

from orchestrator.analysis.metrics import metric_label
from orchestrator.search.point import Point
from orchestrator.search.settings import COSTS, SearchSettings
from search_spaces.space import Dimension, Value, Values


def setting_text(value: object) -> str:
    """As users write it."""
    return str(value).lower() if isinstance(value, bool) else "null" if value is None else str(value)


def values_text(values: Values) -> str:
    """As overrides, ready for a shell."""
    return shlex.join(f"{name}={setting_text(value)}" for name, value in values.items())


def point_label(search: str, point: Point) -> str:
    return f"{search} point {point.number}"


def accuracy_label(settings: SearchSettings) -> str:
    return f"val {metric_label(settings.accuracy)}"


def budget_text(settings: SearchSettings) -> str:
    budgets = (settings.trials, "trials"), (settings.gpu_hours, "GPU-hours")
    return " or ".join(f"{amount:g} {unit}" for amount, unit in budgets if amount)


def range_text(dimension: Dimension) -> str:
    if dimension.choices:
        text = _listed(dimension.choices)
    else:
        scale = ", log" if dimension.log else f", by {dimension.step:g}" if dimension.step else ""
        text = f"{dimension.low:g} to {dimension.high:g}{scale}"
    conditions = " and ".join(f"{name} is {_listed(allowed, ' or ')}" for name, allowed in dimension.when.items())
    return f"{text}; if {conditions}" if conditions else text


def describe_fate(point: Point, settings: SearchSettings) -> str:
    match point.fate:
        case "finished":
            return f"finished, {accuracy_label(settings)} {point.score:.2f}"
        case "pruned":
            return f"pruned after epoch {len(point.curve)}, at {accuracy_label(settings)} {point.reached:.2f}"
        case "over_limit":
            return "over the limit, at " + ", ".join(
                f"{COSTS[cost]} {point.costs[cost]:.4g}" for cost in settings.limits
            )
    return f"{point.fate}: {point.error}" if point.error else point.fate


def _listed(values: tuple[Value, ...], joint: str = ", ") -> str:
    return joint.join(map(setting_text, values))
