"""SuperYOLO (Zhang et al., 2023): fusion of the images themselves, and a super-resolution loss in training."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn
from ultralytics.nn.modules import Conv

from trainables.data.batches import Targets
from trainables.data.pack import CHANNELS
from trainables.detectors.detector import Detector, ModelSettings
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

RGB_FEATURES, IR_FEATURES = 48, 16
LOW, HIGH = 4, 8  # the backbone layers that the decoder reads
DECODER_WIDTH = 64
UPSCALE = 2


class SuperYolo(ModelSettings):
    libraries: ClassVar[tuple[str, ...]] = ("timm",)
    reimplementation: ClassVar[bool] = True

    sr_weight: float = Field(0.1, gt=0)
    """The weight of the super-resolution loss."""

    def assemble(self, classes: int) -> Detector:
        return SuperYoloDetector(self, classes)


class SuperYoloDetector(YoloDetector):
    def __init__(self, settings: SuperYolo, classes: int) -> None:
        layers = yolo_layers(settings.scale, classes, input_channels=RGB_FEATURES + IR_FEATURES)
        super().__init__(layers)
        self.sr_weight = settings.sr_weight
        self.joint = named_part("joint", layers, BACKBONE)
        with scope("fusion"):
            self.fusion = PixelFusion()
        with scope("decoder"):
            self.decoder = Decoder(output_channels(layers[LOW]), output_channels(layers[HIGH]))
        use_yolo_batch_norm(self)

    def levels(self, images: Tensor, targets: Targets | None) -> tuple[LevelMaps, Mapping[str, Tensor]]:
        maps = run_part(self.joint, self.fusion(images), keep={*TAPS, LOW, HIGH})
        if targets is None:
            return maps, {}
        enlarged = F.interpolate(images, scale_factor=UPSCALE, mode="bilinear")
        return maps, {"sr": self.sr_weight * F.l1_loss(self.decoder(maps[LOW], maps[HIGH]).float(), enlarged)}

    def inference_parameters(self) -> Iterable[nn.Parameter]:
        return (parameter for name, parameter in self.named_parameters() if not name.startswith("decoder."))


class PixelFusion(nn.Module):
    """Images (B, 4, H, W) to features (B, 64, H, W)."""

    def __init__(self) -> None:
        from timm.layers import SEModule  # slow to import

        super().__init__()
        self.rgb, self.ir = MaskedFeatures(3, RGB_FEATURES), MaskedFeatures(1, IR_FEATURES)
        self.excitation = SEModule(RGB_FEATURES + IR_FEATURES)

    def forward(self, images: Tensor) -> Tensor:
        return self.excitation(torch.cat([self.rgb(images[:, :3]), self.ir(images[:, 3:])], dim=1))


class MaskedFeatures(nn.Module):
    """conv₃(x + conv₁(x/2) · x/2)"""

    def __init__(self, channels: int, features: int) -> None:
        super().__init__()
        self.mask = nn.Conv2d(channels, 1, 1)
        self.project = nn.Conv2d(channels, features, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.project(x + self.mask(x / 2) * x / 2)


class Decoder(nn.Module):
    """Rebuilds the pair at twice its size from the maps at strides 8 and 32."""

    def __init__(self, low_channels: int, high_channels: int) -> None:
        super().__init__()
        self.low, self.high = Conv(low_channels, DECODER_WIDTH, 1), Conv(high_channels, DECODER_WIDTH, 1)
        pixels = UPSCALE * TAPS[LOW]  # a side of the patch that one position rebuilds
        self.rebuild = nn.Sequential(
            Conv(2 * DECODER_WIDTH, DECODER_WIDTH, 3),
            nn.Conv2d(DECODER_WIDTH, CHANNELS * pixels**2, 1),
            nn.PixelShuffle(pixels),
        )

    def forward(self, low: Tensor, high: Tensor) -> Tensor:
        return self.rebuild(torch.cat([self.low(low), F.interpolate(self.high(high), low.shape[2:])], dim=1))
