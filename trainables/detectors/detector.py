"""The detector interface: all that the training loop and the evaluator know of a model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import BeforeValidator, Field
from torch import Tensor, nn

from trainables.data.batches import Targets
from trainables.detectors.seeding import scope, seeded
from trainables.errors import InputError
from trainables.numerics.fingerprint import fingerprint_imports
from trainables.numerics.identifiers import BUILT_IN_DETECTORS, get_identifier
from trainables.settings import AnyCase, Settings
from trainables.tensors import Tensors

ULTRALYTICS_ASSETS = "https://github.com/ultralytics/assets/releases/download/v8.4.0"

Modality = Annotated[Literal["rgb", "ir"], AnyCase]


@dataclass(frozen=True)
class Suppression:
    """Which boxes a detector reports."""

    confidence: float
    iou: float
    max_detections: int


@dataclass(frozen=True)
class LoadCounts:
    """What became of a detector's tensors when pretrained weights were loaded."""

    loaded: dict[str, int]  # by part of the detector
    adapted: int  # stems filled from the RGB filters
    fresh: int  # left at their initial values

    def __str__(self) -> str:
        parts = ", ".join(f"{part} {count}" for part, count in self.loaded.items())
        return (
            f"{sum(self.loaded.values())} tensors loaded ({parts}), {self.adapted} adapted, {self.fresh} start afresh"
        )


def modality_input(images: Tensor, modality: str) -> Tensor:
    """One backbone's input. Thermal is repeated to three channels, so that RGB-pretrained stems apply."""
    channels = images[:, :3] if modality == "rgb" else images[:, 3:].expand(-1, 3, -1, -1)
    return torch.empty_like(images[:, :3]).copy_(channels)  # in the layout of `images`


class Detector(nn.Module, ABC):
    """Images are (B, 4, H, W): red, green, blue and thermal in 0..1, with H and W multiples of 32.

    Calling a detector runs its network, without loss or suppression. That is what GFLOPs and latency measure.
    """

    modalities: tuple[str, ...] = ("rgb", "ir")  # those that it looks at

    @abstractmethod
    def losses(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        """Named, weighted scalars. The loop minimises their sum times the batch size, as Ultralytics does."""

    @abstractmethod
    def detect(self, images: Tensor, suppression: Suppression) -> list[Tensor]:
        """For each image, rows of (x1, y1, x2, y2, confidence, class) in the input's pixels."""

    def load_pretrained(self, weights: Tensors) -> LoadCounts:
        raise InputError(f"{type(self).__name__} takes no pretrained weights. Set model.weights=none for it.")

    def inference_parameters(self) -> Iterable[nn.Parameter]:
        """Those that count towards its size: all but a branch that only training uses."""
        return self.parameters()


class ModelSettings(Settings):
    """The `model.*` settings of one detector."""

    libraries: ClassVar[tuple[str, ...]] = ()  # those beside torch and Ultralytics whose layers it trains
    reimplementation: ClassVar[bool] = False  # of a published method, without its authors' code

    scale: Annotated[Literal["n", "s", "m", "l", "x"], AnyCase] = "s"
    """YOLO's width and depth."""
    weights: Annotated[str, BeforeValidator(lambda value: "none" if value is None else value)] = Field(
        "official", min_length=1
    )
    """[`official`, an official name, a path, a URL or `none`](models.md#pretrained-weights). Keys hold a digest of
    the tensors in its place."""

    @abstractmethod
    def assemble(self, classes: int) -> Detector: ...

    def build(self, classes: int, seed: int) -> Detector:
        with seeded(seed), scope("weights"):
            return self.assemble(classes)

    @property
    def target(self) -> str:
        """The stored `model._target_`."""
        return get_identifier(type(self))

    @property
    def replayable(self) -> bool:
        """Whether every training step runs the same operations, so that a GPU can record one and replay it."""
        return True

    def outside_code(self) -> dict[str, str]:
        """The key's entries for code that no numerics version covers."""
        return {} if self.target in BUILT_IN_DETECTORS else fingerprint_imports((type(self).__module__,))

    def official_weights(self) -> str:
        """The URL that `model.weights=official` stands for."""
        return f"{ULTRALYTICS_ASSETS}/yolov8{self.scale}.pt"

    def simplest(self) -> "ModelSettings":
        """The plainest settings for the same detector, so that it has one key however it was described."""
        return self
