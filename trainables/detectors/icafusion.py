"""ICAFusion (Shen et al., 2024): shrink both maps, enhance each under the other's queries, and join them."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables.detectors.attention import CrossAttention
from trainables.detectors.concat import mixer
from trainables.detectors.detector import Detector, ModelSettings
from trainables.detectors.frame import TwoStream
from trainables.detectors.token_grid import TokenGrid, as_map, shrink

GRIDS = {8: 20, 16: 16, 32: 10}  # cells a side, by stride
HEADS = 8


class IcaFusion(ModelSettings):
    reimplementation: ClassVar[bool] = True

    def assemble(self, classes: int) -> Detector:
        return TwoStream(IcaFusionBlock, self.scale, classes)


class IcaFusionBlock(nn.Module):
    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        side = GRIDS[stride]
        self.rgb_shrinking, self.ir_shrinking = MixedPooling(side), MixedPooling(side)
        self.rgb_tokens, self.ir_tokens = TokenGrid(channels, side), TokenGrid(channels, side)
        self.rgb_enhancement, self.ir_enhancement = Enhancement(channels), Enhancement(channels)
        self.mix = mixer(2 * channels, channels)

    def forward(self, rgb: Tensor, ir: Tensor) -> Tensor:
        rgb_grid, ir_grid = self.rgb_shrinking(rgb), self.ir_shrinking(ir)
        rgb_tokens, ir_tokens = self.rgb_tokens(rgb_grid), self.ir_tokens(ir_grid)
        rgb = rgb + as_map(self.rgb_enhancement(rgb_tokens, ir_tokens), rgb_grid, rgb)
        ir = ir + as_map(self.ir_enhancement(ir_tokens, rgb_tokens), ir_grid, ir)
        return self.mix(torch.cat([rgb, ir], dim=1))


class MixedPooling(nn.Module):
    """Spatial feature shrinking: a learned mix of average and max pooling."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side
        self.shares = nn.Parameter(torch.full((2,), 0.5))

    def forward(self, x: Tensor) -> Tensor:
        return self.shares[0] * shrink(x, self.side, F.avg_pool2d) + self.shares[1] * shrink(x, self.side, F.max_pool2d)


class Enhancement(nn.Module):
    """Cross-modal enhancement of one stream's tokens (B, N, C): its own keys and values, the other's queries."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.own_norm, self.other_norm = nn.LayerNorm(channels), nn.LayerNorm(channels)
        self.attention = CrossAttention(channels, channels, HEADS)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, 4 * channels), nn.GELU(), nn.Linear(4 * channels, channels)
        )
        self.coefficients = nn.Parameter(torch.ones(4))

    def forward(self, own: Tensor, other: Tensor) -> Tensor:
        alpha, beta, gamma, delta = self.coefficients
        own = alpha * own + beta * self.attention(self.other_norm(other), self.own_norm(own))
        return gamma * own + delta * self.feed_forward(own)
