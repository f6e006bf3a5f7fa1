"""One search against a table, with workers that each take the same time for an epoch."""

import math
from typing import Any

from benchmarks.search.strategies import Strategy
from benchmarks.search.tables import CurveTable


def replay(strategy: Strategy, table: CurveTable, workers: int, budget: int, enough: float = math.inf) -> list[float]:
    """The best score of a finished trial, after each epoch that any worker has trained. It ends early at `enough`.

    Every trial pays for its epochs, even where two points share their nearest curve: real ones would differ.
    """
    running: list[tuple[Any, list[float], int] | None] = [None] * workers
    bests, best = [], 0.0
    for spent in range(budget):
        worker = spent % workers
        for idle in (own for own in range(workers) if running[own] is None):
            name, values = strategy.ask()
            running[idle] = name, table.curve_at(values), 0
        name, curve, epochs = running[worker] or (None, [], 0)
        last = epochs + 1 == len(curve)
        goes_on = strategy.tell(name, curve[: epochs + 1], last=last)
        running[worker] = (name, curve, epochs + 1) if goes_on else None
        best = max(best, *curve) if last else best
        bests.append(best)
        if best >= enough:
            break
    return bests


def epochs_to(target: float, bests: list[float]) -> float:
    return next((spent for spent, best in enumerate(bests, start=1) if best >= target), math.inf)
