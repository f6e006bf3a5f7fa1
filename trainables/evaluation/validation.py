"""The score that picks the epoch. It is apart from the other metrics because it can change a trial's weights."""

from collections.abc import Sequence

import torch

from trainables.data.dataset import Split
from trainables.data.pack import Pack
from trainables.data.settings import BatchSettings
from trainables.detectors.detector import Detector
from trainables.evaluation.matching import match, mean_precision, precision_table
from trainables.evaluation.predict import Corruption, predict
from trainables.evaluation.truth import Detections, Truth


class Validation:
    """A split, ready to be predicted on again and again."""

    def __init__(self, split: Split, classes: Sequence[str], settings: BatchSettings) -> None:
        self.pack = Pack(split, settings.imgsz)
        self.truth = Truth.of_split(split, classes)
        self.batch = 2 * settings.batch  # without gradients, twice the batch fits

    def predict(self, detector: Detector, device: torch.device, corrupt: Corruption | None = None) -> Detections:
        return predict(detector, self.pack, self.batch, self.truth.detection_limit, device, corrupt)

    def score(self, detector: Detector, device: torch.device) -> dict[str, float]:
        table = precision_table(match(self.truth, self.predict(detector, device)))
        return {"map": mean_precision(table) or 0.0, "map50": mean_precision(table[0]) or 0.0}
