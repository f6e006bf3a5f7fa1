"""Fetching the log that a worker left on its node when it died."""

from contextlib import suppress
from pathlib import Path

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from trainables.job import Word

TIMEOUT_SECONDS = 20


def fetch_crash_log(word: Word) -> str | None:
    """`word` is the worker's latest. The log is deleted. None if it has none, or its node does not answer."""

    def take_log(path: str) -> str | None:  # nested, so that Ray sends it by value and its process imports no torch
        with suppress(OSError):
            text = Path(path).read_text(errors="replace")
            Path(path).unlink()
            return text
        return None

    if word.crash_log and word.node:
        on_node = NodeAffinitySchedulingStrategy(word.node, soft=False)
        task = ray.remote(take_log).options(num_cpus=0, max_retries=0, scheduling_strategy=on_node)
        with suppress(RayError):
            return ray.get(task.remote(word.crash_log), timeout=TIMEOUT_SECONDS)
    return None
