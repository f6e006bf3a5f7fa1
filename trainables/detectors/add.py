"""Fusion by addition."""

from torch import Tensor, nn

from trainables.detectors.detector import Detector, ModelSettings
from trainables.detectors.frame import TwoStream


class Add(ModelSettings):
    def assemble(self, classes: int) -> Detector:
        return TwoStream(lambda channels, stride: AddBlock(), self.scale, classes)


class AddBlock(nn.Module):
    def forward(self, rgb: Tensor, ir: Tensor) -> Tensor:
        return rgb + ir
