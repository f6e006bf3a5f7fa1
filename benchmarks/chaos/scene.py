"""What the faults strike: a cluster, S3, MLflow, and a driver that is started again whenever it ends early."""

import json
import os
import re
import secrets
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from benchmarks.local.cluster import LocalCluster
from benchmarks.local.mlflow_server import run_mlflow_server
from benchmarks.local.processes import free_ports
from benchmarks.local.s3 import LocalS3

BUCKET = "chaos"
EPOCH_LINE = re.compile(r"\] (?P<trial>.+): epoch (?P<epoch>\d+)/")


class Scene:
    def __init__(self, folder: Path, s3: LocalS3, cluster: LocalCluster, study: Sequence[str]) -> None:
        self.folder, self.s3, self.cluster, self._study = folder, s3, cluster, study
        self.lines: list[str] = []  # of all the drivers
        self.told: dict[str, list[int]] = {}  # by trial: the epoch it starts after, then each that it finishes
        self.keys: dict[str, str] = {}  # the trials, by key
        self.commands = 0
        (self._mlflow_port,) = free_ports(1)
        self.mlflow_uri, self._mlflow = f"http://127.0.0.1:{self._mlflow_port}", ExitStack()
        self._mlflow_token = os.environ["MLFLOW_TRACKING_TOKEN"] = secrets.token_hex()  # for this process too
        self.driver: subprocess.Popen[str] | None = None
        self._listener = threading.Thread()

    @property
    def epochs_reached(self) -> int:
        return sum(max(epochs) for epochs in list(self.told.values()))

    @property
    def is_finished(self) -> bool:
        return self.driver is not None and self.driver.poll() == 0

    def command(self, prefix: str, *more: str) -> list[str]:
        result = ["--json", str(self.folder / f"{prefix}.json")]
        return [
            sys.executable,
            "-m",
            "orchestrator.sweep",
            *self._study,
            f"store=s3://{BUCKET}/{prefix}",
            *more,
            *result,
        ]

    def result(self, prefix: str) -> Any:
        return json.loads((self.folder / f"{prefix}.json").read_text())

    def keep_driving(self) -> None:
        """As a user would: the same command again."""
        if self.driver is not None:
            if self.driver.poll() in (None, 0):
                return
            self._listener.join()
        self.commands += 1
        self.driver = subprocess.Popen(
            self.command("stormy", f"mlflow.uri={self.mlflow_uri}"),
            env=self.cluster.driver_environment | {"MLFLOW_TRACKING_TOKEN": self._mlflow_token},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._listener = threading.Thread(target=self._listen, args=[self.driver.stdout], daemon=True)
        self._listener.start()

    def start_mlflow(self) -> None:
        server = run_mlflow_server(self.folder / "mlflow", self._mlflow_port, self._mlflow_token)
        self.mlflow = self._mlflow.enter_context(server)

    def close(self) -> None:
        self._mlflow.close()
        if self.driver:
            self.driver.kill()
            self.driver.wait()

    def _listen(self, output: IO[str]) -> None:
        for line in output:
            self.lines.append(line)
            if match := EPOCH_LINE.search(line):
                self.told.setdefault(match["trial"], []).append(int(match["epoch"]))
