"""`gpu_trial` and `gpu_study`, each from the start of a process to its results. They need no Ray, MLflow or Hydra."""

import json
import pickle
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks.speed.bare_trial import bare_trial
from benchmarks.speed.comparison import Comparison, Run, alternate, quickest, time_module
from benchmarks.speed.setting import Setting
from trainables.progress import cores
from trainables.trial import Trial

EPOCHS = {"trial": 5, "study": 2}
VALIDATION_SHARE = 0.08  # of the training pairs, as in DroneVehicle
STUDY_TRIALS = 4
TRIAL_CPUS = 4  # ours by default, which up to four trials share; the peer has all the machine's


def gpu_trial(setting: Setting, rounds: int) -> Comparison:
    """Ours is as it comes. The peer's compile option counts if it is quicker, and is given up once it cannot be."""

    def peer(_: int) -> Run:
        ways = {"plain": _peer(setting, EPOCHS["trial"], 1)}
        if not setting.small:
            with suppress(subprocess.TimeoutExpired):
                ways["compiled"] = _peer(setting, EPOCHS["trial"], 1, compiled=True, limit=ways["plain"].seconds)
        return quickest(ways)

    return alternate(peer, lambda _: _ours(setting, EPOCHS["trial"], 1), rounds)


def gpu_study(setting: Setting, rounds: int) -> Comparison:
    """The GPU's seconds for each trial. Ours share it, as they do by default. The peer's do, if that is quicker."""
    trials, epochs = 2 if setting.small else STUDY_TRIALS, EPOCHS["study"]

    def for_each_trial(side: Callable[[Setting, int, int], Run], at_once: int) -> Run:
        run = side(setting, epochs, at_once)
        return replace(run, seconds=run.seconds / at_once)

    return alternate(
        lambda _: quickest({f"{own} at once": for_each_trial(_peer, own) for own in (1, trials)}),
        lambda _: for_each_trial(_ours, trials),
        rounds,
    )


def _trials(setting: Setting, store: Path, epochs: int, count: int) -> list[Trial]:
    dataset = setting.dataset
    val = replace(dataset.val, pairs=dataset.val.pairs[: 1 + int(VALIDATION_SHARE * len(dataset.train))])
    precision = "fp16" if torch.cuda.is_available() else "fp32"
    protocol = {"epochs": epochs, "close_mosaic": 0, "precision": precision}
    protocol |= {"epochs": 1, "imgsz": 64} if setting.small else {}
    return [bare_trial(setting, replace(dataset, val=val), store, seed, **protocol) for seed in range(count)]


def _peer(setting: Setting, epochs: int, count: int, *, compiled: bool = False, limit: float | None = None) -> Run:
    share = max(1, cores() // count)
    gpu, most = torch.cuda.is_available(), min(share, 8)  # Ultralytics' own limit on threads and workers
    with tempfile.TemporaryDirectory(dir=setting.scratch) as scratch:
        paths = [Path(scratch, f"{number}.trial") for number in range(count)]
        for path, trial in zip(paths, _trials(setting, Path(scratch), epochs, count), strict=True):
            replace(setting.for_peer(trial), gpu=gpu, threads=most, workers=most, compile=compiled).save(path)
        return _run("peer", paths, share, limit)


def _ours(setting: Setting, epochs: int, count: int) -> Run:
    with tempfile.TemporaryDirectory(dir=setting.scratch) as scratch:
        trials = _trials(setting, Path(scratch, "store"), epochs, count)
        paths = [Path(scratch, f"{number}.trial") for number in range(count)]
        for path, trial in zip(paths, trials, strict=True):
            path.write_bytes(pickle.dumps(trial))
        return _run("ours", paths, max(1, min(cores(), TRIAL_CPUS) // count))


def _run(side: str, paths: list[Path], threads: int, limit: float | None = None) -> Run:
    """All at once, with nothing packed or compiled beforehand."""
    caches = {name: paths[0].with_name(name.lower()) for name in ("ORCHESTRATOR_CACHE", "TORCHINDUCTOR_CACHE_DIR")}

    def run(path: Path) -> dict[str, Any]:
        began = time.time()
        time_module("benchmarks.speed.bare_process", side, path, threads, environment=caches, limit=limit)
        result = json.loads(path.with_suffix(".json").read_text())
        return result | {"trained": [moment - began for moment in result["trained"]]}

    started = time.perf_counter()
    with ThreadPoolExecutor(len(paths)) as pool:
        scores = list(pool.map(run, paths))
    return Run(time.perf_counter() - started, {"scores": scores})
