"""What a reader of a search must know."""

from collections import defaultdict
from collections.abc import Iterator

from orchestrator.report.headline import is_confirming, is_searching, why_no_best, why_no_gain
from orchestrator.report.search_words import describe_fate, range_text, setting_text
from orchestrator.search.influence import Idle, Influence, edges
from orchestrator.search.standing import MOST_BARREN, Standing
from orchestrator.store.entries import SearchEntry
from orchestrator.store.study_results import StudyResults

FAULTS_SHOWN = 5


def search_remarks(results: StudyResults) -> list[str]:
    standings = {name: own for name, own in results.searches.items() if own.points}
    lines = [
        f"{name}: {line}" if len(results.searches) > 1 else line
        for name in standings
        for line in _of_one(results.study.searches[name], results.influences[name], says_why=is_confirming(results))
    ]
    if not is_confirming(results):
        return lines
    if is_searching(results):
        lines.append("The search is being extended. The verdict is on its best point so far.")
    elif len(standings) > 1 and _unequal(list(standings.values())):
        spent = ", ".join(f"{name} {own.trials} trials in {own.hours:.3g} h" for name, own in standings.items())
        lines.append(f"The arms were not searched equally: {spent}.")
    return lines


def _of_one(search: SearchEntry, influence: Influence, *, says_why: bool) -> Iterator[str]:
    standing = influence.standing
    faults: dict[str, list[int]] = defaultdict(list)
    for point in standing.points:
        if point.fate in ("failed", "diverged"):
            faults[describe_fate(point, search.settings)].append(point.number)
    for fault, (first, *others) in list(faults.items())[:FAULTS_SHOWN]:
        yield f"Point {first}{f' and {len(others)} more' if others else ''} {fault}"
    if unshown := sum(map(len, list(faults.values())[FAULTS_SHOWN:])):
        yield f"{unshown} more points failed or diverged."
    if standing.is_barren:
        yield f"The search gave up, after {MOST_BARREN} points in a row that failed at once or were over a limit."
    if search.reused_across:
        yield f"on_code_change=reuse: the search began before changes to {', '.join(search.reused_across)}."
    if len(devices := {point.timed_on for point in standing.points} - {None}) > 1:
        yield f"The points were timed on {len(devices)} kinds of device, so their latencies do not compare."
    if (best := standing.best) is None:
        if says_why:
            yield f"No best point is named: {why_no_best(standing)}."
        return
    if not search.space.dimensions:
        yield "It was not tuned: none of the searched settings applies to it."
    elif says_why and not best.number:
        yield f"It keeps its defaults: {why_no_gain(standing)}."
    for gauge in sorted({own.gauge for own in search.space.dimensions.values() if own.gauge}):
        if not any(gauge in point.gauges for point in standing.points):
            yield f"The space names the gauge {gauge}, which no point logged."

    idle = influence.idle
    by_evidence: dict[str, list[str]] = defaultdict(list)
    for name, evidence in idle.items():
        by_evidence[_idle_text(evidence)].append(name)
    for text, names in by_evidence.items():
        yield text.format(", ".join(names))
    for name, end in edges(best, search.space).items():
        if name not in idle and end not in search.space.dimensions[name].limits:
            yield (
                f"The best {name}, {setting_text(best.values[name])}, is at the {end} edge of its range "
                f"({range_text(search.space.dimensions[name])}). A better value may lie beyond it."
            )


def _idle_text(idle: Idle) -> str:
    """With a place for the settings' names."""
    if idle.kind == "gauge":
        gauge = idle.gauge.replace("{", "{{").replace("}", "}}")
        return (
            f"Inert: {{}}. On trained weights, {gauge} is {100 * idle.reading:.2g} % on average, and under 1 % in all."
        )
    if idle.kind == "same_weights":
        return "Inert: {}. Different values gave the very same weights."
    return "No effect seen: {}. A small one would not show in a search of this size."


def _unequal(standings: list[Standing]) -> bool:
    """A larger budget for some of the arms leaves them with more than the latest command gives."""
    settings = standings[0].settings
    if settings.trials and not settings.gpu_hours:
        return len({max(own.trials, settings.trials) for own in standings}) > 1
    if len({own.trials for own in standings}) == 1:
        return False
    longest = max(point.hours for own in standings for point in own.points)
    return max(own.hours for own in standings) - min(own.hours for own in standings) > 2 * longest
