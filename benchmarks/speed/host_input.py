"""`host_input`: the CPU time in which the host makes an epoch's batches, ready to be copied to a GPU.

The peer's run in one process, so it is not charged for passing batches between workers. Neither side pins memory.
"""

import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.speed.apart import Side, apart
from benchmarks.speed.bare_trial import bare_trial
from benchmarks.speed.comparison import Comparison, Run, alternate
from benchmarks.speed.peer.trial import PeerTrial
from benchmarks.speed.setting import Setting
from trainables.data.batches import Batches
from trainables.data.pack import Pack
from trainables.trial import Trial
from trainables.worker import prepare_process

MOST_PAIRS = 1000  # the peer keeps them all in memory


def host_input(setting: Setting, rounds: int) -> Comparison:
    dataset = setting.dataset
    train = replace(dataset.train, pairs=dataset.train.pairs[:MOST_PAIRS])
    trial = bare_trial(setting, replace(dataset, train=train, val=dataset.test), setting.scratch)
    with apart(_peer, setting.for_peer(trial), setting.scratch / "peer") as peer, apart(_ours, trial) as ours:
        return alternate(peer, ours, rounds)


def _peer(trial: PeerTrial, folder: Path) -> Side:
    trainer = trial.trainer(folder)
    loader = trainer.get_dataloader(trainer.data["train"], trial.train.batch, rank=-1)
    return lambda _: _timed(loader, len(loader.dataset))


def _ours(trial: Trial) -> Side:
    prepare_process()
    spec = trial.spec
    batches = Batches(Pack(trial.dataset.train, spec.train.imgsz), spec.train, spec.seed, torch.device("cpu"))
    return lambda epoch: _timed(batches.gathered(epoch, mosaic=True), len(batches.pack))


def _timed(epoch: Iterable[object], pairs: int) -> Run:
    started = time.process_time()
    for _ in epoch:
        pass
    seconds = time.process_time() - started
    return Run(seconds, {"pairs_a_second": pairs / seconds})
