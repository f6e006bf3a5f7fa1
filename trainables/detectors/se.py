"""Squeeze-and-excitation (Hu et al., 2018) on the joined maps: a gate for each channel, from the channels' means."""

from pydantic import Field
from torch import nn

from trainables.detectors.attention_unit import AttentionUnit


class Se(AttentionUnit):
    reduction: int = Field(16, ge=1, le=64)
    """How much the channel gate narrows."""

    def unit(self, channels: int) -> nn.Module:
        from timm.layers import SEModule

        return SEModule(channels, rd_channels=max(1, channels // self.reduction))
