"""Curves with a line for each arm: learning, precision against recall, and miss rate against false positives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from orchestrator.report.figures.groups import Group
from orchestrator.report.figures.style import COLOURS, Plot, column_axes, use_log_x, widen_if_flat
from orchestrator.store.results import TrialResult
from trainables.evaluation.miss_rate import FPPI_POINTS

MARKERS_A_LINE = 6


@dataclass(frozen=True)
class Curve:
    name: str
    caption: str
    x_label: str
    y_label: str
    read: Callable[[TrialResult], Sequence[float]]
    x: Sequence[float] | None = None  # epochs, unless given


CURVES = (
    Curve(
        "learning",
        "Validation accuracy, up to the last epoch that all of an arm's trials reached.",
        "epoch",
        "validation mAP50:95",
        lambda result: [epoch.validation["map"] for epoch in result.state.epochs if epoch.validation],
    ),
    Curve(
        "loss",
        "Training loss. Detectors with other loss terms cannot be compared by it.",
        "epoch",
        "training loss",
        lambda result: [sum(epoch.losses.values()) for epoch in result.state.epochs],
    ),
    Curve(
        "precision_recall",
        "Precision against recall on the test split, at IoU 0.5, averaged over classes.",
        "recall (%)",
        "precision (%)",
        lambda result: result.test.scores.curves.precision if result.test else [],
        range(101),
    ),
    Curve(
        "miss_rate",
        "Miss rate on the test split, at IoU 0.5, averaged over classes.",
        "false positives per image",
        "miss rate (%)",
        lambda result: result.test.scores.curves.miss_rate if result.test else [],
        FPPI_POINTS.tolist(),
    ),
)


def curve_plots(group: Group) -> Iterator[Plot]:
    for curve in CURVES:
        # While none of an arm's trials has finished, its running ones are drawn.
        trials = {arm: group.results.finished(arm) or group.results.by_arm[arm] for arm in group.marks}
        lines = {arm: own for arm in trials if (own := list(filter(None, map(curve.read, trials[arm]))))}
        for part, start in enumerate(range(0, len(lines), len(COLOURS)), start=1):
            arms = list(lines)[start : start + len(COLOURS)]
            axes = _draw(curve, {arm: lines[arm] for arm in arms}, group)
            name = curve.name if len(lines) <= len(COLOURS) else f"{curve.name}-part{part}"
            yield group.plot(axes, name, f"{curve.caption} Lines are means, and bands the range over trials.")


def _draw(curve: Curve, lines: dict[str, list[Sequence[float]]], group: Group) -> Axes:
    axes = column_axes(curve.x_label, curve.y_label, {arm: group.marks[arm] for arm in lines})
    for position, (arm, own) in enumerate(lines.items()):
        length, marks = min(map(len, own)), group.marks[arm]
        table = np.array([line[:length] for line in own])
        x, step = curve.x or range(1, length + 1), max(1, length // MARKERS_A_LINE)
        axes.fill_between(x, table.min(axis=0), table.max(axis=0), color=marks["color"], alpha=0.12, linewidth=0)
        axes.plot(x, table.mean(axis=0), markevery=(step * position // len(lines), step), **marks)
    if curve.name != "loss":
        widen_if_flat(axes)
    if curve.x is None:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    elif curve.name == "miss_rate":
        use_log_x(axes)
    return axes
