"""This process's connection to Ray, and whether the caller or this package opened it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

from orchestrator.execution.overrides import override_log_level, restore_environment
from orchestrator.interrupts import defer_interrupts

_is_session_ours = False


def is_caller_session() -> bool:
    """Whether the caller ran `ray.init`. Such a session is used as it is, and left running."""
    return ray.is_initialized() and not _is_session_ours


def reload_auth_token() -> None:
    """Ray keeps the first token and authentication mode that a process reads, also for later sessions."""
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def open_ray_session(**init_options: Any) -> Iterator[None]:
    """Run `ray.init`, and afterwards `ray.shutdown`. Undo what they change in this process."""
    global _is_session_ours
    with override_log_level("ray", logging.ERROR), restore_environment("PYTHONBREAKPOINT"):
        try:
            _is_session_ours = True
            with (
                defer_interrupts(),  # a start that is cut short leaves Ray's processes running
                # Ray has two SIGTERM handlers. The Python one exits, and the C++ one aborts after three seconds.
                patch("ray._private.utils.set_sigterm_handler"),
                patch("ray._private.ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
            ):
                ray.init(logging_level=logging.ERROR, **init_options)
            yield
        finally:
            with defer_interrupts():
                ray.shutdown()
                _is_session_ours = False
