"""One trial under Ultralytics' trainer, with the protocol that ours has."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
import ultralytics.data.utils
import ultralytics.engine.trainer
import ultralytics.utils.callbacks
import ultralytics.utils.torch_utils
from ultralytics.models.yolo.detect import DetectionTrainer, DetectionValidator

from benchmarks.speed.peer.model import PeerModel
from trainables.detectors.detector import ModelSettings
from trainables.detectors.yolo import YoloDetector
from trainables.tensors import Tensors
from trainables.training.settings import TrainSettings

SAME_NAMES = (
    *("epochs", "patience", "batch", "imgsz", "lrf", "momentum", "weight_decay", "close_mosaic"),
    *("warmup_epochs", "warmup_momentum", "warmup_bias_lr"),
    *("mosaic", "scale", "translate", "fliplr", "flipud", "hsv_h", "hsv_s", "hsv_v"),
)


def in_percent(metrics: dict[str, float]) -> dict[str, float]:
    return {"map": 100 * metrics["metrics/mAP50-95(B)"], "map50": 100 * metrics["metrics/mAP50(B)"]}


@dataclass(frozen=True)
class PeerTrial:
    model: ModelSettings
    train: TrainSettings
    seed: int
    pretrained: Tensors | None
    data: Path
    validates: bool  # after each epoch
    gpu: bool = False
    threads: int = 1
    workers: int = 8  # on a CPU, Ultralytics uses none
    compile: bool = False
    tracked: bool = False  # by Ultralytics' callbacks for Ray Tune and MLflow

    @classmethod
    def load(cls, path: Path) -> Self:
        return pickle.loads(path.read_bytes())

    def save(self, path: Path) -> Path:
        path.write_bytes(pickle.dumps(self))
        return path

    def run(self, folder: Path, on_epoch: Callable[[], None] = lambda: None) -> dict[str, float]:
        """Returns its test scores, by Ultralytics' evaluator, in percent."""
        trainer = self.trainer(folder)
        trainer.add_callback("on_train_epoch_end", lambda _: on_epoch())
        trainer.train()
        metrics = trainer.metrics
        if self.validates:  # otherwise the trainer's own last validation was on the test split
            settings = {"data": str(self.data), "imgsz": self.train.imgsz, "batch": 2 * self.train.batch, "rect": True}
            settings |= {"split": "test", "plots": False, "device": trainer.args.device, "workers": self.workers}
            metrics = DetectionValidator(save_dir=folder, args=settings)(model=trainer.best)
        return in_percent(metrics)

    def trainer(self, folder: Path) -> Any:
        ultralytics.utils.torch_utils.NUM_THREADS = self.threads  # it would leave a core idle
        torch.set_num_threads(self.threads)
        # Each of these would download a file.
        ultralytics.data.utils.check_font = lambda *_: None
        ultralytics.engine.trainer.check_amp = lambda *_: True
        if not self.tracked:
            ultralytics.utils.callbacks.add_integration_callbacks = lambda _: None

        trainer = DetectionTrainer(overrides=self._settings(folder))
        network = self.model.build(classes := trainer.data["nc"], self.seed)
        if not isinstance(network, YoloDetector):
            raise TypeError(f"Ultralytics cannot train {self.model.target}")
        if self.pretrained is not None:
            network.load_pretrained(self.pretrained)
        trainer.model = PeerModel(network, classes)
        return trainer

    def _settings(self, folder: Path) -> dict[str, object]:
        train = self.train
        return {name: getattr(train, name) for name in SAME_NAMES} | {
            "model": "yolov8n.yaml",  # never read: the trainer is handed its model
            "data": str(self.data),
            "project": str(folder),
            "device": 0 if self.gpu else "cpu",
            "seed": self.seed,
            "optimizer": {"sgd": "SGD", "adamw": "AdamW"}[train.optimizer],
            "lr0": train.lr,
            "cos_lr": True,
            "nbs": train.batch * train.accumulate,
            "val": self.validates,
            "amp": {"fp16": True, "bf16": "bf16"}.get(train.precision, False),
            "compile": self.compile,
            "workers": self.workers,
            "cache": "ram",
            "plots": False,
            "deterministic": False,
        }
