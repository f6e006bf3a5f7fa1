"""`train.precision=auto` on each GPU model, and fp16 overflow. The trials run in fp16 on the CPU."""

import inspect
import re

import pytest
import torch
from ray._private.accelerators import NvidiaGPUAcceleratorManager
from ultralytics.utils.checks import check_amp

from tests.support.blob_studies import write_blob_study
from tests.support.in_process import without_ray_mlflow_or_figures
from trainables import devices

GPU_NAMES = [
    *("NVIDIA GeForce GTX 1660 SUPER", "GeForce GTX 1650 Ti", "Quadro T2000", "NVIDIA T400 4GB"),
    *("Tesla T4", "NVIDIA RTX A4000", "Quadro RTX 6000", "NVIDIA H100 80GB HBM3"),
]
DETECTOR = """
import math

import torch

from blobs import Blobs


class Unstable(Blobs):
    def __init__(self, classes, fault="none"):
        super().__init__(classes, fault=fault)
        self.norm = torch.nn.BatchNorm2d(8)
        if fault == "activations":
            torch.nn.init.constant_(self.stem.weight, 1e5)

    def forward(self, images):
        features = self.stem(images)
        if self.fault == "gradients" and features.dtype == torch.float16 and features.requires_grad:
            features.register_hook(lambda gradient: gradient * math.inf)
        return self.norm(features)
"""


@pytest.fixture
def install_gpus(monkeypatch):
    def install(*names):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(names))
        monkeypatch.setattr(torch.cuda, "get_device_name", names.__getitem__)

    return install


@pytest.mark.parametrize("name", GPU_NAMES)
def test_fp16_is_unreliable_where_ultralytics_turns_it_off(name):
    pattern = re.search(r'r"(\(nvidia.*)"', inspect.getsource(check_amp))[1]
    expected = not re.search(pattern, name, re.IGNORECASE)
    ray_name = NvidiaGPUAcceleratorManager._gpu_name_to_accelerator_type(name)
    assert devices.is_fp16_reliable(name) == devices.is_fp16_reliable(ray_name) == expected


@pytest.mark.parametrize(("name", "expected"), [("NVIDIA GeForce GTX 1660 SUPER", "fp32"), ("Tesla T4", "fp16")])
def test_auto_is_fp32_if_any_gpu_cannot_run_fp16(workspace, plan, install_gpus, name, expected):
    install_gpus("NVIDIA A100", name)
    planned = plan(write_blob_study(workspace, "study", {"only": {}}), "train.precision=auto")
    assert f"GPU, in {expected}" in planned.out
    assert (name in planned.out) == (expected == "fp32")


def test_auto_fp16_is_refused_by_a_node_that_cannot_run_it(workspace, command, install_gpus, monkeypatch):
    without_ray_mlflow_or_figures(monkeypatch)
    install_gpus("NVIDIA A100")
    monkeypatch.setattr("trainables.training.loop.describe_device", lambda _: "Quadro T1000", raising=False)
    arguments = ["sweep", write_blob_study(workspace, "study", {"only": {}}), "train.epochs=1"]
    refused = command(*arguments, "train.precision=auto")
    assert refused.counts == {"failed": 1}
    (state,) = workspace.states()
    assert (state["outcome"], state["epochs"]) == (None, [])
    assert re.search(r"Quadro T1000.*train\.precision=fp32", state["error"])

    explicit = command(*arguments, "train.precision=fp16")
    assert (explicit.counts, explicit.by_trial("key")) == ({"trained": 1}, refused.by_trial("key"))


@pytest.mark.integration
def test_fp16_overflow_fails_with_a_remedy_and_divergence_is_stored(workspace, command, monkeypatch):
    without_ray_mlflow_or_figures(monkeypatch)
    (workspace.folder / "unstable.py").write_text(DETECTOR)
    study = write_blob_study(
        workspace, "study", {name: {"fault": name} for name in ("activations", "gradients", "nan")}
    )
    arguments = ["sweep", study, "model._target_=unstable.Unstable", "resources.gpus=0"]
    arguments += ["train.batch=1", "train.accumulate=1", "train.epochs=4"]
    finished = command(*arguments, "train.precision=fp16")
    assert finished.status == 1, finished.err
    assert list(finished.by_trial("status").values()) == ["failed", "failed", "diverged"]
    errors = [state["error"] for state in workspace.states() if state["outcome"] is None]
    assert [bool(re.match(r"fp16 overflow.*train\.precision=fp32", error)) for error in errors] == [True, True]
