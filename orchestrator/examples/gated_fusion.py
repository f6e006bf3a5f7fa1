"""A block of your own: at each position, a gate chooses between the two modalities."""

import torch
from torch import Tensor, nn


class GatedFusion(nn.Module):
    replayable = True  # each step runs the same operations, so a GPU may record one and replay it

    def __init__(self, channels: int, reduction: int = 4, kernel: int = 3) -> None:
        super().__init__()
        hidden = channels // reduction
        self.gate = nn.Sequential(
            nn.Conv2d(2 * channels, hidden, kernel, padding="same"),
            nn.SiLU(),
            nn.Conv2d(hidden, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, rgb: Tensor, ir: Tensor) -> Tensor:
        """Two maps (B, C, H, W) in, one out."""
        gate = self.gate(torch.cat([rgb, ir], dim=1))
        return gate * rgb + (1 - gate) * ir
