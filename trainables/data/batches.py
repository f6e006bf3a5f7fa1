"""Training batches. The host copies tiles and moves boxes; all work on pixels runs on the training device.

A batch is a function of (seed, epoch, step), so every arm of a seed sees the same ones, before and after a resume.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainables.data.colour import draw_jitter, jitter_colours
from trainables.data.geometry import draw_map, map_boxes, map_canvases, seen_part
from trainables.data.pack import CHANNELS, GREY, Pack
from trainables.data.robust import degrade
from trainables.data.settings import BatchSettings
from trainables.devices import staged, staging_buffer
from trainables.digests import derive_seed

LEFT_AND_ABOVE = np.array([(1, 1), (0, 1), (1, 0), (0, 0)])  # a mosaic's tiles, from its middle

_Laid = tuple[int, int, int]  # a pair's index, and the x and y of its corner on the canvas


class Targets(NamedTuple):
    """The N objects of a batch. In a replayed or compiled step, empty boxes outside the image follow them."""

    image: Tensor  # (N,) index into the batch
    classes: Tensor  # (N,)
    boxes: Tensor  # (N, 4) as x1, y1, x2, y2 in the input's pixels


class Batch(NamedTuple):
    images: Tensor  # (B, 4, H, W): red, green, blue and thermal, in 0..1
    targets: Targets


class _Gathered(NamedTuple):
    canvases: Tensor  # (B, H, W, 4) uint8
    mappings: Tensor  # (B, 4)
    jitters: Tensor  # (B, 4)
    objects: Tensor  # (N, 6): image, class, box


@dataclass(frozen=True)
class Batches:
    pack: Pack
    settings: BatchSettings
    seed: int
    device: torch.device

    def __len__(self) -> int:
        return math.ceil(len(self.pack) / self.settings.batch)

    def epoch(self, epoch: int, *, mosaic: bool) -> Iterator[Batch]:
        gathered = self.gathered(epoch, mosaic=mosaic)
        # The next batch is gathered while this one trains.
        with ThreadPoolExecutor(max_workers=1) as host:
            upcoming = host.submit(next, gathered, None)
            step = 0
            while current := upcoming.result():
                upcoming = host.submit(next, gathered, None)
                yield self._render(current, derive_seed(self.seed, "degrade", epoch, step))
                step += 1

    def gathered(self, epoch: int, *, mosaic: bool) -> Iterator[_Gathered]:
        """The host's part of an epoch."""
        order = np.random.default_rng(derive_seed(self.seed, "order", epoch)).permutation(len(self.pack))
        for step in range(len(self)):
            indices = order[step * self.settings.batch : (step + 1) * self.settings.batch]
            yield self._gather(indices, np.random.default_rng(derive_seed(self.seed, "augment", epoch, step)), mosaic)

    def _gather(self, indices: NDArray[np.int64], random: np.random.Generator, mosaic: bool) -> _Gathered:
        tiles = 2 if mosaic else 1
        shape = (len(indices), tiles * self.pack.height, tiles * self.pack.width, CHANNELS)
        canvases = staging_buffer(shape, self.device)
        mappings, jitters, objects = [], [], []
        for position, (index, canvas) in enumerate(zip(indices, canvases.numpy(), strict=True)):
            lay_out = self._lay_mosaic if mosaic and random.random() < self.settings.mosaic else self._lay_single
            laid, focus = lay_out(index, random)
            mappings.append(draw_map(random, focus, self.settings))
            jitters.append(draw_jitter(random, self.settings))
            self._paint(laid, canvas, mappings[-1])
            boxes = [self.pack.boxes(tile) + np.array([0, x, y, x, y], dtype=np.float32) for tile, x, y in laid]
            kept = map_boxes(np.concatenate(boxes), mappings[-1], self.settings.imgsz)
            objects.append(np.hstack([np.full((len(kept), 1), position, np.float32), kept]))
        small = (np.stack(mappings), np.stack(jitters), np.concatenate(objects))
        return _Gathered(canvases, *(staged(torch.from_numpy(array), self.device) for array in small))

    def _lay_single(self, index: int, _: np.random.Generator) -> tuple[list[_Laid], NDArray[np.float64]]:
        return [(index, 0, 0)], self.pack.sizes[index] / 2

    def _lay_mosaic(self, index: int, random: np.random.Generator) -> tuple[list[_Laid], NDArray[np.float64]]:
        """Four pairs meet at the canvas's middle. Looking off that middle is the same as moving it."""
        middle = np.array([self.pack.width, self.pack.height])
        tiles = np.array([index, *random.integers(len(self.pack), size=3)])
        corners = middle - self.pack.sizes[tiles] * LEFT_AND_ABOVE
        return np.column_stack([tiles, corners]).tolist(), middle + self.settings.imgsz * random.uniform(-0.5, 0.5, 2)

    def _paint(self, laid: list[_Laid], canvas: NDArray[np.uint8], mapping: NDArray[np.float32]) -> None:
        """Only the part that will be seen, which is about a third of a mosaic. The rest stays undefined."""
        rows, columns = seen_part(mapping, self.settings.imgsz)
        seen = canvas[rows, columns]
        if CHANNELS * self.pack.sizes[[tile for tile, _, _ in laid]].prod(axis=1).sum() < canvas.size:
            seen.fill(GREY)
        for tile, x, y in laid:
            self.pack.paste(tile, seen, x - columns.start, y - rows.start)

    def _render(self, gathered: _Gathered, degradation_seed: int) -> Batch:
        canvases, mappings, jitters, objects = (tensor.to(self.device, non_blocking=True) for tensor in gathered)
        images = map_canvases(canvases, mappings, self.settings.imgsz)
        if self.settings.hsv_h or self.settings.hsv_s or self.settings.hsv_v:
            images = jitter_colours(images, jitters)
        if self.settings.robust:
            images = degrade(images, degradation_seed, self.settings, pixel=float(self.pack.scales.mean()))
        targets = Targets(objects[:, 0].long(), objects[:, 1].long(), objects[:, 2:])
        return Batch(images.contiguous(memory_format=torch.channels_last), targets)
