"""Many tensors as one vector for each type. A checkpoint has 2,000, and each would be a copy and a wait of its own."""

import math
from collections import defaultdict

import torch
from torch import Tensor

from trainables.tensors import Tensors

Layout = dict[str, list[tuple[str, list[int]]]]  # by vector: its tensors' names and shapes, in order


def flatten(tensors: Tensors) -> tuple[dict[str, Tensor], Layout]:
    """The vectors are copies on the host. Four dimensions are taken channels-last, as they lie in memory."""
    parts: dict[str, list[Tensor]] = defaultdict(list)
    layout: Layout = defaultdict(list)
    with torch.no_grad():
        for name, tensor in tensors.items():
            vector = f"{tensor.dtype} {tensor.device}"
            parts[vector].append((tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor).reshape(-1))
            layout[vector].append((name, list(tensor.shape)))
        return {vector: torch.cat(own).cpu() for vector, own in parts.items()}, layout


def unflatten(vectors: Tensors, layout: Layout) -> dict[str, Tensor]:
    tensors = {}
    for vector, members in layout.items():
        parts = vectors[vector].split([math.prod(shape) for _, shape in members])
        for (name, shape), part in zip(members, parts, strict=True):
            is_4d = len(shape) == 4
            tensors[name] = part.view(shape[0], *shape[2:], shape[1]).permute(0, 3, 1, 2) if is_4d else part.view(shape)
    return tensors
