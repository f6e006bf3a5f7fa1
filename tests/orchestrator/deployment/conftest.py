import shutil

import pytest

from tests.orchestrator.search.conftest import search  # noqa: F401
from tests.support import blobs
from tests.support.in_process import disable_forks, without_ray_mlflow_or_figures

CELLS = """
import torch
from trainables.detectors.detector import Detector
from trainables.detectors.yolo import YoloDetector

class Cells(Detector):
    detect = YoloDetector.detect

    def __init__(self, classes, kernel: tuple[int, int] = (8, 8), noise=0.0):
        super().__init__()
        assert isinstance(kernel, tuple)
        self.cells, self.noise = torch.nn.Conv2d(4, 4 + classes, kernel, kernel), noise

    def forward(self, images):
        from parts.sizes import SIDE

        cells = self.cells(images).flatten(2).sigmoid()
        boxes = SIDE * cells[:, :4]
        return torch.cat([boxes + self.noise * torch.rand_like(boxes) if self.noise else boxes, cells[:, 4:]], 1), None

    def losses(self, images, targets):
        return {"size": self(images)[0].mean() / 1e4}
"""
STUDY = """
seeds: 2
reference: poor
data: {train_pairs: 36, test_pairs: 12, val_fraction: 0.5}
train: {epochs: 1, batch: 2, lr: 0.4, lrf: 1, warmup_epochs: 0, weight_decay: 0, mosaic: 0}
resources: {gpus: 0, concurrent: 1}
arms:
  poor: {model: {_target_: blobs.Blobs, aim: 0.4}}
  good: {model: {_target_: blobs.Blobs, aim: 0.8}}
"""


def write_cells(workspace):
    """A detector of the user's own whose output shows any change of its input. It imports a module only as it runs."""
    (workspace.folder / "parts").mkdir()
    files = {workspace.folder / "cells.py": CELLS, workspace.folder / "parts/sizes.py": "SIDE = 48"}
    for path, text in files.items():
        path.write_text(text)
    return list(files)


def write_study(workspace):
    shutil.copy(blobs.__file__, workspace.folder)
    (workspace.folder / "quick.yaml").write_text(STUDY)
    return "quick.yaml"


def refused(finished, *words):
    assert finished.status == 2
    assert len(finished.err.splitlines()) == 1, finished.err
    assert all(str(word) in finished.err for word in words), finished.err


@pytest.fixture
def sweep(command, monkeypatch):
    without_ray_mlflow_or_figures(monkeypatch)
    disable_forks(monkeypatch)

    def run(*arguments):
        finished = command("sweep", *arguments)
        assert finished.status == 0, finished.err
        return finished

    return run


@pytest.fixture(scope="session")
def _kept():
    return {}


@pytest.fixture
def study(workspace, sweep, _kept, tmp_path_factory):
    """The study `quick`, trained once. Each test gets a copy of its store, and none gets the user's source file."""
    if not _kept:
        finished = sweep(write_study(workspace))
        (workspace.folder / "blobs.py").unlink()
        _kept.update(
            finished=finished, store=shutil.copytree(workspace.store, tmp_path_factory.mktemp("kept") / "store")
        )
    else:
        shutil.copytree(_kept["store"], workspace.store)
    return _kept["finished"]
