"""What the checks of a user's class share: their inputs, and the way that they name a fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor, nn

from trainables.data.batches import Targets
from trainables.data.pack import CHANNELS
from trainables.detectors.block import STRIDES, call_block, level_name
from trainables.detectors.frame import LEVELS
from trainables.detectors.user_model import UserBlock, UserModel
from trainables.detectors.yolo import output_channels, yolo_layers
from trainables.errors import InputError
from trainables.user_importer import UserCodeError, describe_user_error

M = TypeVar("M", bound=nn.Module)

BATCH = 2
JITTER = 0.1


class FaultError(Exception):
    """Completes a sentence about the user's class."""


def describe_target(model: UserModel) -> str:
    module_name = model.target.rpartition(".")[0]
    paths = [module.path for module in model.user_class.code.modules if module.name == module_name]
    return f"{model.target} in {paths[0]}" if paths else model.target


@contextmanager
def blaming(model: UserModel, stride: int | None = None) -> Iterator[None]:
    subject = describe_target(model) + (f" at {level_name(stride).upper()}" if stride else "")
    try:
        yield
    except FaultError as error:
        raise InputError(f"{subject} {error}") from None
    except (UserCodeError, InputError) as error:
        raise InputError(f"{subject}: {error}") from None
    except Exception as error:
        raise InputError(f"{subject} raised {describe_user_error(error)}") from None


@contextmanager
def checking(model: UserModel, stride: int | None = None) -> Iterator[None]:
    """The code runs as in training, where it can read only what is in its key."""
    with blaming(model, stride), model.user_class.code.activate(strict=True):
        yield


def block_shapes(model: UserBlock, classes: int) -> list[tuple[int, int]]:
    """The channels and the stride of each level that has the block."""
    channels = _get_level_channels(model.scale, classes)
    return [(channels[level], STRIDES[level]) for level in channels if level in model.levels]


@cache
def _get_level_channels(scale: str, classes: int) -> dict[str, int]:
    layers = yolo_layers(scale, classes)
    return {level: output_channels(layers[number]) for number, level in LEVELS.items()}


def run_block(channels: int, stride: int, block: nn.Module, images: Tensor, targets: Targets | None) -> list[Tensor]:
    """All its outputs, for random feature maps."""
    shape = (BATCH, channels, *(side // stride for side in images.shape[2:]))
    rgb, ir = (channels_last(torch.randn(shape, device=images.device)) for _ in range(2))
    fused = call_block(block, rgb, ir, images, targets)
    return [fused.map, *(fused.streams or ()), *fused.losses.values()]


@torch.no_grad()
def randomised(module: M) -> M:
    """Zeros come alive. Other values keep their sign, since one may be a temperature or a variance."""
    for _, parameter in trainable(module):
        parameter += JITTER * torch.randn_like(parameter) * torch.where(parameter == 0, 1, parameter)
    return module


def trainable(module: nn.Module) -> list[tuple[str, Tensor]]:
    return [(name, parameter) for name, parameter in module.named_parameters() if parameter.requires_grad]


def channels_last(x: Tensor) -> Tensor:
    """As in training, where a `view` that assumes the usual layout fails."""
    return x.contiguous(memory_format=torch.channels_last)


def probe_images(width: int, height: int, device: torch.device | None = None) -> Tensor:
    return channels_last(torch.rand(BATCH, CHANNELS, height, width, device=device))


def probe_targets(imgsz: int) -> Targets:
    """Three sizes of object in the second image. The first has none, so that padding, which points at it, shows."""
    boxes = imgsz * torch.tensor([[0.1, 0.1, 0.25, 0.3], [0.5, 0.4, 0.9, 0.7], [0.05, 0.05, 0.95, 0.95]])
    return Targets(torch.ones(3, dtype=torch.long), torch.zeros(3, dtype=torch.long), boxes)
