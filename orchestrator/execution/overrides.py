"""Process-wide settings, changed for one block only."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def override_environment(**values: str) -> Iterator[None]:
    with restore_environment(*values):
        os.environ.update(values)
        yield


@contextmanager
def restore_environment(*names: str) -> Iterator[None]:
    previous = {name: os.environ[name] for name in names if name in os.environ}
    try:
        yield
    finally:
        for name in set(names) - previous.keys():
            os.environ.pop(name, None)
        os.environ.update(previous)


@contextmanager
def override_log_level(logger_name: str, level: int) -> Iterator[None]:
    logger = logging.getLogger(logger_name)
    previous_level = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(previous_level)
