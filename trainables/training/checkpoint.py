"""All of a training's state between two epochs, in one file and at full precision, so that a resume is exact."""

import json
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from trainables.checkpoints import CheckpointFormatError
from trainables.tensors import Tensors, load_tensors, snapshot
from trainables.training.flat import flatten, unflatten
from trainables.training.history import Epoch, best_epoch
from trainables.training.loop import Training


def take_checkpoint(training: Training) -> Callable[[], bytes]:
    """Copies the state now. Returns what makes the file's content of it, which can run while training goes on."""
    optimiser = training.optimiser
    parameters = dict(training.detector.named_parameters())
    groups: dict[str, Tensors] = {
        "model": training.detector.state_dict(),
        "ema": optimiser.ema.ema.state_dict(),
        "optimiser": {
            f"{name}/{slot}": tensor
            for name, parameter in parameters.items()
            for slot, tensor in optimiser.inner.state.get(parameter, {}).items()
        },
    }
    if optimiser.accumulated:
        groups["gradient"] = {name: own.grad for name, own in parameters.items() if own.grad is not None}
    if best_epoch(training.history) < len(training.history):  # otherwise the best weights are the average itself
        groups["best"] = training.best_weights
    progress = {
        "history": [epoch.model_dump() for epoch in training.history],
        "ema_updates": optimiser.ema.updates,
        "accumulated": optimiser.accumulated,
        "scaler": optimiser.scaler.state_dict(),
    }
    tensors = {f"{group}/{name}": tensor for group, members in groups.items() for name, tensor in members.items()}
    vectors, layout = flatten(tensors)
    return partial(safetensors.torch.save, vectors, {"progress": json.dumps(progress), "layout": json.dumps(layout)})


def restore_checkpoint(training: Training, path: Path) -> None:
    vectors, metadata = load_tensors(path)
    if "layout" not in metadata:
        raise CheckpointFormatError(str(path))
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for full_name, tensor in unflatten(vectors, json.loads(metadata["layout"])).items():
        group, _, name = full_name.partition("/")
        groups[group][name] = tensor

    optimiser = training.optimiser
    parameters = dict(training.detector.named_parameters())
    training.detector.load_state_dict(groups["model"])
    optimiser.ema.ema.load_state_dict(groups["ema"])
    training.best_weights = snapshot(groups["best"] or groups["ema"])
    for name, gradient in groups["gradient"].items():
        parameters[name].grad = _beside(parameters[name], gradient)
    for full_name, tensor in groups["optimiser"].items():
        name, _, slot = full_name.partition("/")
        optimiser.inner.state[parameters[name]][slot] = _beside(parameters[name], tensor)

    progress = json.loads(metadata["progress"])
    training.history = [Epoch.model_validate(epoch) for epoch in progress["history"]]
    optimiser.ema.updates = progress["ema_updates"]
    optimiser.accumulated = progress["accumulated"]
    optimiser.scaler.load_state_dict(progress["scaler"])


def _beside(parameter: Tensor, tensor: Tensor) -> Tensor:
    """`tensor` on the parameter's device and in its memory layout: fused optimisers pair elements by address."""
    if tensor.shape == parameter.shape:
        return torch.empty_like(parameter, dtype=tensor.dtype).copy_(tensor)
    return tensor.to(parameter.device, copy=True)
