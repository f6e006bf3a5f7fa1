"""The cross-modality fusion transformer (Fang et al., 2021): self-attention over both streams, added back into them."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from trainables.detectors.block import Fused
from trainables.detectors.detector import Detector, ModelSettings
from trainables.detectors.frame import TwoStream
from trainables.detectors.token_grid import TokenGrid, as_map, shrink

GRID = 8
HEADS = 8


class Cft(ModelSettings):
    reimplementation: ClassVar[bool] = True

    layers: int = Field(8, ge=1, le=32)
    """Of each level's transformer."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """In those layers."""

    def assemble(self, classes: int) -> Detector:
        return TwoStream(lambda channels, stride: CftBlock(channels, self), self.scale, classes)


class CftBlock(nn.Module):
    def __init__(self, channels: int, settings: Cft) -> None:
        super().__init__()
        self.rgb_tokens, self.ir_tokens = TokenGrid(channels, GRID), TokenGrid(channels, GRID)
        layers = (
            nn.TransformerEncoderLayer(
                channels, HEADS, 4 * channels, settings.dropout, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(settings.layers)
        )
        self.transformer = nn.Sequential(*layers, nn.LayerNorm(channels))

    def forward(self, rgb: Tensor, ir: Tensor) -> Fused:
        rgb_grid, ir_grid = shrink(rgb, GRID, F.avg_pool2d), shrink(ir, GRID, F.avg_pool2d)
        tokens = torch.cat([self.rgb_tokens(rgb_grid), self.ir_tokens(ir_grid)], dim=1)  # (B, 128, C)
        for_rgb, for_ir = self.transformer(tokens).chunk(2, dim=1)
        rgb, ir = rgb + as_map(for_rgb, rgb_grid, rgb), ir + as_map(for_ir, ir_grid, ir)
        return Fused(rgb + ir, streams=(rgb, ir))
