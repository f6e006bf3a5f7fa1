"""Ultralytics' HSV jitter on a batch of pairs. Thermal has no hue or saturation, and gets a brightness of its own."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainables.data.settings import BatchSettings


def draw_jitter(random: np.random.Generator, settings: BatchSettings) -> NDArray[np.float32]:
    """A hue shift in turns, then gains on saturation, visible brightness and thermal brightness."""
    limits = (settings.hsv_h, settings.hsv_s, settings.hsv_v, settings.hsv_v)
    return (random.uniform(-1, 1, 4) * limits + np.array([0, 1, 1, 1])).astype(np.float32)


def jitter_colours(images: Tensor, jitters: Tensor) -> Tensor:
    """Images (B, 4, H, W) in 0..1, and jitters (B, 4)."""
    red, green, blue, thermal = images.unbind(1)
    hue_shift, saturation_gain, value_gain, thermal_gain = jitters[:, :, None, None].unbind(1)

    value = torch.maximum(torch.maximum(red, green), blue)
    chroma = value - torch.minimum(torch.minimum(red, green), blue)
    from_green_or_blue = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sextant = torch.where(value == red, green - blue, from_green_or_blue) / chroma.clamp(min=1e-6) + 6 * hue_shift
    saturation = (chroma / value.clamp(min=1e-6) * saturation_gain).clamp(max=1)
    value = (value * value_gain).clamp(max=1)

    def channel(offset: int) -> Tensor:
        position = (sextant + offset) % 6
        return value * (1 - saturation * torch.minimum(position, 4 - position).clamp(0, 1))

    return torch.stack([channel(5), channel(3), channel(1), (thermal * thermal_gain).clamp(max=1)], dim=1)
