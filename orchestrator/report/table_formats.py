"""A table as LaTeX, Markdown or CSV. In each, names stay text whatever characters they hold."""

import csv
import io
import re
from collections.abc import Callable, Sequence

from pylatexenc.latexencode import RULE_DICT, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from orchestrator.report.table import Cell, Interval, Mean, Table, cell_text

LATEX_ROWS = 38
# In characters: the longest text that is not wrapped, and what fits across a column and across a page.
LATEX_UNWRAPPED, LATEX_COLUMN, LATEX_PAGE = 40, 52, 78

_LATEX = UnicodeToLatexEncoder(
    conversion_rules=[
        # LaTeX's default font encoding prints other signs in their places.
        UnicodeToLatexConversionRule(RULE_DICT, {ord("|"): r"\textbar", ord('"'): r"\texttt{\char34}"}),
        "defaults",
    ],
)
_PORTABLE = re.compile(r"[ -~à-ïñ-ýÀ-ÏÑ-Ýßœα-ω†×±−\u2013…²]")  # what compiles with no package or other font encoding


def as_latex(table: Table) -> str:
    """It needs only the booktabs package. A long table is split, since LaTeX would let it run off the page."""
    starts = range(0, len(table.rows), LATEX_ROWS)
    captions = [table.caption, *["Continued."] * (len(starts) - 1)]
    return "\\clearpage\n".join(
        _latex_float(table, table.rows[start : start + LATEX_ROWS], caption)
        for start, caption in zip(starts, captions, strict=True)
    )


def _latex_float(table: Table, rows: Sequence[Sequence[Cell]], caption: str) -> str:
    def line(cells: Sequence[Cell]) -> str:
        # After a line break, LaTeX would take a leading bracket or star as an option.
        return re.sub(r"^[\[*]", r"{\g<0>}", " & ".join(map(_latex_cell, cells))) + r" \\"

    width = sum(max(map(len, column)) + 1 for column in zip(*table.text_rows, strict=True))
    kind = "table*" if width > LATEX_COLUMN else "table"  # across both columns, where a paper has two
    size = "scriptsize" if width > LATEX_PAGE else "footnotesize"
    lines = [
        rf"\begin{{{kind}}}",
        rf"\centering\{size}\setlength{{\tabcolsep}}{{3pt}}",
        rf"\caption{{{_latex_text(caption)}}}\smallskip",
        rf"\begin{{tabular}}{{{_latex_columns(table)}}}",
        r"\toprule",
        line(table.header),
        r"\midrule",
        *map(line, rows),
        r"\bottomrule",
        r"\end{tabular}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def _latex_columns(table: Table) -> str:
    """Long text wraps."""
    longest = [max(map(len, column)) for column in zip(*table.text_rows, strict=True)]
    share = 0.7 if len(longest) == 2 else 0.45 if len(longest) == 3 else 0.2
    return "".join(
        "r" if numeric else "l" if length <= LATEX_UNWRAPPED else rf"p{{{share}\linewidth}}"
        for numeric, length in zip(table.numeric, longest, strict=True)
    )


def _latex_cell(cell: Cell) -> str:
    if cell is None or isinstance(cell, str):
        return "--" if cell is None else _latex_text(cell)
    formula = re.sub(r"e([+-]\d+)", lambda power: rf" \times 10^{{{int(power[1])}}}", str(cell))
    return "$" + formula.replace("±", r"\pm").replace(",", r",\,") + "$"


def _latex_text(text: str) -> str:
    portable = "".join(own if _PORTABLE.match(own) else f"<U+{ord(own):04X}>" for own in " ".join(text.split()))
    return re.sub(r"-(?=-)", "-{}", _LATEX.unicode_to_latex(portable))


def as_markdown(table: Table) -> str:
    def line(cells: Sequence[Cell]) -> str:
        texts = (escape_markdown(cell) if isinstance(cell, str) else cell_text(cell) for cell in cells)
        return f"| {' | '.join(texts)} |"

    rule = f"|{'|'.join('---:' if numeric else '---' for numeric in table.numeric)}|"
    return "\n".join([line(table.header), rule, *map(line, table.rows), "", escape_markdown(table.caption)]) + "\n"


def escape_markdown(text: str) -> str:
    """An underscore inside a word is left alone, as Markdown does."""
    return re.sub(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def as_csv(table: Table) -> str:
    """Numbers are not rounded, and each has a column of its own. The byte-order mark tells Excel that it is UTF-8."""
    columns: list[list[object]] = []
    for title, *cells in zip(table.header, *table.rows, strict=True):
        if any(isinstance(cell, Interval) for cell in cells):
            parts = {" low": "low", " high": "high"}
        else:
            parts = {"": "value", " SD": "sd"} if any(isinstance(cell, Mean) for cell in cells) else {"": "value"}
        for suffix, field in parts.items():
            values = (_inert(cell) if isinstance(cell, str) else getattr(cell, field, None) for cell in cells)
            columns.append([_inert(f"{title}{suffix}"), *values])
    if table.synthetic:  # it has no caption to say so
        columns.append(["data", *["synthetic"] * len(table.rows)])
    file = io.StringIO()
    csv.writer(file).writerows(zip(*columns, strict=True))
    return "\ufeff" + file.getvalue()


def _inert(text: str) -> str:
    """A spreadsheet would run text that starts like a formula, even in quotes."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


FORMATS: dict[str, Callable[[Table], str]] = {"tex": as_latex, "md": as_markdown, "csv": as_csv}
