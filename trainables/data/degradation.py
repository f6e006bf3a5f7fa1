"""What weather and sensors do to a pair. Each function takes images (N, 4, H, W) in 0..1, and a strength for each."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

THERMAL_NOISE_SHARE = 0.5
AIRLIGHT = 0.8
MODALITY_CHANNELS = {"rgb": slice(0, 3), "ir": slice(3, 4)}


def drop(images: Tensor, modality: str) -> Tensor:
    """A dead sensor gives black."""
    dropped = images.clone()
    dropped[:, MODALITY_CHANNELS[modality]] = 0
    return dropped


def add_noise(images: Tensor, sigmas: Tensor, normal: Tensor) -> Tensor:
    """`normal` is standard normal noise of the images' shape."""
    noise = normal * sigmas[:, None, None, None]
    noise[:, 3:] *= THERMAL_NOISE_SHARE
    return (images + noise).clamp(0, 1)


def add_haze(images: Tensor, densities: Tensor) -> Tensor:
    """A veil over the visible image that hides this share of it. Thermal sees through."""
    veiled = images[:, :3] + densities[:, None, None, None] * (AIRLIGHT - images[:, :3])
    return torch.cat([veiled, images[:, 3:]], dim=1)


def blur(images: Tensor, motions: Tensor, longest: float) -> Tensor:
    """Both cameras move by `motions` (N, 2), in pixels, during the exposure. None is longer than `longest`."""
    taps = math.ceil(longest) + 1
    total = torch.zeros_like(images)
    for tap in range(taps):
        total += _moved(images, motions * ((tap + 0.5) / taps - 0.5))
    return total / taps


def shift_thermal(images: Tensor, offsets: Tensor) -> Tensor:
    """The thermal image moves by `offsets` (N, 2), in pixels."""
    return torch.cat([images[:, :3], _moved(images[:, 3:], offsets)], dim=1)


def _moved(images: Tensor, offsets: Tensor) -> Tensor:
    height, width = images.shape[2:]
    x, y = (
        (torch.arange(side, device=images.device) + 0.5 - offsets[:, axis, None]) * (2 / side) - 1
        for axis, side in enumerate((width, height))
    )
    grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), dim=-1)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)
