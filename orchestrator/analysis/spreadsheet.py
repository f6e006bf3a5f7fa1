"""Reading anyone's table of arm, seed and metrics, as a spreadsheet saves it."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.analysis.estimates import Replicate
from orchestrator.analysis.metrics import metric_named
from trainables.errors import InputError

SEPARATORS = ",;\t|"
NAMING = ("arm", "seed", "fold")
SUMMARIES = ("total", "sum", "mean", "average", "avg", "median", "sd", "std")
DECORATION = re.compile(r"</?(b|i|u|em|strong|span|br)\b[^<>]*>|&\w+;|[\W_]")  # HTML, spaces and punctuation
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Sheet:
    replicates: dict[str, set[Replicate]]  # those that have a row, by arm
    scores: dict[str, dict[str, dict[Replicate, float]]]  # by metric, then by arm
    notes: dict[str, InputError]  # columns without a single number, each with the error of using it as a metric
    percent_cells: dict[str, set[tuple[str, Replicate]]]  # by metric, the cells that have a % sign or one in the title


@dataclass(frozen=True)
class _Row:
    origin: str
    line: int
    cells: dict[str, str]
    titles: dict[str, str]  # as written, by column

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.origin}, line {self.line}: {problem}")

    def number(self, column: str) -> float | None:
        text = self.cells[column].removesuffix("%").strip().replace("−", "-")
        return float(text.replace(",", ".")) if NUMBER.fullmatch(text) else None

    def not_a_number(self, column: str) -> InputError:
        return self.error(f"{column} is '{self.cells[column]}', which is no number. Leave a missing score empty.")

    def whole_number(self, column: str) -> int:
        if (value := self.number(column)) is None or not value.is_integer():
            raise self.error(f"{column} is '{self.cells[column]}', which is no whole number.")
        return int(self.cells[column]) if self.cells[column].isdigit() else int(value)


def read_sheet(text: str, origin: str) -> Sheet:
    """Neither the order of the rows nor the letter case of a name matters."""
    rows = list(_rows(text, origin))
    if not rows:
        raise InputError(f"{origin} has no rows under its header.")
    spellings = Counter(row.cells["arm"] for row in rows)
    # An arm keeps its most common spelling.
    arms = {name.casefold(): name for name in sorted(spellings, key=lambda name: (spellings[name], name))}

    has_folds = len({row.cells.get("fold") for row in rows}) > 1
    placed: dict[tuple[str, Replicate], _Row] = {}
    for row in rows:
        if not row.cells["arm"]:
            raise row.error("the arm is empty. Name it on every row.")
        if any(unicodedata.category(character) == "Cc" for character in row.cells["arm"]):
            raise row.error(f"the arm {row.cells['arm']!r} has a line break or another control character. Remove it.")
        fold = row.whole_number("fold") if has_folds else None
        arm, replicate = arms[row.cells["arm"].casefold()], Replicate(row.whole_number("seed"), fold)
        if (first := placed.setdefault((arm, replicate), row)) is not row:
            remedy = "Keep one or, if they are of different datasets, give each dataset its own table."
            raise row.error(f"{arm} has {replicate} again, after line {first.line}. {remedy}")

    sheet = Sheet({arms[name]: set() for name in sorted(arms)}, {}, {}, {})
    for arm, replicate in placed:
        sheet.replicates[arm].add(replicate)
    _check_arms(sheet.replicates, placed)
    for column in (column for column in rows[0].cells if column not in NAMING):
        filled = {place: row for place, row in placed.items() if row.cells[column]}
        values = {place: value for place, row in filled.items() if (value := row.number(column)) is not None}
        faults = (row.not_a_number(column) for place, row in filled.items() if place not in values)
        if not values:
            sheet.notes[column] = next(faults, InputError(f"{origin} has no score under {column}."))
        elif fault := next(faults, None):
            raise fault
        else:
            sheet.scores[column] = {arm: {} for arm in sheet.replicates}
            sheet.percent_cells[column] = {
                index for index, row in filled.items() if "%" in row.cells[column] + row.titles[column]
            }
            for (arm, replicate), value in values.items():
                sheet.scores[column][arm][replicate] = value
    return sheet


def _check_arms(replicates: dict[str, set[Replicate]], placed: dict[tuple[str, Replicate], _Row]) -> None:
    """A slip in a name, or a row of totals, would pass for one more arm and change the others' verdicts."""
    alike: dict[str, str] = {}
    most = max(map(len, replicates.values()))
    for arm, own in sorted(replicates.items(), key=lambda item: -len(item[1])):
        bare, row = DECORATION.sub("", unicodedata.normalize("NFKC", arm).casefold()), placed[arm, min(own)]
        if bare in SUMMARIES and len(own) == 1 < most:
            raise row.error(f"{arm!r} looks like a summary of other rows. Remove it.")
        if (other := alike.setdefault(bare, arm)) != arm and own.isdisjoint(replicates[other]):
            raise row.error(f"{arm!r} looks like another spelling of {other!r}. Use one.")


def _rows(text: str, origin: str) -> Iterator[_Row]:
    lines = io.StringIO(text, newline=None).readlines()
    start, separator, titles = _header(lines, origin)
    columns = [title.lower() if title.lower() in NAMING else metric_named(title) for title in titles]
    if repeated := [name for name, count in Counter(map(str.casefold, columns)).items() if name and count > 1]:
        raise InputError(f"{origin}, line {start}: two columns are called {repeated[0]}. Rename one.")
    titles_by_column = dict(zip(columns, titles, strict=True))
    last = max(index for index, column in enumerate(columns) if column)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if not any(cells) or list(map(str.lower, cells)) == list(map(str.lower, titles)):
                continue
            padded = [*cells, *[""] * len(columns)]
            named = {column: cell for column, cell in zip(columns, padded, strict=False) if column}
            row = _Row(origin, start + reader.line_num, named, titles_by_column)
            if any(cells[last + 1 :]):
                raise row.error(
                    "there are more cells than the header has titles. If the numbers have decimal commas, separate "
                    "the cells with semicolons."
                )
            yield row
    except csv.Error as error:
        raise InputError(f"{origin}, line {start + reader.line_num}: {error}.") from None


def _header(lines: list[str], origin: str) -> tuple[int, str, list[str]]:
    """The number, the separator and the titles of the first line that names both `arm` and `seed`."""
    for number, line in enumerate(lines, start=1):
        for separator in SEPARATORS if "seed" in line.lower() else "":
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
            titles = [cell.strip() for cell in cells]
            if {"arm", "seed"} <= set(map(str.lower, titles)):
                return number, separator, titles
    first = next((line.strip() for line in lines if line.strip()), "")
    raise InputError(
        f"{origin} has no header with the columns arm and seed, such as `arm,seed,map`. It starts with: {first[:80]}"
    )
