"""Working through many files on all cores, with a line of progress now and then."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
FIRST_LINE_SECONDS = 3
LINE_SECONDS = 10
MOST_THREADS = 32
LARGEST_CHUNK = 32


def cores() -> int:
    return min(len(os.sched_getaffinity(0)), MOST_THREADS)


def map_in_threads(work: Callable[[T], R], items: Sequence[T], doing: str, threads: int | None = None) -> list[R]:
    """For work that releases the interpreter's lock, as decoding, hashing and waiting do. An error stops it."""
    threads = threads or cores()
    size = min(LARGEST_CHUNK, len(items) // (4 * threads) + 1)
    chunks = (items[start : start + size] for start in range(0, len(items), size))
    results: list[R] = []
    due = time.monotonic() + FIRST_LINE_SECONDS
    with ThreadPoolExecutor(threads) as pool:
        for done in pool.map(lambda chunk: list(map(work, chunk)), chunks):
            results += done
            if time.monotonic() > due:
                print(f"{doing}: {len(results):,} of {len(items):,}", file=sys.stderr, flush=True)
                due = time.monotonic() + LINE_SECONDS
    return results
