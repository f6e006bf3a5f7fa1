"""Early fusion: one stream on the stacked input."""

from collections.abc import Mapping

from torch import Tensor

from trainables.data.batches import Targets
from trainables.data.pack import CHANNELS
from trainables.detectors.detector import Detector, ModelSettings
from trainables.detectors.yolo import BACKBONE, LevelMaps, YoloDetector, named_part, run_part, yolo_layers


class Early(ModelSettings):
    def assemble(self, classes: int) -> Detector:
        return EarlyDetector(self.scale, classes)


class EarlyDetector(YoloDetector):
    def __init__(self, scale: str, classes: int) -> None:
        layers = yolo_layers(scale, classes, input_channels=CHANNELS)
        super().__init__(layers)
        self.joint = named_part("joint", layers, BACKBONE)

    def levels(self, images: Tensor, targets: Targets | None) -> tuple[LevelMaps, Mapping[str, Tensor]]:
        return run_part(self.joint, images), {}
