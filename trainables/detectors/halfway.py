"""Halfway fusion (Liu et al., 2016): two streams up to P3, CBS₁([R; T]), then one stream."""

from collections.abc import Mapping
from copy import deepcopy
from typing import ClassVar

import torch
from torch import Tensor

from trainables.data.batches import Targets
from trainables.detectors.concat import mixer
from trainables.detectors.detector import Detector, ModelSettings, modality_input
from trainables.detectors.frame import use_yolo_batch_norm
from trainables.detectors.seeding import scope
from trainables.detectors.yolo import (
    BACKBONE,
    TAPS,
    LevelMaps,
    YoloDetector,
    named_part,
    output_channels,
    run_part,
    yolo_layers,
)

P3 = min(TAPS)


class Halfway(ModelSettings):
    reimplementation: ClassVar[bool] = True

    def assemble(self, classes: int) -> Detector:
        return HalfwayDetector(self.scale, classes)


class HalfwayDetector(YoloDetector):
    def __init__(self, scale: str, classes: int) -> None:
        layers = yolo_layers(scale, classes)
        super().__init__(layers)
        apart, together = BACKBONE[: P3 + 1], BACKBONE[P3 + 1 :]
        self.rgb = named_part("rgb", layers, apart)
        self.ir = named_part("ir", deepcopy(layers[: len(apart)]), apart)
        self.joint = named_part("joint", layers, together)
        channels = output_channels(layers[P3])
        with scope("fusion.p3"):
            self.mix = mixer(2 * channels, channels)
        use_yolo_batch_norm(self)

    def levels(self, images: Tensor, targets: Targets | None) -> tuple[LevelMaps, Mapping[str, Tensor]]:
        streams = [run_part(self.get_submodule(name), modality_input(images, name))[P3] for name in self.modalities]
        fused = self.mix(torch.cat(streams, dim=1))
        return {P3: fused} | run_part(self.joint, fused), {}
