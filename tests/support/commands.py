"""Running the product as a user does."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import requests
from mlflow import MlflowClient

SOURCE = Path(__file__).parents[2]
TINY = ["data.train_pairs=20", "data.test_pairs=6", "train.batch=6", "train.epochs=2", "resources.gpus=0"]


@dataclass
class Finished:
    status: int
    out: str
    err: str
    json: dict | None

    @property
    def counts(self):
        return {name: count for name, count in self.json["counts"].items() if count}

    @property
    def verdicts(self):
        return {contrast["arm"]: contrast["verdict"] for contrast in self.json["contrasts"]}

    def report_file(self, name="report.html"):
        return Path(self.json["report"]).parent / name

    def by_trial(self, field):
        return {(trial["arm"], trial["seed"]): trial[field] for trial in self.json["trials"]}


class Workspace:
    """A folder to run commands in, with a store of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.store = folder / "my results"
        self.environment = os.environ | {"ORCHESTRATOR_STORE": str(self.store)}

    def copy_source(self):
        """From now on, commands run a copy of the code that the test may edit."""
        for package in ("orchestrator", "trainables"):
            shutil.copytree(SOURCE / package, self.folder / package, ignore=shutil.ignore_patterns("__pycache__"))
        self.environment["PYTHONPATH"] = str(self.folder)

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def start(self, *arguments, module="orchestrator.sweep", wrapper=()):
        command = [*wrapper, sys.executable, "-m", module, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, text=True, **pipes)

    def sweep(self, *arguments, wrapper=()):
        path = self.folder / "out.json"
        path.unlink(missing_ok=True)
        process = self.start(*arguments, "--json", path, wrapper=wrapper)
        out, err = process.communicate(timeout=1200)
        return Finished(process.returncode, out, err, json.loads(path.read_text()) if path.exists() else None)

    def states(self):
        return [json.loads(path.read_text()) for path in self.store.glob("trials/*/state.json")]


def mlflow_runs(finished, tag="trial_key"):
    """The trials' runs or, with `summary_of`, the summary."""
    client = MlflowClient(finished.json["mlflow"]["uri"])
    experiment = client.get_experiment_by_name(finished.json["mlflow"]["experiment"])
    return [run for run in client.search_runs([experiment.experiment_id] if experiment else []) if tag in run.data.tags]


@contextmanager
def mlflow_ui(workspace, *arguments):
    """Yields the link that `orchestrator ui` prints, and its process."""
    ui = workspace.start("ui", *arguments, "--port=0", module="orchestrator")
    try:
        yield re.search(r"http://\S+", ui.stdout.readline() or ui.stderr.read())[0], ui
    finally:
        ui.terminate()
        ui.wait(30)


def parse_ui_link(link):
    """Return the server's URL, the token and the experiment's id."""
    return re.fullmatch(r"(http://[^/]+)/(?:\?token=(\w+))?#/experiments/(\d+)/.*", link).groups()


def call_ui(link, endpoint, **body):
    """POST to MLflow's REST API as a script does, and return the JSON response."""
    server, token, _ = parse_ui_link(link)
    headers = {"Authorization": f"Bearer {token}"}
    response = requests.post(f"{server}/api/2.0/mlflow/{endpoint}", json=body, headers=headers, timeout=60)
    response.raise_for_status()
    return response.json()


def search_ui_runs(link):
    """Return the runs of the linked experiment, as JSON."""
    return call_ui(link, "runs/search", experiment_ids=[parse_ui_link(link)[2]])["runs"]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def listening_addresses(processes):
    addresses = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            addresses |= {link.laddr.ip for link in process.net_connections() if link.status == psutil.CONN_LISTEN}
    return {address.removeprefix("::ffff:") for address in addresses}
