"""`validation`: what each side does after every epoch, on the CPU, with the forward pass left out.

The peer is also spared its validation loss, which we do not compute.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from ultralytics.data import build_dataloader

from benchmarks.speed.apart import Side, apart
from benchmarks.speed.bare_trial import bare_trial
from benchmarks.speed.comparison import Comparison, Run, alternate, quickest
from benchmarks.speed.peer.files import index_of
from benchmarks.speed.peer.trial import PeerTrial, in_percent
from benchmarks.speed.replay import Replay, invent_outputs, on_canvas
from benchmarks.speed.setting import Setting
from trainables.data.pack import Pack
from trainables.evaluation.predict import canvas_corners
from trainables.evaluation.validation import Validation
from trainables.progress import cores
from trainables.trial import Trial
from trainables.worker import prepare_process


def validation(setting: Setting, rounds: int) -> Comparison:
    dataset = setting.dataset
    trial = bare_trial(setting, replace(dataset, train=dataset.test, val=dataset.val or dataset.test), setting.scratch)
    peer_trial = replace(setting.for_peer(trial), threads=cores())
    with apart(_peer, trial, peer_trial, setting.scratch / "peer") as peer, apart(_ours, trial) as ours:
        return alternate(peer, ours, rounds)


def _outputs(trial: Trial) -> list[Tensor]:
    dataset, spec = trial.dataset, trial.spec
    return list(invent_outputs(Pack(dataset.val, spec.train.imgsz), len(dataset.classes), spec.seed))


def _timed(validate: Callable[[], dict[str, float]]) -> Run:
    started = time.perf_counter()
    scores = validate()
    return Run(time.perf_counter() - started, {"scores": [scores]})


def _ours(trial: Trial) -> Side:
    prepare_process()
    torch.set_num_threads(cores())
    prepared = Validation(trial.dataset.val, trial.dataset.classes, trial.spec.train)
    placed = torch.stack(list(map(on_canvas, _outputs(trial), canvas_corners(prepared.pack))))
    detector: Any = trial.spec.model.build(len(trial.dataset.classes), trial.spec.seed)
    detector.forward = Replay(list(placed.split(prepared.batch))).forward
    return lambda _: _timed(lambda: prepared.score(detector, torch.device("cpu")))


def _peer(trial: Trial, peer_trial: PeerTrial, folder: Path) -> Side:
    """The first round finds the best number of workers for its loader."""
    trainer, outputs = peer_trial.trainer(folder), _outputs(trial)
    trainer._setup_train()
    loader = trainer.test_loader
    model: Any = Replay(
        [
            torch.stack([on_canvas(outputs[index_of(file)], pad) for file, (_, pad) in zip(*own, strict=True)])
            for own in ((batch["im_file"], batch["ratio_pad"]) for batch in loader)
        ]
    )
    model.names, model.loss = trainer.data["names"], lambda *_: (None, {})
    trainer.ema.ema, trainer.loss_items, trainer.epoch = model, {}, 0
    loaders = {
        f"{workers} workers": build_dataloader(loader.dataset, loader.batch_size, workers, shuffle=False)
        for workers in sorted({0, 1, min(cores(), 8)})
    }

    def validate(way: str) -> dict[str, float]:
        trainer.validator.dataloader = loaders[way]
        return in_percent(trainer.validator(trainer))

    def run(_: int) -> Run:
        best = quickest({way: _timed(partial(validate, way)) for way in loaders})
        for slower in loaders.keys() - {best.details["way"]}:
            del loaders[slower]
        return best

    return run
