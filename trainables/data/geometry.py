"""Scale, shift and flip: one map from canvas to image, applied to both modalities and to the boxes.

A map is a row (zoom_x, zoom_y, shift_x, shift_y), taking a point p to zoom · p + shift. A negative zoom is a flip.
"""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from trainables.data.dataset import Boxes
from trainables.data.pack import GREY
from trainables.data.settings import BatchSettings

# Ultralytics' rules for a box that augmentation has left too small or too cut to learn from.
MIN_SIDE = 2
MIN_VISIBLE_SHARE = 0.1
MAX_ASPECT = 100

SAMPLING_MARGIN = 1  # bilinear sampling also reads a neighbour


def draw_map(random: np.random.Generator, focus: NDArray[np.float64], settings: BatchSettings) -> NDArray[np.float32]:
    """A random map that brings the canvas point `focus` near the middle of the image."""
    flips = np.where(random.random(2) < (settings.fliplr, settings.flipud), -1, 1)
    zoom = flips * random.uniform(1 - settings.scale, 1 + settings.scale)
    middle = settings.imgsz * random.uniform(0.5 - settings.translate, 0.5 + settings.translate, 2)
    return np.concatenate([zoom, middle - zoom * focus]).astype(np.float32)


def seen_part(mapping: NDArray[np.float32], imgsz: int) -> tuple[slice, slice]:
    """The rows and columns of the canvas that the image is sampled from."""
    zoom_x, zoom_y, shift_x, shift_y = mapping.tolist()

    def span(zoom: float, shift: float) -> slice:
        first, last = sorted((-shift / zoom, (imgsz - shift) / zoom))
        return slice(max(int(first) - SAMPLING_MARGIN, 0), max(int(last) + 1 + SAMPLING_MARGIN, 0))

    return span(zoom_y, shift_y), span(zoom_x, shift_x)


def map_boxes(boxes: Boxes, mapping: NDArray[np.float32], imgsz: int) -> Boxes:
    corners = np.sort(boxes[:, 1:].reshape(-1, 2, 2) * mapping[:2] + mapping[2:], axis=1)
    visible = corners.clip(0, imgsz)
    sides, full_sides = visible[:, 1] - visible[:, 0], corners[:, 1] - corners[:, 0]
    kept = (
        (sides.min(axis=1) > MIN_SIDE)
        & (sides.prod(axis=1) > MIN_VISIBLE_SHARE * full_sides.prod(axis=1))
        & (sides.max(axis=1) < MAX_ASPECT * sides.min(axis=1))
    )
    return np.concatenate([boxes[kept, :1], visible[kept].reshape(-1, 4)], axis=1)


def map_canvases(canvases: Tensor, mappings: Tensor, imgsz: int) -> Tensor:
    """uint8 canvases (B, H, W, 4) and their maps (B, 4) to images (B, 4, imgsz, imgsz) in 0..1."""
    _, height, width, _ = canvases.shape
    centres = torch.arange(imgsz, device=canvases.device) + 0.5
    source = (centres - mappings[:, 2:, None]) / mappings[:, :2, None]  # (B, x and y, imgsz)
    x, y = source[:, 0] * (2 / width) - 1, source[:, 1] * (2 / height) - 1
    grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), dim=-1)
    # Sampling pads with zeros, so grey is made zero for the while.
    centred = canvases.permute(0, 3, 1, 2).float().sub_(GREY)
    return F.grid_sample(centred, grid, align_corners=False).add_(GREY).div_(255)
