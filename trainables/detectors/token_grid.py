"""Between a map (B, C, H, W) and the tokens (B, N, C) of a coarser grid, for methods that attend globally."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def shrink(x: Tensor, side: int, pool: Callable[..., Tensor]) -> Tensor:
    """To at most `side` cells a side, by a fixed kernel: adaptive pooling has no deterministic CUDA backward pass."""
    cells = [min(side, length) for length in x.shape[2:]]
    stride = [length // count for length, count in zip(x.shape[2:], cells, strict=True)]
    kernel = [length - (count - 1) * step for length, count, step in zip(x.shape[2:], cells, stride, strict=True)]
    return pool(x, kernel, stride)


def resize(x: Tensor, like: Tensor) -> Tensor:
    return x if x.shape[2:] == like.shape[2:] else F.interpolate(x, like.shape[2:], mode="bilinear")


class TokenGrid(nn.Module):
    """Turns a shrunk map into tokens with learned positions. A smaller map gets the positions resized."""

    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.zeros(1, channels, side, side))

    def forward(self, grid: Tensor) -> Tensor:
        return (grid + resize(self.positions, grid)).flatten(2).transpose(1, 2)


def as_map(tokens: Tensor, grid: Tensor, like: Tensor) -> Tensor:
    """Tokens of `grid`, upsampled to the size of `like`."""
    return resize(tokens.transpose(1, 2).unflatten(2, grid.shape[2:]), like)
