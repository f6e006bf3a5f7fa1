"""A search's figures. Their scores are from validation."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from orchestrator.report.figures.style import (
    BLUE,
    GREY,
    LINE_INCHES,
    PAGE_INCHES,
    VERMILION,
    Plot,
    column_axes,
    plot_of,
    use_log_x,
    widen_if_flat,
    wrapped,
)
from orchestrator.report.search_tables import ShownSearch
from orchestrator.report.search_words import accuracy_label, setting_text
from orchestrator.search.influence import TOP_SHARE
from orchestrator.search.point import Point
from orchestrator.search.settings import COSTS
from search_spaces.space import Dimension

MARKS: dict[str, dict[str, Any]] = {
    "pruned": {"color": GREY, "marker": "x", "linestyle": "none"},
    "finished": {"color": BLUE, "marker": "o", "linestyle": "none"},
    "defaults": {"color": "black", "marker": "s", "linestyle": "none", "markersize": 6, "fillstyle": "none"},
    "best": {"color": VERMILION, "marker": "*", "linestyle": "none", "markersize": 8},
}
LINES: dict[str, dict[str, Any]] = {
    "others": {"color": "#c4c4c4", "linewidth": 0.6},
    "best quarter": {"color": BLUE, "linewidth": 0.9},
    "defaults": {"color": "black", "linewidth": 1.3, "linestyle": "--"},
    "best": {"color": VERMILION, "linewidth": 2},
}
SLICES_ACROSS = 3
MOST_LINES = 200


def column_plots(search: ShownSearch) -> Iterator[Plot]:
    if _scored(search):
        for make in (_progress, _importances, _front):
            yield from make(search)


def page_plots(search: ShownSearch) -> Iterator[Plot]:
    if _scored(search) and search.entry.space.dimensions:
        yield _slices(search)
        yield from _parallel_coordinates(search)


def _progress(search: ShownSearch) -> Iterator[Plot]:
    points = sorted(search.standing.points, key=lambda point: point.ended or math.inf)
    factor, unit = (1, "hours") if search.standing.hours >= 2 else (60, "minutes")
    spent = dict(zip((own.number for own in points), accumulate(own.hours * factor for own in points), strict=True))
    axes = column_axes(f"compute ({unit})", accuracy_label(search.entry.settings), MARKS)
    if finished := [point for point in points if point.score is not None]:
        bests = list(accumulate((point.score or 0 for point in finished), max))
        times = [*(spent[point.number] for point in finished), max(spent.values())]
        axes.step(times, [*bests, bests[-1]], where="post", color=BLUE)
    _scatter(axes, search, spent)
    axes.set_xlim(left=0)
    yield _plot(search, axes, "progress", "Each point as it ended, and the best score so far, against compute.")


def _importances(search: ShownSearch) -> Iterator[Plot]:
    if len(shares := search.importances) < 2:
        return
    axes, names = column_axes("importance", "", {}, height=max(2.3, 0.25 * len(shares))), search.short_names()
    axes.barh(range(len(shares)), list(shares.values()), color=BLUE, height=0.6)
    axes.set_yticks(range(len(shares)), [wrapped(names[name], 18) for name in shares])
    axes.invert_yaxis()
    caption = (
        "How far each setting sets the best quarter apart (PED-ANOVA). The shares add up to 1, even if none matters."
    )
    yield _plot(search, axes, "importances", caption)


def _front(search: ShownSearch) -> Iterator[Plot]:
    settings, front = search.entry.settings, search.standing.front
    if settings.cost is None:
        return
    axes = column_axes(COSTS[settings.cost], accuracy_label(settings), MARKS)
    axes.step([own.costs[settings.cost] for own in front], [own.score or 0 for own in front], where="pre", color=BLUE)
    _scatter(axes, search, {point.number: point.costs[settings.cost] for point in _scored(search)})
    if limit := settings.limits.get(settings.cost):
        axes.axvline(limit, color=GREY, linestyle=":")
    if settings.min_score:
        axes.axhline(settings.min_score, color=GREY, linestyle=":")
    axes.locator_params("x", nbins=5)
    yield _plot(search, axes, "front", "The Pareto front. Dotted lines are limits.")


def _slices(search: ShownSearch) -> Plot:
    dimensions, names = search.entry.space.dimensions, search.short_names()
    across = min(len(dimensions), SLICES_ACROSS)
    rows = math.ceil(len(dimensions) / across)
    figure = _page_figure(1.9 * rows, MARKS)
    first = None
    for index, (name, dimension) in enumerate(dimensions.items()):
        axes = figure.add_subplot(rows, across, index + 1, sharey=first, xlabel=wrapped(names[name], 36))
        first = first or axes
        values = {own.number: own.values[name] for own in _scored(search) if name in own.values}
        if dimension.choices:
            labels = [wrapped(setting_text(choice), 10) for choice in dimension.choices]
            axes.set_xticks(range(len(labels)), labels)
            places = {own: dimension.choices.index(value) for own, value in values.items() if dimension.holds(value)}
            _scatter(axes, search, places)
        else:
            _scatter(axes, search, {own: value for own, value in values.items() if isinstance(value, int | float)})
            for end in (dimension.low, dimension.high):
                axes.axvline(end, color=GREY, linestyle=":", linewidth=0.7)
            if dimension.log:
                use_log_x(axes)
        axes.set_ylabel("" if index % across else accuracy_label(search.entry.settings))
    caption = "Slices: the score against each setting, while the others vary too. Dotted lines end the range."
    return _plot(search, figure.axes[across - 1], "slices", caption)


def _parallel_coordinates(search: ShownSearch) -> Iterator[Plot]:
    dimensions, names = search.entry.space.dimensions, search.short_names()
    points = [point for point in search.ranked if point.fate in ("finished", "pruned")]
    if len(dimensions) < 2:
        return
    scores = [float(point.reached or 0) for point in points]
    score = Dimension(low=min(scores), high=max(*scores, min(scores) + 1))

    def line(point: Point) -> list[tuple[int, float]]:
        places = [
            own.position(point.values[name]) if name in point.values else None for name, own in dimensions.items()
        ]
        return list(
            enumerate(math.nan if own is None else own for own in (*places, score.position(point.reached or 0)))
        )

    quarter = math.ceil(TOP_SHARE * len(points)) if search.standing.learned else 0
    groups = {
        "others": _thinned(points[quarter:]),
        "best quarter": _thinned(points[:quarter]),
        "defaults": [point for point in points if not point.number],
        "best": [point for point in points if point is search.standing.best],
    }
    axes = _page_figure(2.6, LINES).add_subplot(ylim=(-0.12, 1.12), xlim=(-0.3, len(dimensions) + 0.4), yticks=[])
    for group, members in groups.items():
        axes.add_collection(LineCollection(list(map(line, members)), **LINES[group]))
    for place, dimension in enumerate([*dimensions.values(), score]):
        axes.plot([place, place], [0, 1], color="black", linewidth=0.7)
        for value in dimension.choices or (dimension.low, dimension.high):
            text = f"{value:.3g}" if isinstance(value, float) else wrapped(setting_text(value), 12, lines=1)
            box = {"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.8}
            axes.text(place + 0.04, dimension.position(value) or 0, text, fontsize=7, va="center", bbox=box)
    labels = [*names.values(), accuracy_label(search.entry.settings)]
    axes.set_xticks(range(len(labels)), [wrapped(label, max(8, 90 // len(labels))) for label in labels])
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.grid(False)
    caption = "Parallel coordinates: a line for each point, on each setting's own scale."
    thinned = max(quarter, len(points) - quarter) > MOST_LINES
    yield _plot(search, axes, "coordinates", caption + (" Not all lines are drawn." if thinned else ""))


def _thinned(points: Sequence[Point]) -> Sequence[Point]:
    return points[:: math.ceil(len(points) / MOST_LINES) or 1]


def _scored(search: ShownSearch) -> list[Point]:
    return [point for point in search.standing.points if point.fate in ("finished", "pruned")]


def _scatter(axes: Axes, search: ShownSearch, places: dict[int, Any]) -> None:
    """`places` has the x of each point that is to be drawn."""
    points, best = [point for point in _scored(search) if point.number in places], search.standing.best
    roles = {
        point.number: {point.fate, "" if point.number else "defaults", "best" * (point is best)} for point in points
    }
    for kind, marks in MARKS.items():
        own = [point for point in points if kind in roles[point.number]]
        axes.plot([places[point.number] for point in own], [point.reached or 0 for point in own], **marks)
    widen_if_flat(axes)


def _page_figure(height: float, legend: dict[str, dict[str, Any]]) -> Figure:
    figure = Figure((PAGE_INCHES, height + 2 * LINE_INCHES), layout="constrained")
    handles = [Line2D([], [], **own) for own in legend.values()]
    figure.legend(handles, legend, loc="outside lower center", ncols=len(legend))
    return figure


def _plot(search: ShownSearch, axes: Axes, stem: str, caption: str) -> Plot:
    synthetic = search.entry.arm.data.synthetic
    return plot_of(axes, search.file_name(stem), search.caption(caption), synthetic=synthetic)
