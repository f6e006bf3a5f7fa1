"""A detector's boxes for a whole split, in the source images' pixels."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainables.data.pack import CHANNELS, GREY, Pack
from trainables.detectors.detector import Detector, Suppression
from trainables.devices import staging_buffer
from trainables.evaluation.truth import Detections

CONFIDENCE = 0.001
NMS_IOU = 0.7
STRIDE = 32

Corruption = Callable[[Tensor, Pack, Sequence[int]], Tensor]  # (images, their pack, their indices in it)


def canvas_size(width: int, height: int) -> tuple[int, int]:
    return math.ceil(width / STRIDE) * STRIDE, math.ceil(height / STRIDE) * STRIDE


def canvas_corners(pack: Pack) -> NDArray[np.int64]:
    """Where each pair's top-left corner lies on the canvas."""
    return (np.array(canvas_size(pack.width, pack.height)) - pack.sizes) // 2


def on_canvases(pack: Pack, indices: Sequence[int], corners: NDArray[np.int64], device: torch.device) -> Tensor:
    """These pairs as a detector takes them."""
    width, height = canvas_size(pack.width, pack.height)
    canvases = staging_buffer((len(indices), height, width, CHANNELS), device)
    for index, canvas in zip(indices, canvases.numpy(), strict=True):
        if (pack.sizes[index] < (width, height)).any():
            canvas.fill(GREY)
        pack.paste(index, canvas, *corners[index])
    return canvases.to(device, non_blocking=True).float().div_(255).permute(0, 3, 1, 2)


@torch.inference_mode()
def predict(
    detector: Detector, pack: Pack, batch: int, limit: int, device: torch.device, corrupt: Corruption | None = None
) -> Detections:
    """Always in full precision. Image and category ids are those of `Truth.of_split`."""
    detector.eval()
    suppression = Suppression(CONFIDENCE, NMS_IOU, limit)
    corners = canvas_corners(pack)
    rows = []
    for start in range(0, len(pack), batch):
        indices = range(start, min(start + batch, len(pack)))
        images = on_canvases(pack, indices, corners, device)
        found = detector.detect(corrupt(images, pack, indices) if corrupt else images, suppression)
        owners = np.repeat(indices, [len(boxes) for boxes in found])
        rows.append(np.column_stack([owners, torch.cat(found).cpu().double().numpy()]))

    table = np.concatenate(rows)
    table = table[np.isfinite(table).all(axis=1)]
    owners = table[:, 0].astype(int)
    points = table[:, 1:5].reshape(-1, 2, 2) - corners[owners, None]
    points = points.clip(0, pack.sizes[owners, None]) / pack.scales[owners, None]
    boxes = np.column_stack([points[:, 0], points[:, 1] - points[:, 0]])
    # Rounded before scoring, so that the stored file is short and gives the very same scores.
    return np.column_stack([owners + 1, boxes.round(2), table[:, 5].round(6), table[:, 6] + 1])
