import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest
from torch import nn

from tests.support.models import DETECTORS
from tests.support.trials import CPU
from trainables.detectors.add import Add
from trainables.detectors.concat import Concat
from trainables.detectors.faster_rcnn import FasterRcnn
from trainables.detectors.frame import TwoStream
from trainables.detectors.retinanet import RetinaNet
from trainables.detectors.sim_pcsr import SimPcsr
from trainables.detectors.single_stream import Rgb
from trainables.evaluation.complexity import measure_complexity
from trainables.evaluation.latency import time_detectors


@pytest.mark.parametrize(
    ("model", "millions", "gflops"),
    [
        (Rgb(), 11.138, 28.7),
        (Concat(), 17.03, 43.66),
        (SimPcsr(), 18.19, 55.72),
        (FasterRcnn(), 43.277, 450.815),
        (RetinaNet(), 36.415, 164.183),
    ],
)
@pytest.mark.integration
def test_sizes_are_the_papers(model, millions, gflops):
    complexity = measure_complexity(model.build(5, 0), 640, CPU)
    assert complexity.parameters / 1e6 == pytest.approx(millions, rel=0.01)
    assert complexity.gflops == pytest.approx(gflops, rel=0.03)
    # Two products each: 1,600 selected tokens in two directions, and 100 plain and 121 shifted windows of 64 tokens.
    attention = 4 * 128 * (2 * 1600**2 + 221 * 64**2) / 1e9 if isinstance(model, SimPcsr) else 0
    assert complexity.gflops_total - complexity.gflops == pytest.approx(attention, abs=1e-6)


def test_torchs_own_transformer_layer_is_counted():
    class Attending(nn.Module):
        def __init__(self, channels, stride):
            super().__init__()
            self.layer = nn.TransformerEncoderLayer(channels, 2, 4 * channels, batch_first=True)

        def forward(self, rgb, ir):
            return self.layer((rgb + ir).flatten(2).mT).mT.reshape(rgb.shape)

    plain, own = (measure_complexity(d, 64, CPU) for d in (Add(scale="n").build(2, 0), TwoStream(Attending, "n", 2)))
    levels = [(64, 64), (16, 128), (4, 256)]  # tokens, channels
    assert own.gflops - plain.gflops == pytest.approx(sum(2 * n * 12 * c**2 for n, c in levels) / 1e9)
    assert own.gflops_total - own.gflops == pytest.approx(sum(4 * n**2 * c for n, c in levels) / 1e9)


def test_a_branch_that_only_training_uses_is_not_counted():
    detector = DETECTORS["superyolo"].build(2, 0)
    whole, decoder = (sum(p.numel() for p in part.parameters()) for part in (detector, detector.decoder))
    assert measure_complexity(detector, 64, CPU).parameters == whole - decoder


@pytest.mark.parametrize(("foreign_share", "idle"), [(0, True), (0.1, True), (0.3, False)])
def test_timing_counts_only_other_processes_load(monkeypatch, foreign_share, idle):
    """The system's counters are simulated, since other tests run beside this one."""
    cores = psutil.Process().cpu_affinity()

    def get_cpu_times(percpu):
        own, foreign = time.process_time() / len(cores), foreign_share * time.perf_counter()
        return dict.fromkeys(cores, SimpleNamespace(user=own, nice=0, system=foreign))

    monkeypatch.setattr(psutil, "cpu_times", get_cpu_times)
    monkeypatch.setattr("trainables.evaluation.latency.MIN_SECONDS", 0.2)
    assert time_detectors({"rgb": (Rgb(scale="n").build(2, 0), 64)}, CPU).idle == idle


@pytest.mark.integration
def test_timing_notices_that_something_else_is_using_the_device():
    spin = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
    others = [subprocess.Popen(spin, stdout=subprocess.PIPE) for _ in psutil.Process().cpu_affinity()]
    try:
        for process in others:
            process.stdout.readline()
        timing = time_detectors({"rgb": (Rgb(scale="n").build(2, 0), 64)}, CPU)
    finally:
        for process in others:
            process.kill()
            process.communicate()
    assert not timing.idle
    assert timing.milliseconds["rgb"] > 0
