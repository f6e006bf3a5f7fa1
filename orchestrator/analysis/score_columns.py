"""Which column of a user's table gives the verdicts, which direction is better, and what its unit is."""

import re
import unicodedata
from typing import Literal

from orchestrator.analysis.metrics import ABOUT_ZERO, LABELS, normalize_title
from orchestrator.analysis.spreadsheet import Sheet
from trainables.errors import InputError

Direction = Literal["higher", "lower"]
Unit = Literal["percent", "fraction"]

# Normalized titles of the overall metrics, the preferred one first.
PREFERRED_TITLES = (("map",), ("ap", "ap5095", "ap05095", "ap595"), ("map50",), ("ap50", "ap05"), ("missrate", "mrall"))
SUBSET = "(all|day|night|near|medium|far|small|large)?"
# Words of a title: the direction that is better, and whether the metric is a rate from 0 to 100 %.
METRIC_WORDS: dict[str, tuple[Direction, bool]] = {
    f"(m?a[pr][sml]?|precision|recall|f1|fscore|acc|accuracy|m?iou|auc){SUBSET}": ("higher", True),
    f"(miss|missrate|mr|lamr|fnr|fpr){SUBSET}": ("lower", True),
    "fps|throughput": ("higher", False),
    "loss|err|error|r?mse|mae|latency|time|fppi": ("lower", False),
}
# With one of these words, a column holds something derived from its metric, as in `mAP drop` or `best mAP epoch`.
DERIVED = re.compile(
    r"\b(drop|gain|gap|delta|diff\w*|change|(de|in)crease|reduction|degradation|improvement|saved|neg\w*|inv\w*|"
    r"std\w*|sd|var|variance|ci|rank|epochs?)\b|^(1|100) ?[-−/]|^[-−]|[δ∆±]"
)
MIN_CERTAIN_FRACTION = 0.1  # a highest mAP from here to 1 is a fraction
MIXED_RATIO = 10  # between scores on either side of 1, from which the two may be in different units


def choose_metric(sheet: Sheet, origin: str) -> str:
    """Return the best-known accuracy metric of `sheet`, or its only column of scores."""
    columns = [*sheet.scores, *(title for title in sheet.notes if title in LABELS)]
    for spellings in PREFERRED_TITLES:
        if len(preferred := [title for title in columns if normalize_title(title) in spellings]) == 1:
            return preferred[0]
    rates = [title for title in columns if (kind := _classify_title(title)) and kind[1]]
    candidates = rates or columns or list(sheet.notes)[:1]
    if len(candidates) > 1:
        raise InputError(
            f"{origin} has several columns that could give the verdicts: {', '.join(columns)}. "
            "Choose one with --metric COLUMN."
        )
    return candidates[0]


def get_direction(metric: str) -> Direction:
    if ("↑" in metric) != ("↓" in metric):
        return "higher" if "↑" in metric else "lower"
    if (kind := _classify_title(metric)) is None:
        raise InputError(
            f"It is not known whether a higher or a lower '{metric}' is better. Add --better higher or --better lower, "
            "or choose another column with --metric."
        )
    return kind[0]


def get_unit(sheet: Sheet, metric: str, unit_option: Unit | None) -> Unit | None:
    """Return the unit of the column `metric`, or None if it has neither. `unit_option` is the value of --unit."""
    cells = sorted(
        (score, f"{arm} has {score:g} for {replicate}", (arm, replicate) in sheet.percent_cells[metric])
        for arm, scores in sheet.scores[metric].items()
        for replicate, score in scores.items()
    )
    (lowest, lowest_cell, _), (highest, highest_cell, _) = cells[0], cells[-1]
    kind = _classify_title(metric)
    is_rate = kind is not None and kind[1]
    if is_rate and (lowest < 0 or highest > 100):
        raise InputError(
            f"{metric} must be from 0 to 100 %, but {lowest_cell if lowest < 0 else highest_cell}. Correct that cell, "
            "or leave it empty if the score is undefined."
        )
    if unit_option == "fraction" and highest > 1:
        raise InputError(f"--unit fraction needs scores of at most 1, but under {metric}, {highest_cell}.")
    if unit_option or (kind and not is_rate):
        return unit_option

    # Scores under 0.01 are about zero in either unit.
    fractions = [(score, cell) for score, cell, has_sign in cells if ABOUT_ZERO / 100 <= score <= 1 and not has_sign]
    if fractions and highest > 1 and highest >= MIXED_RATIO * fractions[0][0]:
        raise InputError(
            f"{metric} seems to mix fractions and percentages: {fractions[0][1]}, and {highest_cell}. Convert the "
            "column to one unit, or add --unit percent if all scores are percentages already."
        )
    if highest > 1 or all(has_sign for _, _, has_sign in cells):
        return "percent" if is_rate else None
    if not is_rate:
        return None
    if highest >= MIN_CERTAIN_FRACTION or kind == ("lower", True) or not fractions:
        return "fraction"
    raise InputError(
        f"The highest {metric} is {highest:g}, which may mean {100 * highest:g} % or {highest:g} %. "
        "Add --unit fraction or --unit percent."
    )


def _classify_title(title: str) -> tuple[Direction, bool] | None:
    """Return the entry of METRIC_WORDS for `title`, or None if its words are unknown or contradict each other."""
    text = unicodedata.normalize("NFKC", title).lower().replace("_", " ")
    words = re.findall("f1|[a-z]+", re.sub("(day|night)[ -]?time", r"\1", text))
    kinds = {kind for pattern, kind in METRIC_WORDS.items() for word in words if re.fullmatch(pattern, word)}
    if DERIVED.search(text) or len({direction for direction, _ in kinds}) != 1:
        return None
    return min(kinds)  # `IoU FPS` or `miss time` is no rate
