"""What torchvision's detectors share: a ResNet with a feature pyramid on one modality, and their lists of dicts.

torchvision is slow to import, so that waits until a detector is built.
"""

from abc import abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor

from trainables.data.batches import Targets
from trainables.detectors.detector import Detector, LoadCounts, Modality, ModelSettings, Suppression, modality_input
from trainables.errors import InputError
from trainables.tensors import Tensors

IMAGENET_WEIGHTS = "https://download.pytorch.org/models"


class ResNetFpn(ModelSettings):
    """Scale n is a small variant on ResNet-18. Every other scale is torchvision's v2 model on ResNet-50."""

    libraries: ClassVar[tuple[str, ...]] = ("torchvision",)

    modality: Modality = "rgb"
    """The one that it sees."""

    @property
    def small(self) -> bool:
        return self.scale == "n"

    @property
    def width(self) -> int:
        """Of the pyramid and the heads."""
        return 64 if self.small else 256

    @property
    def anchor_sides(self) -> list[int]:
        return [(16 if self.small else 32) << level for level in range(5)]

    @property
    def replayable(self) -> bool:
        return False  # torchvision's shapes follow the boxes

    def simplest(self) -> ModelSettings:
        return self if self.small else self.model_copy(update={"scale": "s"})

    def official_weights(self) -> str:
        return f"{IMAGENET_WEIGHTS}/{'resnet18-f37072fd' if self.small else 'resnet50-11ad3fa6'}.pth"

    def stage_channels(self, stage: int) -> int:
        return (32 if self.small else 128) << stage

    def backbone(self, stages: range, **pyramid: Any) -> Any:
        from torchvision.models import resnet18, resnet50
        from torchvision.models.detection.backbone_utils import BackboneWithFPN

        taps = {f"layer{stage}": str(index) for index, stage in enumerate(stages)}
        channels = [self.stage_channels(stage) for stage in stages]
        backbone = BackboneWithFPN(resnet18() if self.small else resnet50(), taps, channels, self.width, **pyramid)
        backbone.register_forward_hook(_in_full_precision)
        return backbone


def _in_full_precision(_: object, __: object, maps: dict[str, Tensor]) -> dict[str, Tensor]:
    """Anchors take the maps' type, and half precision cannot tell neighbouring pixels apart."""
    return {name: level.float() for name, level in maps.items()}


def _keep_size(image: Tensor, labels: object) -> tuple[Tensor, object]:
    return image, labels


class TorchvisionDetector(Detector):
    """`first_label` is the network's number for our class 0."""

    def __init__(self, network: Any, modality: str, first_label: int) -> None:
        super().__init__()
        network.transform.resize = _keep_size  # or it would scale every input to 800 px
        self.network = network
        self.modalities = (modality,)
        self.first_label = first_label

    @abstractmethod
    def suppress_by(self, suppression: Suppression) -> None: ...

    def inputs(self, images: Tensor) -> list[Tensor]:
        return list(modality_input(images, self.modalities[0]))

    def losses(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        real = targets.boxes[:, 2] > targets.boxes[:, 0]  # torchvision refuses a compiled step's empty boxes
        owned = (real & (targets.image == index) for index in range(len(images)))
        labels = [{"boxes": targets.boxes[own], "labels": targets.classes[own] + self.first_label} for own in owned]
        losses = self.network(self.inputs(images), labels)
        return {name.removeprefix("loss_"): loss.float() for name, loss in losses.items()}

    def detect(self, images: Tensor, suppression: Suppression) -> list[Tensor]:
        self.suppress_by(suppression)
        return [
            torch.column_stack([found["boxes"], found["scores"], found["labels"] - self.first_label])
            for found in self.network(self.inputs(images))
        ]

    def load_pretrained(self, weights: Tensors) -> LoadCounts:
        body = self.network.backbone.body
        own = {name: tensor for name, tensor in weights.items() if not name.startswith("fc.")}
        try:
            body.load_state_dict(own)
        except RuntimeError:
            raise InputError(
                "model.weights do not fit: this detector takes the state dict of a ResNet-18 at model.scale=n, "
                "and of a ResNet-50 otherwise."
            ) from None
        return LoadCounts({"backbone": len(own)}, adapted=0, fresh=len(self.state_dict()) - len(own))
