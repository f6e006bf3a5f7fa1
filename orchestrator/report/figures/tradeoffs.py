"""The primary metric against something else: what an arm costs, or the value of a swept setting."""

from collections.abc import Iterator, Mapping
from typing import Any

from matplotlib.axes import Axes

from orchestrator.analysis.estimates import Estimate
from orchestrator.analysis.metrics import metric_label
from orchestrator.report.figures.groups import Group
from orchestrator.report.figures.style import BLUE, GREY, Plot, column_axes, use_log_x, widen_if_flat, wrapped

WIDE_RANGE = 50  # values that span this ratio get a logarithmic axis


def cost_plots(group: Group) -> Iterator[Plot]:
    results = group.results
    gflops = {arm: size.gflops for arm in group.marks if (size := results.complexity(arm))}
    milliseconds = results.timing.milliseconds if results.timing else {}
    for name, label, costs in (("gflops", "GFLOPs", gflops), ("latency", "latency (ms)", milliseconds)):
        scored = {arm: found for arm in group.marks if arm in costs and (found := results.conclusions.arms[arm])}
        if not scored:
            continue
        marks = {arm: group.marks[arm] | {"linestyle": "none", "markersize": 5} for arm in scored}
        axes = column_axes(label, _metric(group), marks)
        for arm, found in scored.items():
            _draw_estimate(axes, costs[arm], found, marks[arm])
        widen_if_flat(axes)
        _scale(axes, [costs[arm] for arm in scored])
        yield group.plot(axes, f"cost_{name}", f"Accuracy against {label}, with 95 % intervals.")


def sweep_plot(group: Group) -> Iterator[Plot]:
    study, estimates = group.results.study, group.results.conclusions.arms
    scored = {
        value: found
        for arm in group.all_arms
        if (value := study.arms[arm].swept_value) is not None and (found := estimates[arm])
    }
    if study.swept is None or not scored:
        return
    axes = column_axes(study.swept, _metric(group), {})
    try:
        points = sorted(((float(value), found) for value, found in scored.items()), key=lambda point: point[0])
    except ValueError:  # names have no order, so no line joins them
        points = list(enumerate(scored.values()))
        axes.set_xticks(range(len(scored)), [wrapped(value, 14) for value in scored], rotation=30, ha="right")
    else:
        axes.plot([x for x, _ in points], [found.mean for _, found in points], color=BLUE)
        _scale(axes, [x for x, _ in points])
    for x, found in points:
        axes.plot([x] * found.count, found.points, "_", color=GREY)
        _draw_estimate(axes, x, found, {"color": BLUE, "marker": "o"})
    widen_if_flat(axes)
    caption = "The swept setting: means with 95 % intervals. Ticks are single seeds or folds."
    yield group.plot(axes, "sweep", caption, of_all_arms=True)


def _metric(group: Group) -> str:
    return f"test {metric_label(group.results.study.question.metric)}"


def _draw_estimate(axes: Axes, x: float, found: Estimate, marks: Mapping[str, Any]) -> None:
    if found.interval:
        axes.plot([x, x], found.interval, color=marks["color"], linewidth=0.8)
    axes.plot(x, found.mean, **marks)


def _scale(axes: Axes, values: list[float]) -> None:
    if 0 < WIDE_RANGE * min(values) <= max(values):
        use_log_x(axes)
    else:
        axes.locator_params("x", nbins=5)
