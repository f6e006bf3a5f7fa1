"""A one-arm study that trains in this process and is mirrored to the real MLflow."""

import shutil
import tempfile
from functools import cache
from pathlib import Path

from mlflow import MlflowClient

from orchestrator.tracking.background import BackgroundMirror
from tests.support.blob_studies import write_blob_study
from tests.support.in_process import without_ray_mlflow_or_figures


@cache
def create_empty_database():
    """Return the content of a new database, since MLflow takes seconds to create one."""
    with tempfile.TemporaryDirectory() as directory:
        MlflowClient(f"sqlite:///{directory}/mlflow.db").search_experiments()
        return Path(directory, "mlflow.db").read_bytes()


def create_mirrored_study(workspace, command, monkeypatch):
    """Return a function that sweeps the study with the given settings."""
    attempt = BackgroundMirror._attempt
    without_ray_mlflow_or_figures(monkeypatch)
    monkeypatch.setattr(BackgroundMirror, "_attempt", attempt)
    monkeypatch.setattr("orchestrator.tracking.background.PAUSE_SECONDS", 0)
    study = write_blob_study(workspace, "mirrored", {"a": {}})
    workspace.store.mkdir()
    (workspace.store / "mlflow.db").write_bytes(create_empty_database())

    def sweep(*settings):
        finished = command("sweep", study, "train.epochs=1", "resources.gpus=0", *settings)
        assert finished.status == 0, finished.err
        return finished

    return sweep


def copy_store(workspace):
    """Return a copy of the store. MLflow caches connections by path, so it opens the copy as a new process would."""
    return shutil.copytree(workspace.store, workspace.folder / "copied store")
