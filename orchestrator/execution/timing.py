"""Timing a study's detectors once training is over, on a device that Ray gives to nothing else."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

import ray
import torch

from orchestrator.execution.ray_session import is_caller_session
from orchestrator.execution.resources import Allocation, NodeType
from trainables.devices import choose_device
from trainables.evaluation.latency import Timing, time_detectors
from trainables.trial import Trial

ATTEMPTS = 3
PAUSE_SECONDS = 5


def time_trials(trials: Mapping[str, Trial], allocation: Allocation, nodes: Sequence[NodeType]) -> Timing:
    """All in one task, so on one device. It holds a whole GPU or, without one, all the CPUs of a node."""
    gpu = allocation.gpus > 0
    cpus = allocation.cpus if gpu else max(node.cpus for node in nodes)
    task = ray.remote(_time).options(num_cpus=cpus, num_gpus=int(gpu))
    result = task.remote(dict(trials), gpu, max(1, int(allocation.cpus)))
    try:
        return ray.get(result)
    except KeyboardInterrupt:
        if is_caller_session():  # any other session is shut down, which ends its tasks
            ray.cancel(result, force=True)
        raise


def _time(trials: dict[str, Trial], gpu: bool, threads: int) -> Timing:
    torch.set_num_threads(threads)
    device = choose_device(gpu=gpu)
    with ExitStack() as stack:
        for trial in trials.values():
            stack.enter_context(trial.activate_user_code())  # `forward` may import modules or read files
        detectors = {arm: (trial.trained_detector(device), trial.spec.train.imgsz) for arm, trial in trials.items()}
        timing = time_detectors(detectors, device)
        for _ in range(ATTEMPTS - 1):  # Ray knows nothing of other programs, or of its own workers as they exit
            if not timing.idle:
                time.sleep(PAUSE_SECONDS)
                timing = time_detectors(detectors, device)
    return timing
