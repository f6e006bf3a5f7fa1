"""A Ray cluster on this machine, which listens on loopback, contacts nobody, and ends with the command."""

import os
import secrets
import signal
import site
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from ray._common.utils import get_default_ray_temp_dir

from orchestrator.execution.overrides import override_environment
from orchestrator.execution.ray_session import open_ray_session, reload_auth_token
from trainables.errors import InputError

MAX_RAY_DIRECTORY_BYTES = 43  # a socket's path has at most 107 bytes, and Ray appends up to 64
MIN_FREE_BYTES = 10_000_000  # for Ray's logs
SHORT_TEMP_DIRECTORY = "/tmp"


@contextmanager
def private_cluster(cpus: int, gpus: int) -> Iterator[None]:
    ray_directory = Path(get_default_ray_temp_dir()).absolute()
    with ExitStack() as stack:
        stack.enter_context(_restrict_access())
        try:
            _check_free_space(ray_directory)
            short_directory = stack.enter_context(_shorten_path(ray_directory))
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="orchestrator-home-"))
            # Even with usage statistics off, Ray's head asks the cloud metadata address where it runs, unless its
            # home holds this file. Only Ray's own processes get that home.
            Path(home, "ray_bootstrap_config.yaml").write_text("{}")
            session = open_ray_session(
                address="local",
                num_cpus=cpus,
                num_gpus=gpus,
                include_dashboard=False,
                runtime_env={"env_vars": {"HOME": str(Path.home())}},
                _temp_dir=str(short_directory),
            )
            with override_environment(HOME=home, PYTHONUSERBASE=site.getuserbase()), _block_sighup():
                stack.enter_context(session)
        except OSError as error:
            raise InputError(
                f"Cannot start Ray in the temporary directory {ray_directory}: {error.strerror or error}. "
                "Set RAY_TMPDIR and TMPDIR to a short path on a writable disk that has free space."
            ) from None
        yield


@contextmanager
def _restrict_access() -> Iterator[None]:
    with (
        override_environment(
            RAY_AUTH_MODE="token",  # loopback is open to other users
            RAY_AUTH_TOKEN=secrets.token_hex(32),
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on Linux too, this keeps Ray on loopback
        ),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # this process read that variable on import
    ):
        reload_auth_token()
        yield


def _check_free_space(directory: Path) -> None:
    """Without space, Ray waits until its servers time out. Allocating a file also detects a quota."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=directory if directory.exists() else directory.parent) as probe:
        os.posix_fallocate(probe.fileno(), 0, MIN_FREE_BYTES)


@contextmanager
def _shorten_path(directory: Path) -> Iterator[Path]:
    """Yield `directory`, or a symbolic link to it if the paths of Ray's sockets would be too long."""
    if len(os.fsencode(directory)) <= MAX_RAY_DIRECTORY_BYTES:
        yield directory
        return
    directory.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SHORT_TEMP_DIRECTORY, ignore_cleanup_errors=True) as link_directory:
        link = Path(link_directory, "ray")
        link.symlink_to(directory)
        yield link


@contextmanager
def _block_sighup() -> Iterator[None]:
    """Ray's processes inherit the mask, so a closed terminal signals only the driver, which then shuts them down."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
