"""What a trial's detector costs to run. Its weights have no part in that, so it is known before training."""

from collections.abc import Collection

import torch

from trainables.devices import place
from trainables.evaluation.complexity import measure_complexity
from trainables.evaluation.latency import time_detectors
from trainables.spec import TrialSpec


def measure_costs(spec: TrialSpec, classes: int, names: Collection[str], device: torch.device) -> dict[str, float]:
    """`gflops`, `latency` or both."""
    detector, imgsz = place(spec.model.build(classes, spec.seed), device), spec.train.imgsz
    costs = {}
    if "gflops" in names:
        costs["gflops"] = measure_complexity(detector, imgsz, device).gflops
    if "latency" in names:
        costs["latency"] = time_detectors({spec.key: (detector, imgsz)}, device).milliseconds[spec.key]
    return costs
