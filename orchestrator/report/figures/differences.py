"""The forest plot: each contrast's difference, with its interval and its verdict."""

from collections.abc import Iterator

from orchestrator.analysis.metrics import metric_label
from orchestrator.analysis.verdicts import Verdict
from orchestrator.report.figures.style import (
    BLUE,
    GREEN,
    GREY,
    LINE_INCHES,
    VERMILION,
    Plot,
    column_axes,
    plot_of,
    wrapped,
)
from orchestrator.store.study_results import StudyResults

MOST_ROWS = 60
MARKS: dict[Verdict | None, dict[str, str]] = {
    "better": {"color": BLUE, "marker": "^"},
    "worse": {"color": VERMILION, "marker": "v"},
    "equivalent": {"color": GREEN, "marker": "s"},
    "inconclusive": {"color": "black", "marker": "o", "markerfacecolor": "white"},
    None: {"color": GREY, "marker": "x"},
}


def forest_plot(results: StudyResults) -> Iterator[Plot]:
    question = results.study.question
    scored = [(finding, finding.estimate) for finding in results.conclusions.findings if finding.estimate]
    if not (rows := scored[:MOST_ROWS]):
        return
    references = {finding.contrast.reference for finding, _ in rows}
    one_reference = len(references) == 1
    labels = [
        wrapped(own.arm, 24) + ("" if one_reference else f"\nvs {wrapped(own.reference, 24, lines=1)}")
        for own in (finding.contrast for finding, _ in rows)
    ]
    verdicts = {finding.verdict for finding, _ in rows}
    legend = {str(own or "no verdict"): {**marks, "markersize": 5} for own, marks in MARKS.items() if own in verdicts}
    row_inches = LINE_INCHES * (1.7 + max(label.count("\n") for label in labels))
    axes = column_axes(f"difference in {metric_label(question.metric)}", "", legend, 0.9 + row_inches * len(rows))
    if one_reference:
        axes.set_xlabel(f"{axes.get_xlabel()}\nfrom {wrapped(references.pop(), 24, lines=1)}")

    axes.axvline(0, color="black", linewidth=0.7)
    if question.margin is not None:
        axes.axvspan(-question.margin, question.margin, color=GREEN, alpha=0.15, linewidth=0)
    for row, (finding, found) in enumerate(rows):
        marks = MARKS[finding.verdict]
        axes.plot(found.points, [row + 0.24] * found.count, "|", color=GREY, markersize=3, markeredgewidth=0.6)
        if found.interval:
            axes.plot(found.interval, [row, row], color=marks["color"])
        axes.plot(found.mean, row, markersize=5, **marks)  # type: ignore[arg-type]
    axes.set_yticks(range(len(rows)), labels, fontsize=7)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.locator_params("x", nbins=5)
    axes.grid(False, axis="y")

    caption = (
        f"Mean differences with their unadjusted 95 % intervals; {'left' if question.lower_is_better else 'right'} is "
        "better. Ticks are the paired differences."
    )
    if question.margin is not None:
        caption += f" The band is the margin of ±{question.margin:g}."
    if len(rows) < len(scored):
        caption += f" These are the first {len(rows)} of {len(scored)} contrasts."
    yield plot_of(axes, "differences", caption, synthetic=results.study.synthetic)
