"""The tables of a search. All their scores are from validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from orchestrator.planning.designs import short_names
from orchestrator.report.search_files import file_name
from orchestrator.report.search_words import accuracy_label, range_text, setting_text
from orchestrator.report.table import Cell, Number, Table, number
from orchestrator.search.influence import ranks
from orchestrator.search.point import Point
from orchestrator.search.settings import COSTS
from orchestrator.search.standing import Standing
from orchestrator.store.entries import SearchEntry
from orchestrator.store.study_results import StudyResults
from search_spaces.space import Value

LEADERS = 5


@dataclass(frozen=True)
class ShownSearch:
    results: StudyResults
    name: str

    @property
    def entry(self) -> SearchEntry:
        return self.results.study.searches[self.name]

    @property
    def standing(self) -> Standing:
        return self.results.searches[self.name]

    @property
    def importances(self) -> dict[str, float]:
        return self.results.influences[self.name].importances

    @cached_property
    def ranked(self) -> list[Point]:
        """The best first."""
        rank = ranks(self.standing)
        return sorted(self.standing.points, key=lambda point: -rank.get(point.number, -1))

    def file_name(self, stem: str) -> str:
        return file_name(self.results, self.name, stem)

    def caption(self, text: str) -> str:
        return f"{self.name}: {text}" if len(self.results.searches) > 1 else text

    def short_names(self) -> dict[str, str]:
        return short_names(list(self.entry.space.dimensions))


def shown_searches(results: StudyResults) -> list[ShownSearch]:
    return [ShownSearch(results, name) for name, standing in results.searches.items() if standing.points]


def leaders_table(search: ShownSearch) -> Table:
    standing = search.standing
    leaders = standing.front or standing.eligible[:LEADERS]
    points = [*leaders, *([standing.points[0]] if leaders and standing.points[0] not in leaders else [])]
    what = "The Pareto front" if standing.front else "The best points"
    caption = f"{what}, and the defaults, on validation and one seed. Being chosen flatters a point's score."
    return _points_table(search, "leaders", caption, points)


def points_table(search: ShownSearch) -> Table:
    caption = "Every point. A pruned one has the best score that it had reached."
    return _points_table(search, "points", caption, search.standing.points, with_keys=True)


def space_table(search: ShownSearch) -> Table:
    defaults, best = search.standing.points[0].values, search.standing.best
    rows: list[list[Cell]] = [
        [
            name,
            range_text(dimension),
            setting_text(defaults[name]) if name in defaults else "",
            setting_text(best.values[name]) if best and name in best.values else "",
            number(search.importances.get(name)),
            dimension.reason,
        ]
        for name, dimension in search.entry.space.dimensions.items()
    ]
    settings = search.entry.settings
    caption = f"The space, searched by {settings.sampler} in {search.standing.trials} trials."
    header = ["setting", "range", "default", "best", "importance", "reason"]
    return Table(search.file_name("space"), search.caption(caption), header, rows).without_empty_columns()


def _points_table(
    search: ShownSearch, stem: str, caption: str, points: Sequence[Point], *, with_keys: bool = False
) -> Table:
    settings, best, names = search.entry.settings, search.standing.best, search.short_names()
    rows: list[list[Cell]] = [
        [
            number(point.number, "d"),
            ", ".join(role for role, has in (("best", point is best), ("defaults", not point.number)) if has),
            point.fate.replace("_", " "),
            number(point.reached),
            *(number(point.costs.get(cost), ".4g") for cost in settings.measured),
            number(len(point.curve), "d"),
            *(_value_cell(point.values[name]) if name in point.values else None for name in names),
            point.key if with_keys else "",
        ]
        for point in points
    ]
    header = ["point", "role", "status", accuracy_label(settings), *(COSTS[cost] for cost in settings.measured)]
    header += ["epochs", *names.values(), "key"]
    return Table(search.file_name(stem), search.caption(caption), header, rows).without_empty_columns()


def _value_cell(value: Value) -> Cell:
    return (
        Number(value, ".12g") if isinstance(value, int | float) and not isinstance(value, bool) else setting_text(value)
    )
