"""What all figures share: one column's width, and marks that differ in shape as well as in colour."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter

COLUMN_INCHES = 3.4
PAGE_INCHES = 7.0
DPI = 220
LINE_INCHES = 0.14  # of a line of text
LEGEND_CHARACTERS = 60  # that fit across a column

# Okabe and Ito's palette for colour-blind readers, with grey in the place of a yellow that is too faint on white.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, GREY = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#767676",
)
COLOURS = ("#000000", BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, GREY)
MARKERS = "os^DvPX"  # their numbers share no factor, so arms stay distinct when the colours repeat
DASHES = ("-", "--", "-.")

STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "legend.columnspacing": 1.2,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "text.parse_math": False,  # a name may hold dollar signs
}


@dataclass(frozen=True)
class Plot:
    name: str  # of its files
    caption: str
    figure: Figure
    photographic: bool = False

    def render(self, *kinds: str) -> dict[str, bytes]:
        if self.figure.get_layout_engine():  # laid out once, and not again for each kind
            self.figure.draw_without_rendering()
            self.figure.set_layout_engine(None)
        files = {kind: io.BytesIO() for kind in kinds}
        for kind, file in files.items():
            options: dict[str, Any] = (
                {"pil_kwargs": {"compress_level": 1}} if self.photographic and kind == "png" else {}
            )
            self.figure.savefig(file, format=kind, dpi=DPI, **options)  # photographs shrink little for more effort
        return {kind: file.getvalue() for kind, file in files.items()}


@contextmanager
def figure_style() -> Iterator[None]:
    """Draw and render inside it. The user's own Matplotlib settings do not apply."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the tables have the name in full
        yield


def marks(position: int) -> dict[str, Any]:
    """For the arm at this position."""
    return {
        "color": COLOURS[position % len(COLOURS)],
        "marker": MARKERS[position % len(MARKERS)],
        "linestyle": DASHES[position % len(DASHES)],
    }


def column_axes(x_label: str, y_label: str, legend: Mapping[str, Mapping[str, Any]], height: float = 2.3) -> Axes:
    """`legend` holds each arm's marks. It goes under the axes, where it hides nothing."""
    labels = [wrapped(name, LEGEND_CHARACTERS - 8, lines=1) for name in legend]
    columns = max(1, LEGEND_CHARACTERS // (max(map(len, labels), default=0) + 8))
    figure = Figure((COLUMN_INCHES, height + LINE_INCHES * math.ceil(len(labels) / columns)), layout="constrained")
    if legend:
        handles = [Line2D([], [], **own) for own in legend.values()]
        figure.legend(handles, labels, loc="outside lower center", ncols=columns)
    return figure.add_subplot(xlabel=x_label, ylabel=y_label)


def use_log_x(axes: Axes) -> None:
    """With plain numbers: Matplotlib's own labels need the mathematical text that is switched off."""
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def widen_if_flat(axes: Axes) -> None:
    """For percentages. Around a flat line, Matplotlib would zoom in on values that no score can have."""
    if axes.dataLim.height < 0.01:
        axes.set_ylim(-3, 103)


def plot_of(axes: Axes, name: str, caption: str, *, synthetic: bool) -> Plot:
    if synthetic:
        axes.set_title("synthetic data", loc="right", color=GREY, fontsize=7)
    figure = axes.get_figure(root=True)
    assert figure is not None
    return Plot(name, caption, figure)


def wrapped(name: str, width: int, lines: int = 2) -> str:
    """A name that is too long loses its middle: generated names differ at their ends."""
    text, room = " ".join(name.split()), width * lines
    if len(text) > room:
        text = f"{text[: room // 2]}…{text[-(room // 2) + 1 :]}"
    return "\n".join(textwrap.wrap(text, width))
