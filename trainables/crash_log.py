"""Where user code was when its process died of a fatal signal or of `os._exit`."""

import faulthandler
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from trainables.user_paths import PROJECT_PACKAGES, format_user_location, is_inside

_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.MULTILINE)
_CAUSE = re.compile(r"^Fatal Python error: (.*)", re.MULTILINE)


@contextmanager
def log_crashes(path: Path) -> Iterator[None]:
    """If this process dies meanwhile, its stacks are in `path`, in faulthandler's format."""
    exit_process, was_enabled, pid = os._exit, faulthandler.is_enabled(), os.getpid()
    with path.open("w") as log:

        def log_and_exit(status: int) -> NoReturn:
            if os.getpid() == pid and not log.closed:  # a forked process normally ends like this
                print(f"Fatal Python error: os._exit({status})", file=log, flush=True)
                faulthandler.dump_traceback(log)
            exit_process(status)

        faulthandler.enable(log)
        os._exit = log_and_exit
        try:
            yield
        finally:
            os._exit = exit_process
            faulthandler.disable()
            if was_enabled:
                faulthandler.enable(sys.__stderr__ or 2)


def describe_crash(log: str) -> str | None:
    """For example `Segmentation fault (block.py, line 12)`. None if nothing was logged, as after SIGKILL."""
    if not (cause := _CAUSE.search(log)):
        return None
    # A compiled library's own thread has no Python stack, and then no thread is the current one.
    stacks = sorted(log.split("\n\n"), key=lambda stack: "Current thread" not in stack)
    locations = (format_user_location(_parse_frames(stack)) for stack in stacks)
    return cause[1] + next(filter(None, locations), "")


def _parse_frames(stack: str) -> list[tuple[str, int]]:
    """The outermost first, without the program that called this project's code."""
    frames = [(file.encode().decode("unicode_escape"), int(line)) for file, line in _FRAME.findall(stack)][::-1]
    packages = [str(Path(__file__).parents[1] / package) for package in PROJECT_PACKAGES]
    entry = next((index for index, (file, _) in enumerate(frames) if is_inside(file, packages)), 0)
    return frames[entry:]
