"""The block interface.

A block is an `nn.Module` built from its level's channels and stride, whose `forward(rgb, ir)` maps two (B, C, H, W)
maps to one. It asks for more by naming further parameters in `forward`:

- `images`: the input pair, (B, 4, H, W);
- `targets`: the batch's `Targets` in training, and None otherwise.

To update the streams or add a loss, it returns a `Fused` in place of the map.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from torch import Tensor, nn

from trainables.data.batches import Targets
from trainables.settings import AnyCase

BlockFactory = Callable[[int, int], nn.Module]  # (channels, stride)

STRIDES = {"p3": 8, "p4": 16, "p5": 32}
Level = Annotated[Literal["p3", "p4", "p5"], AnyCase]


def level_name(stride: int) -> str:
    return next(name for name, own in STRIDES.items() if own == stride)


@dataclass(frozen=True)
class Fused:
    map: Tensor
    streams: tuple[Tensor, Tensor] | None = None  # what the visible and thermal backbones go on from
    losses: Mapping[str, Tensor] = field(default_factory=dict)  # each is averaged over the levels that give it


def call_block(block: nn.Module, rgb: Tensor, ir: Tensor, images: Tensor, targets: Targets | None) -> Fused:
    """Give the block what it asks for."""
    offered, asked = {"images": images, "targets": targets}, inspect.signature(type(block).forward).parameters
    output = block(rgb, ir, **{name: value for name, value in offered.items() if name in asked})
    return output if isinstance(output, Fused) else Fused(output)
