"""Test pairs side by side: each arm's detections, and the maps that it shows."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image

from orchestrator.report.figures.groups import Group
from orchestrator.report.figures.style import DPI, GREY, PAGE_INCHES, SKY, VERMILION, Plot, wrapped
from orchestrator.store.store import Store
from orchestrator.store.truth import read_examples
from trainables.evaluation.examples import SHOWN_CONFIDENCE, Box, Example, ExamplePair

MOST_ARMS_WITH_MAPS = 4
TITLE_INCHES, LEGEND_INCHES, GAP_INCHES = 0.34, 0.25, 0.04
MAP_OPACITY = 0.6
BOXES: dict[str, dict[str, Any]] = {
    "truth": {"edgecolor": "white", "linestyle": "-"},
    "found": {"edgecolor": SKY, "linestyle": "-"},
    "missed": {"edgecolor": "#F0E442", "linestyle": (0, (3, 1.5))},
    "false_alarm": {"edgecolor": VERMILION, "linestyle": (0, (1, 1))},
}


@dataclass(frozen=True)
class Panel:
    title: str
    image: Image.Image
    boxes: Mapping[Any, Sequence[Box]] = field(default_factory=dict)


def example_plots(group: Group, store: Store) -> Iterator[Plot]:
    """Of the one replicate that most arms have finished, the first if several have."""
    finished = [result.entry for arm in group.marks for result in group.results.finished(arm)]
    if not finished:
        return
    places = [(entry.replicate, entry.evaluations["test"]) for entry in finished]
    replicate, test_key = max(places, key=places.count)
    examples = {
        entry.arm: stored
        for entry, place in zip(finished, places, strict=True)
        if place == (replicate, test_key) and (stored := read_examples(store.trial(entry.key), test_key))
    }
    for position, (pair, _) in enumerate(next(iter(examples.values()), ())):
        own = {arm: shown[position][1] for arm, shown in examples.items()}
        visible, thermal = (Image.open(io.BytesIO(png)).convert("RGB") for png in (pair.visible, pair.thermal))
        ground = Image.blend(visible, thermal, 0.5)
        panels = [Panel("visible", visible), Panel("thermal", thermal), Panel("truth", ground, {"truth": pair.truth})]
        panels += [Panel(_title(arm, example), ground, example.boxes) for arm, example in own.items()]
        caption = (
            f"{pair.name}, {replicate}: detections with confidence {SHOWN_CONFIDENCE} or more, matched at IoU 0.5, "
            "on a blend of both images."
        )
        yield _plot(group, f"detections_{position + 1}", caption, pair, panels)

        with_maps = [arm for arm, example in own.items() if example.maps][-MOST_ARMS_WITH_MAPS:]
        panels = [
            Panel(
                f"{wrapped(arm, 22, lines=1)}\n{wrapped(name, 26, lines=1)}",
                _overlaid(ground, png),
                {"truth": pair.truth},
            )
            for arm in with_maps
            for name, png in own[arm].maps.items()
        ]
        if panels:
            caption = f"{pair.name}, {replicate}: maps from inside the detectors, from 0 (dark) to 1 (yellow)."
            yield _plot(group, f"maps_{position + 1}", caption, pair, panels)


def _title(arm: str, example: Example) -> str:
    return (
        f"{wrapped(arm, 22, lines=1)}\n{len(example.boxes['missed'])} missed, {len(example.boxes['false_alarm'])} false"
    )


def _overlaid(ground: Image.Image, png: bytes) -> Image.Image:
    values = np.asarray(Image.open(io.BytesIO(png)).resize(ground.size, Image.Resampling.NEAREST))
    coloured = Image.fromarray(colormaps["viridis"](values, bytes=True)).convert("RGB")
    return Image.blend(ground.convert("L").convert("RGB"), coloured, MAP_OPACITY)


def _plot(group: Group, name: str, caption: str, pair: ExamplePair, panels: Sequence[Panel]) -> Plot:
    columns = 3 if len(panels) in (5, 6, 9) else 4 if len(panels) <= 16 else 5
    rows, width = math.ceil(len(panels) / columns), PAGE_INCHES / columns - GAP_INCHES
    height = width * min(pair.height / pair.width, 2)
    total = rows * (height + TITLE_INCHES) + LEGEND_INCHES
    figure = Figure((PAGE_INCHES, total))
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        bottom = 1 - (row + 1) * (height + TITLE_INCHES) / total
        axes = figure.add_axes((column / columns, bottom, width / PAGE_INCHES, height / total))
        image = panel.image.copy()
        image.thumbnail((round(width * DPI), round(height * DPI)))
        axes.imshow(image, extent=(0, pair.width, pair.height, 0), interpolation="none")
        axes.set_axis_off()
        axes.text(0.5, 1.02, panel.title, transform=axes.transAxes, ha="center", va="bottom", fontsize=7)
        for kind, boxes in panel.boxes.items():
            corners = [[(x, y), (x + w, y), (x + w, y + h), (x, y + h)] for x, y, w, h in boxes]
            axes.add_collection(PolyCollection(corners, facecolor="none", linewidth=1.2, **BOXES[kind]), autolim=False)
    kinds = [kind for kind in BOXES if any(kind in panel.boxes for panel in panels)]
    handles = [Patch(facecolor="none", linewidth=1.2, label=kind.replace("_", " "), **BOXES[kind]) for kind in kinds]
    dark = {"frameon": True, "facecolor": "#333333", "framealpha": 1, "labelcolor": "white", "borderaxespad": 0.2}
    figure.legend(handles=handles, loc="lower left", ncols=len(handles), **dark)
    if group.synthetic:
        figure.text(0.99, 0.08 / total, "synthetic data", ha="right", color=GREY, fontsize=7)
    return Plot(group.file_name(name), group.caption(caption), figure, photographic=True)
