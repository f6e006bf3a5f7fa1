"""Stand-ins for a trained network, which cost next to nothing and give both validators the same boxes to work on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainables.data.pack import Pack
from trainables.detectors.yolo import TAPS

SURE, WEAK, STRAY = 10, 20, 200  # anchors: that were taught an object, that are near one, and others in each image


def invent_outputs(pack: Pack, classes: int, seed: int) -> Iterator[Tensor]:
    """For each pair, YOLO's (4 + classes, anchors): centres and sides in the pack's pixels, then confidences."""
    random = np.random.default_rng(seed)
    anchors = sum(-(-pack.width // stride) * -(-pack.height // stride) for stride in TAPS.values())
    for index in range(len(pack)):
        objects = pack.boxes(index).repeat(SURE + WEAK, axis=0)
        sure = np.arange(len(objects)) % (SURE + WEAK) < SURE
        sides = objects[:, 3:] - objects[:, 1:3]
        errors = random.normal(size=(2, *sides.shape)) * np.where(sure, 0.04, 0.15)[:, None]
        near = np.hstack([objects[:, 1:3] + sides * (0.5 + errors[0]), sides * np.exp(errors[1])])
        strays = np.hstack([random.random((STRAY, 2)) * pack.sizes[index], random.uniform(8, 60, (STRAY, 2))])
        faint = 10 ** random.uniform(-3, -1.5, len(objects) + STRAY)
        levels = np.where(np.append(sure, [False] * STRAY), random.uniform(0.1, 0.9, len(faint)), faint)
        confidences = levels[:, None] * 10 ** random.uniform(-4, -1, (len(levels), classes))
        confidences[np.arange(len(levels)), np.append(objects[:, 0], [0] * STRAY).astype(int)] = levels
        rows = np.hstack([np.vstack([near, strays]), confidences])[:anchors]
        output = np.zeros((anchors, 4 + classes), np.float32)
        output[random.permutation(anchors)[: len(rows)]] = rows
        yield torch.from_numpy(output.T.copy())


class Replay(nn.Module):
    """Whatever it is shown, it gives the next of `batches`, over and over."""

    def __init__(self, batches: list[Tensor]) -> None:
        super().__init__()
        self._batches, self._calls = batches, 0

    def forward(self, *_: Any, **__: Any) -> Tensor:
        self._calls += 1
        return self._batches[(self._calls - 1) % len(self._batches)]


def on_canvas(output: Tensor, corner: Any) -> Tensor:
    """With the pair's top-left corner at this (x, y)."""
    moved = output.clone()
    moved[:2] += torch.tensor(corner)[:, None]
    return moved
