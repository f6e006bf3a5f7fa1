"""A table whose cells know whether they are text or numbers, so that each format can keep them so."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from orchestrator.analysis.estimates import Estimate

BLANK = "-"


@dataclass(frozen=True)
class Number:
    value: float
    spec: str = ".2f"

    def __str__(self) -> str:
        return format(self.value, self.spec)


@dataclass(frozen=True)
class Mean:
    value: float
    sd: float | None
    spec: str = ".2f"

    @classmethod
    def of(cls, found: Estimate | None, spec: str = ".2f") -> Self | None:
        return cls(found.mean, found.sd, spec) if found else None

    def __str__(self) -> str:
        return format(self.value, self.spec) + ("" if self.sd is None else f" ± {self.sd:{self.spec}}")


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    spec: str = ".2f"

    @classmethod
    def of(cls, found: Estimate | None, spec: str = ".2f") -> Self | None:
        return cls(*found.interval, spec) if found and found.interval else None

    def __str__(self) -> str:
        return f"[{self.low:{self.spec}}, {self.high:{self.spec}}]"


Cell = str | Number | Mean | Interval | None


def number(value: float | None, spec: str = ".2f") -> Number | None:
    return None if value is None else Number(value, spec)


def cell_text(cell: Cell) -> str:
    return BLANK if cell is None else str(cell)


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    synthetic: bool = False

    def on_synthetic_data(self) -> Self:
        return replace(self, caption=f"{self.caption} The data is synthetic.", synthetic=True)

    @property
    def numeric(self) -> list[bool]:
        """By column."""
        return [not any(isinstance(row[column], str) for row in self.rows) for column in range(len(self.header))]

    @property
    def text_rows(self) -> list[list[str]]:
        return [list(self.header), *(list(map(cell_text, row)) for row in self.rows)]

    def without_empty_columns(self) -> Self:
        kept = [column for column in range(len(self.header)) if any(row[column] for row in self.rows)]
        rows = [[row[column] for column in kept] for row in self.rows]
        return replace(self, header=[self.header[column] for column in kept], rows=rows)
