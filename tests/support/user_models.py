"""A user's detector that trains in milliseconds, and into which a test inserts its own statements."""

import json
import textwrap

MODEL = """\
import json, os, sys
from pathlib import Path
import torch
from trainables.detectors.detector import Detector
HERE = Path(__file__).parent

class Model(Detector):
    def __init__(self, classes, variant="a"):
        super().__init__()
        self.stem, self.steps = torch.nn.Conv2d(4, 1, 8, 8), torch.nn.Parameter(torch.zeros(()))
        self.register_buffer("values", torch.tensor(get_values(variant), dtype=torch.float))

    def forward(self, images):
        return self.stem(images)

    def losses(self, images, targets):
        on_step(is_training=self.steps.item() > 0.15)  # no check before launch moves a weight this far
        return {"loss": (self.steps - 2).square() + 1e-6 * self(images).square().mean()}

    def detect(self, images, suppression):
        return [torch.tensor([[1.0, 1, 9, 9, get_score(), 0]]) for _ in images]

def get_values(variant): return [0]
def on_step(is_training): pass
def get_score(): return 0.5
"""
FIRST_LINE = MODEL.count("\n") + 1  # of a test's own source
STUDY = """
seeds: 1
data: {train_pairs: 16, test_pairs: 2, val_fraction: 0.25}
train: {epochs: 2, batch: 6, lr: 0.1, lrf: 1, warmup_epochs: 0, weight_decay: 0, mosaic: 0}
resources: {gpus: 0, concurrent: 1}
"""


def write_user_study(directory, source="", files=None, modules=("mine",)):
    """`source` follows the model in mine.py, and replaces its functions. There is an arm for each of `modules`."""
    arms = {module: {"model._target_": f"{module}.Model"} for module in modules}
    contents = {"mine.py": MODEL + textwrap.dedent(source), "study.yaml": f"{STUDY}arms: {json.dumps(arms)}\n"}
    for name, text in (contents | (files or {})).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory / "study.yaml"


def read_code_digests(workspace, key):
    return json.loads((workspace.store / "trials" / key / "spec.json").read_text())["code"]
