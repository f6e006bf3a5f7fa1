"""Text files with a row of numbers to a line."""

import math
from collections.abc import Iterator

from trainables.data.tree import Tree
from trainables.errors import InputError

TXT = frozenset({".txt"})


def numeric_rows(path: str, tree: Tree, columns: str) -> Iterator[tuple[str, list[float]]]:
    """Each with its file and line, for messages. Between spaces, tabs or semicolons, a comma is a decimal mark."""
    for number, line in enumerate(tree.text(path).splitlines(), start=1):
        fields = line.replace(";", " ").split()
        if "," in line:
            between = len(fields) == 1 or ", " in line
            fields = line.replace(",", " ").split() if between else [own.replace(",", ".") for own in fields]
        if not fields or fields[0].startswith("#"):
            continue
        try:
            numbers = list(map(float, fields))
        except ValueError:
            numbers = [math.nan]
        if not math.isfinite(sum(numbers)):
            raise InputError(
                f"{path}, line {number}: expected only numbers ({columns}), but found '{line.strip()[:60]}'."
            )
        yield f"{path}, line {number}", numbers
