"""Plain YOLO on one modality."""

from collections.abc import Mapping

from torch import Tensor

from trainables.data.batches import Targets
from trainables.detectors.detector import Detector, ModelSettings, modality_input
from trainables.detectors.yolo import BACKBONE, LevelMaps, YoloDetector, named_part, run_part, yolo_layers


class Rgb(ModelSettings):
    def assemble(self, classes: int) -> Detector:
        return SingleStream("rgb", self.scale, classes)


class Ir(ModelSettings):
    def assemble(self, classes: int) -> Detector:
        return SingleStream("ir", self.scale, classes)


class SingleStream(YoloDetector):
    def __init__(self, modality: str, scale: str, classes: int, version: str = "v8") -> None:
        layers = yolo_layers(scale, classes, version=version)
        super().__init__(layers)
        self.modalities = (modality,)
        # Named as in the two-stream frame, where this modality's backbone starts from the same weights.
        self.add_module(modality, named_part(modality, layers, BACKBONE))

    def levels(self, images: Tensor, targets: Targets | None) -> tuple[LevelMaps, Mapping[str, Tensor]]:
        (modality,) = self.modalities
        return run_part(self.get_submodule(modality), modality_input(images, modality)), {}
