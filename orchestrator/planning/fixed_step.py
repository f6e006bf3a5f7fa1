"""What replaying and compiling ask of a user's class. Neither would say that its results were wrong."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from orchestrator.planning.forking import run_forked
from orchestrator.planning.probing import (
    FaultError,
    M,
    block_shapes,
    checking,
    describe_target,
    probe_images,
    probe_targets,
    randomised,
    run_block,
)
from orchestrator.planning.replay_check import ELSEWHERE, obstacle_to_replay
from trainables.data.batches import Targets
from trainables.detectors.detector import Detector
from trainables.detectors.seeding import seeded
from trainables.detectors.user_model import UserBlock, UserModel
from trainables.training.settings import TrainSettings
from trainables.training.step import padded


def check_fixed_step(model: UserModel, classes: int, settings: TrainSettings) -> None:
    if model.replayable:
        import torch._dynamo  # noqa: F401  (the check needs it, and each child process would import it again)
    elif not settings.compile:
        return
    run_forked(partial(_check_model, model, classes, settings.imgsz), describe_target(model))


def _check_model(model: UserModel, classes: int, imgsz: int) -> None:
    if isinstance(model, UserBlock):
        for channels, stride in block_shapes(model, classes):
            with checking(model, stride):
                _check(model, imgsz, partial(model.block, channels, stride), partial(run_block, channels, stride))
    else:
        with checking(model):
            _check(model, imgsz, partial(model.assemble, classes), _detector_step)


def _check(
    model: UserModel, imgsz: int, build: Callable[[], M], step: Callable[[M, Tensor, Targets], list[Tensor]]
) -> None:
    targets = probe_targets(imgsz)
    if model.replayable:
        inputs = probe_images(imgsz, imgsz, ELSEWHERE), Targets(*(column.to(ELSEWHERE) for column in targets))
        if obstacle := obstacle_to_replay(module := build().to(ELSEWHERE), partial(step, module, *inputs)):
            raise FaultError(f"{obstacle}, which a replayed step cannot do. Remove its `replayable = True`.")

    def results(given: Targets) -> list[Tensor]:
        with seeded(0):
            return step(randomised(build()), probe_images(imgsz, imgsz), given)

    pairs = zip(results(targets), results(padded(targets, 4 * len(targets.boxes))), strict=True)
    if not all(torch.allclose(plain, fixed, rtol=1e-3, atol=1e-5, equal_nan=True) for plain, fixed in pairs):
        raise FaultError(
            "takes the empty boxes that end `targets` for objects. Mask those with no width, "
            "or do without `replayable = True` and train.compile."
        )


def _detector_step(detector: Detector, images: Tensor, targets: Targets) -> list[Tensor]:
    return list(detector.losses(images, targets).values())
