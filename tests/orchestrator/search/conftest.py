import shutil
from pathlib import Path

import pytest

from tests.support import blobs
from tests.support.in_process import disable_forks, without_ray_mlflow_or_figures

STUDY = """
model._target_: blobs.Blobs
data: {train_pairs: 72, test_pairs: 90, val_fraction: 0.5}
train: {epochs: 8, batch: 18, lr: 0.1, lrf: 1, warmup_epochs: 0, weight_decay: 0, mosaic: 0}
resources: {gpus: 0, concurrent: 1}
search: {trials: 10, space: aim.yaml}
"""


def write_study(workspace):
    shutil.copy(Path(blobs.__file__), workspace.folder)
    (workspace.folder / "blobs.yaml").write_text(STUDY)
    (workspace.folder / "aim.yaml").write_text("model.aim: {low: 0, high: 1, reason: It is best at <b>0.8</b>.}")


def points(finished):
    return [trial for trial in finished.json["trials"] if trial["point"] is not None]


@pytest.fixture
def search(workspace, command, monkeypatch):
    """Runs the Blobs study, or another, without Ray, MLflow or figures."""
    write_study(workspace)
    without_ray_mlflow_or_figures(monkeypatch)
    disable_forks(monkeypatch)
    return lambda *overrides, study="blobs.yaml": command("sweep", study, *overrides)
