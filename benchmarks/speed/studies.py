"""Whole commands on the CPU, from the command to its results: `short_trials`, `long_trial` and `campaign`."""

import json
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.speed.comparison import Comparison, Run, alternate, time_module
from benchmarks.speed.setting import NO_JITTER, Setting
from orchestrator.planning.plan import TrialMaker, make_plan
from orchestrator.planning.study import resolve_study
from orchestrator.store.store import Store
from trainables.errors import InputError
from trainables.progress import cores
from trainables.storage.disk import DiskPlace
from trainables.trial import Trial

SAMPLE_PROTOCOL = (
    *("model.scale=n", "model.weights=none", "train.imgsz=192", "train.batch=8", "train.accumulate=1"),
    *("train.optimizer=adamw", "train.lr=0.002", "train.patience=0"),
)
SMALL = ("data.train_pairs=20", "data.test_pairs=4", "train.epochs=1", "train.imgsz=64")


@dataclass(frozen=True)
class Commands:
    """Studies that are run in turn, from an empty store and an empty cache."""

    studies: Sequence[str]
    overrides: Sequence[str]
    cpus: int = 1  # for each trial


def short_trials(setting: Setting, rounds: int) -> Comparison:
    def commands(number: int) -> Commands:
        seeds = f"seeds={[setting.seed + 2 * number + own for own in range(2)]}"
        return Commands(["position_ablation"], [*_sample(setting), *SAMPLE_PROTOCOL, "train.epochs=3", seeds])

    return _compare(setting, commands, rounds)


def long_trial(setting: Setting, rounds: int) -> Comparison:
    def commands(number: int) -> Commands:
        protocol = [*_sample(setting), *SAMPLE_PROTOCOL, "train.epochs=60", "data.val_fraction=0"]
        return Commands(["seed_stability"], [*protocol, "arms=[baseline]", f"seeds=[{setting.seed + number}]"], cores())

    return _compare(setting, commands, rounds)


def campaign(setting: Setting, rounds: int) -> Comparison:
    studies = ["position_ablation", "module_ablation", "seed_stability"]
    return _compare(setting, lambda number: Commands(studies, [f"seeds=[{setting.seed + number}]"]), rounds)


def plan_trials(study: str, overrides: Sequence[str], scratch: Path) -> list[Trial]:
    resolved = resolve_study(study, overrides)
    return list(make_plan(resolved, TrialMaker(Store(DiskPlace(scratch / "empty")), gpu=False)).trials.values())


def _sample(setting: Setting) -> list[str]:
    if setting.has_own_data or setting.small:
        return []
    if not (folder := os.environ.get("ORCHESTRATOR_TEST_DATA")):
        raise InputError("Set ORCHESTRATOR_TEST_DATA to a folder that holds `llvip`, or give data= and data.root=.")
    return ["data=llvip", f"data.root={Path(folder, 'llvip').resolve()}"]


def _compare(setting: Setting, commands: Callable[[int], Commands], rounds: int) -> Comparison:
    def completed(number: int) -> Commands:
        own = commands(number)
        shared = [*(f"train.{name}={gain}" for name, gain in NO_JITTER.items()), f"resources.cpus={own.cpus}"]
        given = [*own.overrides, *shared, "resources.gpus=0", *(SMALL if setting.small else ()), *setting.overrides]
        return replace(own, overrides=list({text.partition("=")[0]: text for text in given}.values()))

    return alternate(lambda own: _peer(setting, completed(own)), lambda own: _ours(setting, completed(own)), rounds)


def _peer(setting: Setting, commands: Commands) -> Run:
    seconds, scores = 0.0, []
    with tempfile.TemporaryDirectory(dir=setting.scratch) as scratch:
        environment = {"MLFLOW_TRACKING_URI": f"sqlite:///{scratch}/mlflow.db"}
        options = [f"--cpus={commands.cpus}", *(["--reuse-actors"] if setting.peer_reuses_actors else [])]
        for study in commands.studies:
            (folder := Path(scratch, study)).mkdir()
            paths = [
                replace(setting.for_peer(trial), threads=commands.cpus, tracked=True).save(
                    folder / f"{number:03}.trial"
                )
                for number, trial in enumerate(plan_trials(study, commands.overrides, setting.scratch))
            ]
            seconds += time_module("benchmarks.speed.peer.tune", folder, *options, environment=environment)
            scores += [json.loads(path.with_suffix(".json").read_text()) for path in paths]
    return Run(seconds, {"trained": len(scores), "scores": scores})


def _ours(setting: Setting, commands: Commands) -> Run:
    seconds, trained, scores = 0.0, 0, []
    with tempfile.TemporaryDirectory(dir=setting.scratch) as scratch:
        environment = {"ORCHESTRATOR_STORE": f"{scratch}/store", "ORCHESTRATOR_CACHE": f"{scratch}/cache"}
        output = Path(scratch, "summary.json")
        for study in commands.studies:
            arguments = [study, *commands.overrides, "--json", output]
            seconds += time_module("orchestrator.sweep", *arguments, environment=environment)
            summary = json.loads(output.read_text())
            trained += summary["counts"]["trained"]
            scores += [{name: trial["metrics"][name] for name in ("map", "map50")} for trial in summary["trials"]]
    return Run(seconds, {"trained": trained, "scores": scores})
