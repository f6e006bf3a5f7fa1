"""How long a detector takes for one pair, and whether anything else was using the device meanwhile."""

import statistics
import time
from collections.abc import Mapping

import psutil
import torch
from pydantic import BaseModel

from trainables.detectors.detector import Detector
from trainables.devices import describe_device, wait_for
from trainables.evaluation.complexity import plain_pair

WARMUP_ROUNDS = 3
TIMED_ROUNDS = 15
MIN_SECONDS = 1.0  # fast detectors get more rounds, and the system's coarse load counters time to move
GPU_SAMPLE_SECONDS = 1.0  # NVIDIA's driver averages its load over at most this long
MAX_FOREIGN_SHARE = {"cpu": 0.2, "cuda": 0.05}  # an idle Ray cluster takes about a tenth of two cores


class Timing(BaseModel):
    device: str
    milliseconds: dict[str, float]
    idle: bool  # nothing else was using the device


@torch.inference_mode()
def time_detectors(detectors: Mapping[str, tuple[Detector, int]], device: torch.device) -> Timing:
    """The median time of each network alone, at its image size, in full precision.

    They take turns, so that a drift in the device's speed touches all alike.
    """
    inputs = {name: (detector.eval(), plain_pair(imgsz, device)) for name, (detector, imgsz) in detectors.items()}
    seconds: dict[str, list[float]] = {name: [] for name in inputs}
    watch = _GpuLoad(device) if device.type == "cuda" else _CpuLoad()
    rounds, deadline = 0, time.perf_counter() + MIN_SECONDS
    while rounds < WARMUP_ROUNDS + TIMED_ROUNDS or time.perf_counter() < deadline:
        for name, (detector, images) in inputs.items():
            started = time.perf_counter()
            detector(images)
            wait_for(device)
            seconds[name].append(time.perf_counter() - started)
        rounds += 1
    return Timing(
        device=describe_device(device),
        milliseconds={name: 1000 * statistics.median(own[WARMUP_ROUNDS:]) for name, own in seconds.items()},
        idle=watch.foreign_share() <= MAX_FOREIGN_SHARE[device.type],
    )


class _CpuLoad:
    """Other processes' share of this process's cores, from the making of this object."""

    def __init__(self) -> None:
        self._cores = psutil.Process().cpu_affinity() or []
        self._started, self._foreign = time.perf_counter(), self._foreign_seconds()

    def foreign_share(self) -> float:
        return (self._foreign_seconds() - self._foreign) / (time.perf_counter() - self._started) / len(self._cores)

    def _foreign_seconds(self) -> float:
        times = psutil.cpu_times(percpu=True)
        return (
            sum(times[core].user + times[core].nice + times[core].system for core in self._cores) - time.process_time()
        )


class _GpuLoad:
    """The driver does not say whose work it counts, so it is asked while we rest, before and after."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._before = self._at_rest()

    def foreign_share(self) -> float:
        return max(self._before, self._at_rest())

    def _at_rest(self) -> float:
        wait_for(self._device)
        time.sleep(2 * GPU_SAMPLE_SECONDS)
        return torch.cuda.utilization(self._device) / 100
