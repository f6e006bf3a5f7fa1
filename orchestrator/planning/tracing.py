"""Finding the files and modules that a user's class uses with given settings, which its key must cover."""

from functools import partial

import torch

from orchestrator.planning.forking import is_fork_failure, run_forked
from orchestrator.planning.probing import (
    blaming,
    block_shapes,
    describe_target,
    probe_images,
    probe_targets,
    run_block,
)
from orchestrator.planning.recorder import Recorder, Usage
from orchestrator.planning.weights import Pretrained
from trainables.detectors.detector import ModelSettings, Suppression
from trainables.detectors.seeding import seeded
from trainables.detectors.user_model import UserBlock, UserModel
from trainables.digests import digest
from trainables.user_importer import UserCodeError


def trace_model(model: ModelSettings, classes: int, imgsz: int, pretrained: Pretrained | None = None) -> ModelSettings:
    """`model` with all that its code reads when it is built and run. A built-in model is returned as it is."""
    if not isinstance(model, UserModel):
        return model
    recorder: Recorder = model.user_class.code.namespace.recorder
    key = digest(model.target, model.effective(), classes, imgsz, pretrained and pretrained.digest)
    if key not in recorder.traces:
        shapes = block_shapes(model, classes) if isinstance(model, UserBlock) else []
        trace = partial(_trace, model, recorder, shapes, classes, imgsz, pretrained)
        usage = run_forked(trace, describe_target(model))
        if usage.has_written:  # later runs may read the file, if it is a cache
            usage = run_forked(trace, describe_target(model))
        with blaming(model):  # a module that it may import later can have a syntax error
            recorder.traces[key] = recorder.collect_code(usage)
    return model.with_code(recorder.traces[key])


def _trace(
    model: UserModel,
    recorder: Recorder,
    shapes: list[tuple[int, int]],
    classes: int,
    imgsz: int,
    pretrained: Pretrained | None,
) -> Usage:
    with blaming(model), recorder.activate(), seeded(0):
        try:
            if isinstance(model, UserBlock):
                _run_blocks(model, shapes, imgsz)
            else:
                _run_detector(model, classes, imgsz, pretrained)
        except Exception as error:
            # Any other is reported by the check before launch or, for a point of a search, by its trial.
            if isinstance(error, UserCodeError) or is_fork_failure(error):
                raise
    return recorder.get_usage()


def _run_blocks(model: UserBlock, shapes: list[tuple[int, int]], imgsz: int) -> None:
    images = probe_images(imgsz, imgsz)
    for channels, stride in shapes:
        run_block(channels, stride, block := model.block(channels, stride).train(), images, probe_targets(imgsz))
        with torch.no_grad():
            run_block(channels, stride, block.eval(), images, None)


def _run_detector(model: UserModel, classes: int, imgsz: int, pretrained: Pretrained | None) -> None:
    detector, images = model.assemble(classes), probe_images(imgsz, imgsz)
    if pretrained:
        detector.load_pretrained(pretrained.tensors)
    detector.train().losses(images, probe_targets(imgsz))
    with torch.no_grad():
        detector.eval().detect(images[:1], Suppression(0.001, 0.7, 10))
