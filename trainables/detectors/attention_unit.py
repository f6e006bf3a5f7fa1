"""The baseline with a standard attention unit on the joined maps: CBS₁(unit([R; T])). The units are timm's."""

from abc import abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from trainables.detectors.concat import ConcatBlock
from trainables.detectors.detector import Detector, ModelSettings
from trainables.detectors.frame import TwoStream


class AttentionUnit(ModelSettings):
    libraries: ClassVar[tuple[str, ...]] = ("timm",)

    @abstractmethod
    def unit(self, channels: int) -> nn.Module:
        """timm is slow to import, so that waits until here."""

    def assemble(self, classes: int) -> Detector:
        def block(channels: int, stride: int) -> nn.Module:
            return AttendedConcat(channels, stride, self.unit(2 * channels))

        return TwoStream(block, self.scale, classes)


class AttendedConcat(ConcatBlock):
    def __init__(self, channels: int, stride: int, unit: nn.Module) -> None:
        super().__init__(channels, stride)
        self.unit = unit

    def forward(self, rgb: Tensor, ir: Tensor) -> Tensor:
        return self.c2f(self.mix(self.unit(torch.cat([rgb, ir], dim=1))))
