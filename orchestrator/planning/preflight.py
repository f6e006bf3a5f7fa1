"""One small forward and backward pass through the user's own code, so that its faults cost seconds and not a night."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from orchestrator.planning.fixed_step import check_fixed_step
from orchestrator.planning.forking import run_forked
from orchestrator.planning.probing import (
    BATCH,
    FaultError,
    M,
    block_shapes,
    channels_last,
    checking,
    describe_target,
    probe_images,
    probe_targets,
    randomised,
    trainable,
)
from trainables.data.dataset import Split
from trainables.data.degradation import MODALITY_CHANNELS
from trainables.data.pack import fitted_sizes
from trainables.detectors.block import STRIDES, Fused, call_block
from trainables.detectors.detector import Detector, Suppression
from trainables.detectors.seeding import seeded
from trainables.detectors.user_model import UserBlock, UserModel
from trainables.detectors.yolo_loss import GAINS
from trainables.evaluation.predict import canvas_size
from trainables.training.settings import TrainSettings

ATTEMPTS = 8  # one draw of weights can leave a ReLU shut by chance
MODALITY_NAMES = {"rgb": "visible", "ir": "thermal"}


@dataclass(frozen=True)
class _Pass:
    """What one backward pass reached."""

    idle_modalities: set[str]
    idle_parameters: set[str]


def check_user_model(model: UserModel, classes: int, settings: TrainSettings, splits: Iterable[Split]) -> None:
    """At the real sizes: the square of training, and the canvas of evaluation, which need not be square."""
    canvases = {canvas_size(*fitted_sizes(split, settings.imgsz).max(axis=0)) for split in splits}
    run_forked(partial(_check_model, model, classes, settings.imgsz, canvases), describe_target(model))
    check_fixed_step(model, classes, settings)


def _check_model(model: UserModel, classes: int, imgsz: int, canvases: set[tuple[int, int]]) -> None:
    if isinstance(model, UserBlock):
        for channels, stride in block_shapes(model, classes):
            with checking(model, stride):
                _check_block(model, channels, stride, imgsz, canvases)
    else:
        with checking(model):
            _check_detector(model, classes, imgsz, canvases)


def _check_block(model: UserBlock, channels: int, stride: int, imgsz: int, canvases: set[tuple[int, int]]) -> None:
    def run(block: nn.Module, width: int, height: int) -> tuple[Fused, dict[str, Tensor]]:
        shape = (BATCH, channels, height // stride, width // stride)
        leaves = {name: channels_last(F.silu(torch.randn(shape))).requires_grad_() for name in MODALITY_NAMES}
        rgb, ir = (leaf.clone() for leaf in leaves.values())
        fused = call_block(
            block, rgb, ir, probe_images(width, height), probe_targets(imgsz) if block.training else None
        )
        _check_fused(fused, rgb.shape)
        if not all(map(torch.equal, (rgb, ir), leaves.values())):
            raise FaultError("changes its input in place, and the backbone goes on from it. Write x = x + y, not +=.")
        return fused, leaves

    def train(block: nn.Module) -> _Pass:
        fused, leaves = run(block, imgsz, imgsz)
        streams = fused.streams if fused.streams and stride < max(STRIDES.values()) else ()
        loss = sum((x * torch.randn_like(x)).mean() for x in (fused.map, *streams)) + sum(fused.losses.values())
        _backward(torch.as_tensor(loss), block, leaves.values())
        idle = {name for name, parameter in trainable(block) if not _is_reached(parameter.grad)}
        return _Pass({name for name, leaf in leaves.items() if not _is_reached(leaf.grad)}, idle)

    block = _judge(lambda: model.block(channels, stride), train)
    with torch.no_grad():
        for width, height in canvases:
            run(block.eval(), width, height)


def _check_detector(model: UserModel, classes: int, imgsz: int, canvases: set[tuple[int, int]]) -> None:
    def train(detector: Detector) -> _Pass:
        images = probe_images(imgsz, imgsz).requires_grad_()
        losses = detector.losses(images, probe_targets(imgsz))
        _check_losses(losses)
        _backward(torch.stack(list(losses.values())).sum(), detector, [images])
        seen = torch.zeros_like(images) if images.grad is None else images.grad
        blind = {name for name in detector.modalities if not seen[:, MODALITY_CHANNELS[name]].any()}
        # A zero gradient is no fault here: a level that is assigned no object learns no boxes.
        return _Pass(blind, {name for name, parameter in trainable(detector) if parameter.grad is None})

    detector = _judge(lambda: model.assemble(classes), train).eval()
    with torch.no_grad():
        detector(probe_images(imgsz, imgsz))
        for width, height in canvases:
            found = detector.detect(probe_images(width, height), Suppression(0.001, 0.7, 10))
            if len(found) != BATCH or any(boxes.ndim != 2 or boxes.shape[1] != 6 for boxes in found):
                raise FaultError("has a wrong shape: `detect` must return one tensor (N, 6) for each image.")


def _judge(build: Callable[[], M], train: Callable[[M], _Pass]) -> M:
    """Gradients are judged on randomised weights, so that a gate that starts at zero passes. Returns a fresh module."""
    with seeded(0):
        fresh = build()
        train(fresh)  # the real initial weights must give no NaN either
    if not all(tensor.isfinite().all() for tensor in fresh.state_dict().values()):
        raise FaultError("holds a NaN or an infinity, which cannot be averaged. Give such a buffer persistent=False.")
    modalities, parameters = set(MODALITY_NAMES), {name for name, _ in trainable(fresh)}
    for attempt in range(ATTEMPTS):
        with seeded(attempt):
            result = train(randomised(build()))
        modalities &= result.idle_modalities
        parameters &= result.idle_parameters
        if not modalities and not parameters:
            return fresh
    if modalities:
        names = " and ".join(MODALITY_NAMES[name] for name in sorted(modalities))
        raise FaultError(f"ignores its {names} input: no gradient reaches it.")
    names = ", ".join(sorted(parameters)[:5])
    raise FaultError(f"has parameters that get no gradient: {names}. Use them, remove them, or freeze them.")


def _check_fused(fused: Fused, shape: torch.Size) -> None:
    for output in (fused.map, *(fused.streams or ())):
        if not isinstance(output, Tensor):
            raise FaultError(f"returns a {type(output).__name__}. Return one map, or a Fused.")
        if output.shape != shape:
            raise FaultError(f"returns the wrong shape: {tuple(output.shape)} for inputs of {tuple(shape)}.")
        if not output.isfinite().all():
            raise FaultError("returns a NaN or an infinity.")
    if taken := fused.losses.keys() & GAINS:
        raise FaultError(f"names a loss '{min(taken)}', as YOLO does. Give it another name.")
    if fused.losses:
        _check_losses(fused.losses)


def _check_losses(losses: object) -> None:
    if not isinstance(losses, Mapping) or not losses:
        raise FaultError("must give its losses as a dict of named scalars.")
    for name, loss in losses.items():
        if not isinstance(loss, Tensor) or loss.ndim:
            raise FaultError(f"gives the loss '{name}' the wrong shape. Return a scalar tensor.")
        if not loss.isfinite():
            raise FaultError(f"gives a NaN or an infinity as the loss '{name}'.")


def _backward(loss: Tensor, module: nn.Module, inputs: Iterable[Tensor]) -> None:
    if loss.requires_grad:
        loss.backward()
    for name, tensor in (*trainable(module), *(("its input", x) for x in inputs)):
        if tensor.grad is not None and not tensor.grad.isfinite().all():
            raise FaultError(f"gives {name} a gradient that is NaN or infinite.")


def _is_reached(gradient: Tensor | None) -> bool:
    return gradient is not None and bool(gradient.any())
