"""Running user code in a child process before launch, so that a crash is an error message and leaves no state."""

import gc
import os
import pickle
import re
import signal
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

from trainables.crash_log import describe_crash, log_crashes
from trainables.errors import InputError
from trainables.memory import keep_freed_memory

T = TypeVar("T")

# Once a process has used a GPU, as a notebook may have, torch refuses CUDA and autograd in its forks.
_FORK_FAILURE = re.compile(r"forked subprocess|fork-based multiprocessing|CUDA (driver )?(error: )?initialization")

_is_child = False


def is_fork_failure(error: BaseException) -> bool:
    return _is_child and bool(_FORK_FAILURE.search(str(error)))


def run_forked(function: Callable[[], T], subject: str) -> T:
    """Return its result, or raise its InputError. If it ends its process, the InputError starts with `subject`."""
    if _is_child:
        return function()
    with tempfile.TemporaryDirectory() as directory:
        result_file, log_file = Path(directory, "result"), Path(directory, "crash")
        _flush_output()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about other threads
            pid = os.fork()
        if pid == 0:
            _run_child(function, result_file, log_file)
        status = _wait_for_child(pid)
        if not result_file.exists():
            log = log_file.read_text(errors="replace") if log_file.exists() else ""
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise InputError(f"{subject} ended its process: {describe_crash(log) or cause}")
        kind, value = pickle.loads(result_file.read_bytes())
    if kind == "fork_failure":
        return function()
    if kind == "error":
        raise value
    return value


def _run_child(function: Callable[[], object], result_file: Path, log_file: Path) -> NoReturn:
    global _is_child
    try:
        _is_child = True
        gc.freeze()  # a collection would copy every page, and could finalise the parent's objects
        keep_freed_memory()
        # New streams: another thread may have held a lock of the inherited ones, which then is never released.
        sys.stdout, sys.stderr = (open(number, "w", 1, errors="replace", closefd=False) for number in (1, 2))  # noqa: SIM115
        tempfile.tempdir = str(result_file.parent)  # the parent deletes it
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # the parent's OpenMP threads do not exist here
        with log_crashes(log_file):
            try:
                result: tuple[str, object] = "value", function()
            except Exception as error:
                sent = InputError(str(error)) if isinstance(error, InputError) else RuntimeError(traceback.format_exc())
                result = "fork_failure" if is_fork_failure(error) else "error", sent
        _flush_output()
        (partial := result_file.with_suffix(".partial")).write_bytes(pickle.dumps(result))
        partial.rename(result_file)
    finally:
        os._exit(1 - result_file.exists())


def _wait_for_child(pid: int) -> int:
    try:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except BaseException:  # an interrupt
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        raise


def _flush_output() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
