"""How many epochs each strategy needs to reach what stock Ray Tune reaches. `python -m benchmarks.search`."""

import argparse
import math
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np
import optuna

from benchmarks.search.replay import epochs_to, replay
from benchmarks.search.strategies import Ours, Stock, Strategy
from benchmarks.search.tables import NAMES, CurveTable
from orchestrator.commands.options import add_json, write_json
from orchestrator.report.columns import format_columns

WORKERS = (1, 8)
WHOLE_TRIALS = 20  # the stock search's budget
PATIENCE = 3  # times that budget, after which a strategy has not reached the target
STRATEGIES: dict[str, Callable[[CurveTable, int], Strategy]] = {
    "stock": Stock,
    "stock, defaults first": partial(Stock, defaults_first=True),
    "stock, Ultralytics' ASHA": partial(Stock, grace_period=10, reduction_factor=3),
    "random": partial(Ours, sampler="random", pruner="none"),
    "ours, no pruning": partial(Ours, pruner="none"),
    "ours": Ours,
}


def compare(name: str, workers: int, seeds: int) -> list[dict[str, object]]:
    """The target is the stock search's median result. Ratios are to the stock search's median epochs to that target."""
    table = CurveTable.read(name)
    budget = WHOLE_TRIALS * table.epochs
    target = median(replay(Stock(table, seed), table, workers, budget)[-1] for seed in range(seeds))
    epochs = {
        label: [
            epochs_to(target, replay(make(table, own), table, workers, PATIENCE * budget, target))
            for own in range(seeds)
        ]
        for label, make in STRATEGIES.items()
    }
    quartiles = {label: np.quantile(own, [0.25, 0.5, 0.75], method="inverted_cdf") for label, own in epochs.items()}
    return [
        {
            "table": name,
            "workers": workers,
            "strategy": label,
            "target": round(target, 2),
            "epochs": _finite(own[1], 0),
            "of_budget": _finite(own[1] / budget),
            **{
                key: _finite(own[at] / quartiles["stock"][1])
                for at, key in ((1, "ratio"), (0, "ratio_q1"), (2, "ratio_q3"))
            },
        }
        for label, own in quartiles.items()
    ]


def _finite(value: float, digits: int = 2) -> float | None:
    return round(float(value), digits) if math.isfinite(value) else None


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument("--table", choices=NAMES, help="by default, both")
    parser.add_argument("--seeds", type=int, default=100, help="of the samplers")
    add_json(parser)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    names = [arguments.table] if arguments.table else NAMES
    rows = [row for name in names for workers in WORKERS for row in compare(name, workers, arguments.seeds)]
    cells = [["never" if value is None else str(value) for value in row.values()] for row in rows]
    print(format_columns([list(rows[0]), *cells]))
    write_json(arguments.json, {"synthetic": True, "seeds": arguments.seeds, "rows": rows})


if __name__ == "__main__":
    main()
