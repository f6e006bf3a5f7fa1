"""Fixed middle fusion, both papers' baseline."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import C2f, Conv

from trainables.data.batches import Targets
from trainables.detectors.block import STRIDES, BlockFactory, Fused, call_block
from trainables.detectors.detector import Detector, ModelSettings
from trainables.detectors.frame import TwoStream
from trainables.detectors.seeding import scope


class Concat(ModelSettings):
    def assemble(self, classes: int) -> Detector:
        return TwoStream(ConcatBlock, self.scale, classes)


class ConcatBlock(nn.Module):
    """CBS₁([R; T]), followed at P3 by a C2f."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.mix = mixer(2 * channels, channels)
        self.c2f = _c2f_at_p3(channels, stride)

    def forward(self, rgb: Tensor, ir: Tensor) -> Tensor:
        return self.c2f(self.mix(torch.cat([rgb, ir], dim=1)))


def mixer(input_channels: int, channels: int) -> nn.Module:
    """CBS₁. Of the baseline's shape, it starts from the baseline's weights."""
    with scope("mix"):
        return Conv(input_channels, channels, 1)


def then_c2f(make_block: BlockFactory) -> BlockFactory:
    """Keep the baseline's C2f at P3, so that a block differs from the baseline in its fusion alone."""
    return lambda channels, stride: _ThenC2f(make_block(channels, stride), _c2f_at_p3(channels, stride))


class _ThenC2f(nn.Module):
    def __init__(self, block: nn.Module, c2f: nn.Module) -> None:
        super().__init__()
        self.block = block
        self.c2f = c2f

    def forward(self, rgb: Tensor, ir: Tensor, images: Tensor, targets: Targets | None) -> Fused:
        fused = call_block(self.block, rgb, ir, images, targets)
        return replace(fused, map=self.c2f(fused.map))


def _c2f_at_p3(channels: int, stride: int) -> nn.Module:
    with scope("c2f"):
        return C2f(channels, channels, n=1) if stride == STRIDES["p3"] else nn.Identity()
