"""What differs between the CPU and a GPU: the choice of device, transfers, precision and waiting."""

import platform
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from trainables.errors import InputError

M = TypeVar("M", bound=nn.Module)

_HALF_TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
# The models for which Ultralytics' check_amp turns fp16 off. Without the vendor's name, which Ray leaves out.
_UNRELIABLE_FP16_MODELS = re.compile(r"1660|1650|1630|t400|t550|t600|t1000|t1200|t2000|k40", re.IGNORECASE)


def choose_device(*, gpu: bool) -> torch.device:
    """A GPU that Ray only simulates gives the CPU. A real one that torch cannot use is an error: it is on the bill."""
    if gpu and torch.cuda.is_available():
        return torch.device("cuda")
    if gpu and Path("/dev/nvidiactl").exists():
        raise InputError(
            f"This machine has an NVIDIA GPU that torch {torch.__version__} cannot use. "
            "Install the torch build for its driver, or set resources.gpus=0."
        )
    return torch.device("cpu")


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} CPU, threads: {torch.get_num_threads()}"


def is_fp16_reliable(device_name: str) -> bool:
    """False for GTX 16xx and Quadro T cards, on which fp16 gives NaN losses or a mAP of 0."""
    return not _UNRELIABLE_FP16_MODELS.search(device_name)


def place(model: M, device: torch.device) -> M:
    """Channels-last suits tensor cores, and the CPU's convolutions too."""
    return model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def prefer_onednn(model: nn.Module) -> None:
    """On one CPU thread, torch gives a 1×1 convolution a slow kernel unless it is dilated, which changes no sum."""
    for layer in model.modules():
        if type(layer) is nn.Conv2d and layer.kernel_size == (1, 1) and layer.weight.is_cpu:
            layer.dilation = (2, 2)


def staged(tensor: Tensor, device: torch.device) -> Tensor:
    """Pinned for a GPU, so that the copy there does not hold up the host."""
    return tensor.pin_memory() if device.type == "cuda" else tensor


def staging_buffer(shape: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.empty(shape, dtype=torch.uint8, pin_memory=device.type == "cuda")


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, dtype=_HALF_TYPES.get(precision), enabled=precision in _HALF_TYPES)


def on_host(*groups: Mapping[str, Tensor]) -> list[dict[str, float]]:
    """These scalars' values, for one wait."""
    values = iter(torch.stack([scalar.float() for group in groups for scalar in group.values()]).tolist())
    return [{name: next(values) for name in group} for group in groups]


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
