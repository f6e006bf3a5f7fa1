"""Efficient channel attention (Wang et al., 2020) on the joined maps: a gate from a 1-D convolution across channels."""

from torch import nn

from trainables.detectors.attention_unit import AttentionUnit


class Eca(AttentionUnit):
    def unit(self, channels: int) -> nn.Module:
        from timm.layers import EcaModule

        return EcaModule(channels)
