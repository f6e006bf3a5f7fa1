"""Dynamic Head's attention (Dai et al., 2021), with the two modalities in place of its pyramid levels."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables.detectors.concat import then_c2f
from trainables.detectors.detector import Detector, ModelSettings
from trainables.detectors.frame import TwoStream

REDUCTION = 4


class Dynamic(ModelSettings):
    reimplementation: ClassVar[bool] = True

    def assemble(self, classes: int) -> Detector:
        return TwoStream(then_c2f(lambda channels, stride: DynamicBlock(channels)), self.scale, classes)


class DynamicBlock(nn.Module):
    """Scale-aware attention weights each modality; task-aware attention shapes their mean."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.importance = nn.Conv2d(channels, 1, 1)
        self.activation = DynamicRelu(channels)

    def forward(self, rgb: Tensor, ir: Tensor) -> Tensor:
        rgb, ir = (x * F.hardsigmoid(self.importance(x.mean((2, 3), keepdim=True))) for x in (rgb, ir))  # π_L
        return self.activation((rgb + ir) / 2)  # π_C


class DynamicRelu(nn.Module):
    """max(α¹x + β¹, α²x + β²), with coefficients for each channel that depend on the map. It starts near a ReLU."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = channels // REDUCTION
        self.coefficients = nn.Sequential(
            nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, 4 * channels, 1), nn.Hardsigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        alpha1, beta1, alpha2, beta2 = (self.coefficients(x.mean((2, 3), keepdim=True)) - 0.5).chunk(4, dim=1)
        return torch.maximum((1 + 2 * alpha1) * x + beta1, 2 * alpha2 * x + beta2)
