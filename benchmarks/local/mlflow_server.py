"""The MLflow server of a cluster's head, as a child process."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from benchmarks.local.processes import wait_until


@contextmanager
def run_mlflow_server(directory: Path, port: int, token: str) -> Iterator[subprocess.Popen[bytes]]:
    """Yield once the server answers. Clients need `token` in MLFLOW_TRACKING_TOKEN."""
    command = [sys.executable, "-m", "orchestrator.tracking.head_server", str(directory), f"store={directory}/notes"]
    server = subprocess.Popen([*command, f"--port={port}"], env=os.environ | {"MLFLOW_TRACKING_TOKEN": token})

    def is_ready() -> bool:
        if server.poll() is not None:
            raise subprocess.CalledProcessError(server.returncode, command)
        with suppress(requests.RequestException):
            return requests.get(f"http://127.0.0.1:{port}/health", {"token": token}, timeout=10).ok
        return False

    try:
        wait_until(is_ready, pause=0.2)
        yield server
    finally:
        server.terminate()
        server.wait()
