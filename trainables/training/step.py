"""A batch's losses and gradients, by the quickest way that the detector and the device allow."""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from trainables.data.batches import Batches, Targets
from trainables.detectors.detector import Detector
from trainables.devices import autocast
from trainables.training.replay import Replay
from trainables.training.settings import TrainSettings

ROOM = 4  # times the objects of an average batch, for a mosaic that shows all four of its pairs
OUTSIDE = -1000.0  # where the empty boxes lie

Losses = dict[str, Tensor]


class Step:
    """Compiling and replaying need one shape, so they get targets that are padded with empty boxes.

    An epoch's short last batch, or one with too many objects, runs plainly.
    """

    def __init__(
        self,
        detector: Detector,
        batches: Batches,
        settings: TrainSettings,
        scaler: torch.amp.GradScaler,
        *,
        replayed: bool,
    ) -> None:
        self._settings = settings
        self._room = math.ceil(ROOM * settings.batch * batches.pack.split.objects / len(batches.pack))
        run = partial(_find_gradients, settings.precision, scaler)
        self._plain = partial(run, detector.losses)
        self._fixed: Callable[..., Losses] | None = None
        if settings.compile:
            torch.compiler.reset()  # past a few earlier trials' graphs in this process, torch would stop compiling
            self._fixed = partial(run, torch.compile(detector.losses, dynamic=False))
        self._replay = Replay(self._fixed or self._plain) if replayed else None

    def __call__(self, images: Tensor, targets: Targets) -> Losses:
        """Adds to the parameters' gradients. The losses hold until the next call."""
        fixed = self._replay or self._fixed
        if fixed and len(images) == self._settings.batch and len(targets.boxes) <= self._room:
            return fixed(images, *padded(targets, self._room))
        self.make_room()
        return self._plain(images, *targets)

    def make_room(self) -> None:
        """For other work on the device."""
        if self._replay:
            self._replay.make_room()


def _find_gradients(
    precision: str, scaler: torch.amp.GradScaler, find_losses: Callable[..., Losses], images: Tensor, *targets: Tensor
) -> Losses:
    with autocast(images.device, precision):
        losses = find_losses(images, Targets(*targets))
    scaler.scale(torch.stack(list(losses.values())).sum() * len(images)).backward()
    return {name: loss.detach() for name, loss in losses.items()}


def padded(targets: Targets, length: int) -> Targets:
    spare = length - len(targets.boxes)
    image, classes = (F.pad(column, (0, spare)) for column in (targets.image, targets.classes))
    return Targets(image, classes, F.pad(targets.boxes, (0, 0, 0, spare), value=OUTSIDE))
