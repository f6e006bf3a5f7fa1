"""DEYOLO (Chen et al., 2024): each modality enhances the other by channel, then by position."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv, DWConv

from trainables.detectors.detector import Detector, ModelSettings
from trainables.detectors.frame import TwoStream

FIRST_C2F = 2
REDUCTION = 16


class Deyolo(ModelSettings):
    reimplementation: ClassVar[bool] = True

    def assemble(self, classes: int) -> Detector:
        return TwoStream(
            lambda channels, stride: DeyoloBlock(channels), self.scale, classes, inserts={FIRST_C2F: DecoupledFocus}
        )


class DeyoloBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.by_channel = ChannelEnhancement(channels)
        self.by_position = PixelEnhancement(channels)

    def forward(self, rgb: Tensor, ir: Tensor) -> Tensor:
        rgb, ir = self.by_position(*self.by_channel(rgb, ir))
        return torch.sigmoid(rgb + ir)


class ChannelEnhancement(nn.Module):
    """DECA: R₁ = R · σ(SE(T) · g), and T₁ likewise."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = Conv(2 * channels, channels, 3)
        hidden = channels // REDUCTION
        self.rgb_excitation, self.ir_excitation = (
            nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.SiLU(), nn.Conv2d(hidden, channels, 1), nn.Sigmoid())
            for _ in range(2)
        )

    def forward(self, rgb: Tensor, ir: Tensor) -> tuple[Tensor, Tensor]:
        shared, rgb_mean, ir_mean = (x.mean((2, 3), keepdim=True) for x in (self.mix(torch.cat([rgb, ir], 1)), rgb, ir))
        return (
            rgb * torch.sigmoid(self.ir_excitation(ir_mean) * shared),
            ir * torch.sigmoid(self.rgb_excitation(rgb_mean) * shared),
        )


class PixelEnhancement(nn.Module):
    """DEPA: R₁ · σ(s + u_T), and T₁ · σ(s + u_R). The maps s and u have one channel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.rgb_summary, self.ir_summary = Conv(channels, 1, 3), Conv(channels, 1, 3)
        self.rgb_saliency, self.ir_saliency = TwoKernels(channels), TwoKernels(channels)

    def forward(self, rgb: Tensor, ir: Tensor) -> tuple[Tensor, Tensor]:
        shared = torch.sigmoid(self.rgb_summary(rgb) + self.ir_summary(ir))  # s
        return rgb * torch.sigmoid(shared + self.ir_saliency(ir)), ir * torch.sigmoid(shared + self.rgb_saliency(rgb))


class TwoKernels(nn.Module):
    """u = CBS₅([CBS₃(x); CBS₇(x)])"""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.near, self.far, self.join = Conv(channels, 1, 3), Conv(channels, 1, 7), Conv(2, 1, 5)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([self.near(x), self.far(x)], dim=1))


class DecoupledFocus(nn.Module):
    """The bi-directional decoupled focus: a chessboard's two colours are convolved apart, by width and by height."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.by_width, self.by_height = Chessboard(channels), Chessboard(channels)
        self.join = nn.Sequential(DWConv(3 * channels, 3 * channels, 3), Conv(3 * channels, channels, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([x, self.by_width(x), self.by_height(x.mT).mT], dim=1))


class Chessboard(nn.Module):
    """Pack each colour of an even-sided map into a half-width map, apply CBS₃, and put the squares back."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.black, self.white = Conv(channels, channels, 3), Conv(channels, channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        even_row = torch.arange(x.shape[2], device=x.device)[:, None] % 2 == 0

        def swap_in_odd_rows(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
            return torch.where(even_row, left, right), torch.where(even_row, right, left)

        black, white = swap_in_odd_rows(x[..., 0::2], x[..., 1::2])
        return torch.stack(swap_in_odd_rows(self.black(black), self.white(white)), dim=4).flatten(3)
