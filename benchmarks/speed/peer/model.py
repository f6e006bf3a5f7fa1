"""One of our networks inside Ultralytics' own model class, as a fork would have it. The loss is Ultralytics'."""

from typing import Any

from torch import Tensor, nn
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.torch_utils import initialize_weights

from trainables.data.pack import CHANNELS
from trainables.detectors.yolo import YoloDetector


class PeerModel(DetectionModel):  # type: ignore[misc]
    def __init__(self, network: YoloDetector, classes: int) -> None:
        nn.Module.__init__(self)
        self.network = network
        self.yaml = {"nc": classes, "channels": CHANNELS}
        self.stride = self.model[-1].stride
        self.model[-1].dynamic = False  # as it comes: it keeps its anchors
        initialize_weights(self)  # and its activations work in place

    @property
    def model(self) -> Any:
        """Ultralytics looks here for the layers to fuse, and takes the last for the head."""
        return nn.ModuleList([self.network, *self.network.head.values()])

    def _predict_once(self, images: Tensor, *_: object) -> Any:
        return self.network(images)
