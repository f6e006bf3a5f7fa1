"""YOLOv5 on one modality, as Ultralytics builds it today: with YOLOv8's anchor-free head and loss."""

from trainables.detectors.detector import ULTRALYTICS_ASSETS, Detector, Modality, ModelSettings
from trainables.detectors.single_stream import SingleStream


class Yolov5(ModelSettings):
    modality: Modality = "rgb"
    """The one that it sees."""

    def assemble(self, classes: int) -> Detector:
        return SingleStream(self.modality, self.scale, classes, version="v5")

    def official_weights(self) -> str:
        return f"{ULTRALYTICS_ASSETS}/yolov5{self.scale}u.pt"
