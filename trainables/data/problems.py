"""What was dropped, clipped, converted or renamed while a dataset was read."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple


class Problem(NamedTuple):
    kind: str  # follows a count, as in "3 boxes clipped to the image"
    text: str  # names the file, and the reason
    amount: int = 1


def by_kind(problems: Iterable[Problem]) -> dict[str, list[Problem]]:
    kinds = defaultdict(list)
    for problem in problems:
        kinds[problem.kind].append(problem)
    return kinds


def summarise(problems: Iterable[Problem], most_of_a_kind: int) -> tuple[str, ...]:
    """A full dataset has thousands of clipped boxes."""
    lines = []
    for kind, own in by_kind(problems).items():
        if len(own) > most_of_a_kind:
            total = sum(problem.amount for problem in own)
            lines.append(f"{total:,} {kind}. `orchestrator check-data` lists them all; these are the first:")
        lines += [problem.text for problem in own[:most_of_a_kind]]
    return tuple(lines)


def printable(text: str) -> str:
    """A file's name need not be UTF-8, as after unpacking an archive from another locale."""
    return text.encode(errors="backslashreplace").decode()
