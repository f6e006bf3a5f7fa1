"""Timing two sides in turn, so that a machine whose speed drifts treats both alike."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import Any


@dataclass(frozen=True)
class Run:
    seconds: float
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Comparison:
    peer: list[Run]
    ours: list[Run]

    @property
    def ratios(self) -> list[float]:
        return [peer.seconds / ours.seconds for peer, ours in zip(self.peer, self.ours, strict=True)]

    @property
    def ratio(self) -> float:
        return median(self.ratios)


def alternate(peer: Callable[[int], Run], ours: Callable[[int], Run], rounds: int) -> Comparison:
    """Each side is given the round's number, and they take turns to go first."""
    comparison = Comparison([], [])
    for number in range(rounds):
        sides = [("peer", peer, comparison.peer), ("ours", ours, comparison.ours)]
        for name, side, runs in reversed(sides) if number % 2 else sides:
            runs.append(side(number))
            print(f"  round {number + 1}, {name}: {runs[-1].seconds:.2f} s", file=sys.stderr)
    return comparison


def quickest(runs: Mapping[str, Run]) -> Run:
    """Of several ways to do the same work. The others' times are kept with it."""
    way, run = min(runs.items(), key=lambda item: item[1].seconds)
    return Run(run.seconds, run.details | {"way": way, "ways": {name: own.seconds for name, own in runs.items()}})


def time_module(
    module: str, *arguments: object, environment: Mapping[str, object], limit: float | None = None
) -> float:
    """From the command to its exit. Its output is shown only if it fails."""
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    command, started = [sys.executable, "-m", module, *map(str, arguments)], time.perf_counter()
    ended = subprocess.run(
        command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=limit
    )
    if ended.returncode:
        raise RuntimeError(f"{module} ended with status {ended.returncode}:\n{ended.stdout[-4000:]}")
    return time.perf_counter() - started
