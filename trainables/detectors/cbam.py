"""CBAM (Woo et al., 2018) on the joined maps: a gate for each channel, then one for each position."""

from pydantic import Field
from torch import nn

from trainables.detectors.attention_unit import AttentionUnit


class Cbam(AttentionUnit):
    reduction: int = Field(16, ge=1, le=64)
    """How much the channel gate narrows."""

    def unit(self, channels: int) -> nn.Module:
        from timm.layers.cbam import CbamModule

        return CbamModule(channels, rd_channels=max(1, channels // self.reduction))
