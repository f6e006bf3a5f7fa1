import pytest
import torch
from torch import nn

from tests.trainables.detectors.test_detectors import TARGETS, images
from trainables.detectors.block import Fused
from trainables.detectors.frame import TwoStream
from trainables.detectors.seeding import seeded


class Plain(nn.Module):
    def __init__(self, channels, stride):
        super().__init__()
        self.built_for = channels, stride
        self.gate = nn.Conv2d(channels, channels, 1)
        nn.init.zeros_(self.gate.weight)

    def forward(self, rgb, ir):
        return rgb + self.gate(ir)


class Demanding(Plain):
    def forward(self, rgb, ir, images, targets):
        self.given = images, targets
        return Fused(super().forward(rgb, ir), losses={"edge": torch.tensor(float(self.built_for[1]))})


class Swapping(Plain):
    def forward(self, rgb, ir):
        return Fused(super().forward(rgb, ir), streams=(ir, rgb))


def build(block):
    with seeded(0):
        return TwoStream(block, "n", classes=2)


def test_a_plain_block_is_built_for_each_level_and_keeps_its_own_initialisation():
    blocks = build(Plain).fusion.values()
    assert [block.built_for for block in blocks] == [(64, 8), (128, 16), (256, 32)]
    assert not any(block.gate.weight.any() for block in blocks)


def test_a_block_gets_what_it_asks_for_and_its_loss_is_averaged_over_levels():
    detector, pair = build(Demanding), images()
    assert detector.losses(pair, TARGETS)["edge"].item() == pytest.approx((8 + 16 + 32) / 3)
    assert detector.fusion["p4"].given[0] is pair
    assert detector.fusion["p4"].given[1] is TARGETS
    detector(pair)
    assert detector.fusion["p4"].given[1] is None


def test_updated_streams_reach_the_deeper_levels():
    (plain, _), (swapped, _) = (build(block).levels(images(), None) for block in (Plain, Swapping))
    assert [torch.equal(plain[layer], swapped[layer]) for layer in plain] == [True, False, False]
