"""Keeping a side in a process of its own between rounds: each sets threads and the allocator as it sees fit."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import ParamSpec

from benchmarks.speed.comparison import Run

P = ParamSpec("P")
Side = Callable[[int], Run]

_prepared: list[Side] = []


@contextmanager
def apart(prepare: Callable[P, Side], *arguments: P.args, **keywords: P.kwargs) -> Iterator[Side]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(_prepare, prepare, arguments, keywords).result()
        yield lambda number: process.submit(_run, number).result()


def _prepare(prepare: Callable[..., Side], arguments: tuple[object, ...], keywords: dict[str, object]) -> None:
    sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115  (for Ultralytics' progress bars, until the process ends)
    multiprocessing.set_start_method("fork", force=True)  # as a user's script starts its loader's workers
    _prepared.append(prepare(*arguments, **keywords))


def _run(number: int) -> Run:
    return _prepared[0](number)
