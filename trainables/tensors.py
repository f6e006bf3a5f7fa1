"""Named tensors: their digest, and their files, which load without running pickled code."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

Tensors = Mapping[str, Tensor]


def digest_tensors(tensors: Tensors) -> str:
    """Covers names, types, shapes and values, but not the device or the memory layout."""
    hasher = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        hasher.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        hasher.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def snapshot(tensors: Tensors) -> dict[str, Tensor]:
    """Contiguous copies on the host, which later training cannot change."""
    return {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }


def as_safetensors(tensors: Tensors) -> bytes:
    return safetensors.torch.save(snapshot(tensors))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    with safetensors.safe_open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
