"""CEFD-DAF: screen the edges that both modalities support, then weight the modalities by their quality.

Equation numbers are the paper's. Maps are (B, C, H, W); v is visible and t thermal. The formulas are written from the
paper's prose, and docs/models.md lists our choices.
"""

from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn
from ultralytics.nn.modules import Conv

from trainables.data.batches import Targets
from trainables.detectors.block import STRIDES, Fused, level_name
from trainables.detectors.concat import Concat, mixer, then_c2f
from trainables.detectors.detector import Detector, ModelSettings
from trainables.detectors.edge_targets import draw_edges
from trainables.detectors.frame import TwoStream
from trainables.detectors.probes import Gauge, Heatmap
from trainables.detectors.seeding import scope

INITIAL_GAMMA = 0.1
NARROW = 16  # the width of the layers that see only edge maps or image statistics
REDUCTION = 4


class CefdDaf(ModelSettings):
    reimplementation: ClassVar[bool] = True

    cefd: bool = True
    """Edge screening: sharpen each modality where both show an edge."""
    daf: bool = True
    """Dynamic attention fusion; off, a 1×1 convolution of [R; T]."""
    sobel: bool = False
    """With `cefd` and `daf` off, two fixed Sobel channels beside [R; T]."""
    edge_loss: bool = True
    """Train the edge maps on the boxes' outlines; needs `cefd`."""
    edge_weight: float = Field(0.5, ge=0)
    """The weight of that loss."""
    temperature: float = Field(1.0, ge=0.01, le=100)
    """Of DAF's softmax over the modalities; lower is sharper."""

    def unused(self) -> set[str]:
        unused = {"sobel"} if self.cefd or self.daf else set()
        if not self.cefd:
            unused.add("edge_loss")
        if not (self.cefd and self.edge_loss):
            unused.add("edge_weight")
        return unused if self.daf else unused | {"temperature"}

    def simplest(self) -> ModelSettings:
        if not (self.cefd or self.daf or self.sobel):
            return Concat(scale=self.scale, weights=self.weights)
        return self if self.edge_weight else self.model_copy(update={"edge_loss": False})

    def assemble(self, classes: int) -> Detector:
        def block(channels: int, stride: int) -> nn.Module:
            if self.sobel and not (self.cefd or self.daf):
                return SobelConcat(channels)
            return CefdDafBlock(channels, stride, self)

        return TwoStream(then_c2f(block), self.scale, classes)


class Screened(NamedTuple):
    rgb: Tensor  # F̂_v
    ir: Tensor  # F̂_t
    gate: Tensor  # G, one channel
    detail: Tensor  # [H_v; H_t]
    logits: Tensor  # of [E_v; E_t; K]


class CefdDafBlock(nn.Module):
    def __init__(self, channels: int, stride: int, settings: CefdDaf) -> None:
        super().__init__()
        self.stride = stride
        self.edge_weight = settings.edge_weight if settings.edge_loss else 0
        with scope("screening"):
            self.screening = EdgeScreening(channels, stride) if settings.cefd else None
        with scope("attention"):
            self.attention = DynamicFusion(channels, stride, settings.temperature) if settings.daf else None
        with scope("detail"):
            self.detail = nn.Conv2d(2 * channels, channels, 1) if settings.cefd and settings.daf else None
        self.mix = nn.Identity() if settings.daf else mixer(2 * channels, channels)

    def forward(self, rgb: Tensor, ir: Tensor, images: Tensor, targets: Targets | None) -> Fused:
        screened = None if self.screening is None else self.screening(rgb, ir)
        rgb, ir = (rgb, ir) if screened is None else (screened.rgb, screened.ir)
        fused = self.mix(torch.cat([rgb, ir], dim=1)) if self.attention is None else self.attention(rgb, ir, images)
        if screened is None:
            return Fused(fused)
        if self.detail is not None:
            fused = fused + screened.gate * self.detail(screened.detail)  # eq. 10, 11
        if targets is None or not self.edge_weight:
            return Fused(fused)
        return Fused(fused, losses={"edge": self.edge_weight * self._edge_loss(screened.logits, targets)})  # eq. 14

    def _edge_loss(self, logits: Tensor, targets: Targets) -> Tensor:
        """Eq. 13: BCE(E_v) + BCE(E_t) + BCE(K)."""
        batch, maps, height, width = logits.shape
        edges = draw_edges(targets, batch, height, width, self.stride)
        return maps * F.binary_cross_entropy_with_logits(logits.float(), edges.expand_as(logits))


class SobelConcat(nn.Module):
    """CBS₁([R; T; S_v; S_t]), the ablation's fixed edge channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = mixer(2 * channels + 2, channels)

    def forward(self, rgb: Tensor, ir: Tensor) -> Tensor:
        return self.mix(torch.cat([rgb, ir, sobel_magnitude(rgb), sobel_magnitude(ir)], dim=1))


def sobel_magnitude(x: Tensor) -> Tensor:
    """Eq. 1: S (B, 1, H, W), of the channel mean. The border is repeated, so that it is no edge."""
    mean = F.pad(x.mean(dim=1, keepdim=True).float(), (1, 1, 1, 1), mode="replicate")
    across, down = mean[..., 2:] - mean[..., :-2], mean[..., 2:, :] - mean[..., :-2, :]
    across = across[..., :-2, :] + 2 * across[..., 1:-1, :] + across[..., 2:, :]
    down = down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]
    return (across.square() + down.square() + 1e-6).sqrt().to(x.dtype)  # ε keeps the gradient finite on flat ground


class Boundary(nn.Module):
    """Eq. 2: the logits α·S + β·L of one modality's boundary map E."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.learned = nn.Sequential(Conv(channels, channels // REDUCTION, 3), nn.Conv2d(channels // REDUCTION, 1, 1))
        self.alpha, self.beta = nn.Parameter(torch.ones(())), nn.Parameter(torch.ones(()))

    def forward(self, x: Tensor) -> Tensor:
        return self.alpha * sobel_magnitude(x) + self.beta * self.learned(x)


class EdgeScreening(nn.Module):
    """CEFD, eq. 1-5."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.rgb_boundary, self.ir_boundary = Boundary(channels), Boundary(channels)
        self.consistency = nn.Sequential(Conv(4, NARROW, 3), nn.Conv2d(NARROW, 1, 1))
        self.gate = nn.Sequential(nn.Conv2d(3, NARROW, 1), nn.ReLU(), nn.Conv2d(NARROW, 1, 1), nn.Sigmoid())
        self.gamma = nn.Parameter(torch.tensor(INITIAL_GAMMA))
        names = "visible edges", "thermal edges", "edge gate"
        self.show_rgb, self.show_ir, self.show_gate = (_finest_heatmap(name, stride) for name in names)

    def forward(self, rgb: Tensor, ir: Tensor) -> Screened:
        rgb_logits, ir_logits = self.rgb_boundary(rgb), self.ir_boundary(ir)
        rgb_edges, ir_edges = rgb_logits.sigmoid(), ir_logits.sigmoid()  # E
        cues = torch.cat([rgb_edges, ir_edges, (rgb_edges - ir_edges).abs(), rgb_edges * ir_edges], dim=1)
        logits = torch.cat([rgb_logits, ir_logits, self.consistency(cues)], dim=1)  # eq. 3
        gate = self.gate(logits.sigmoid())  # eq. 4
        self.show_rgb(rgb_edges), self.show_ir(ir_edges), self.show_gate(gate)
        rgb_detail, ir_detail = (x - x.mean(dim=1, keepdim=True) for x in (rgb, ir))  # H
        rgb, ir = rgb + self.gamma * gate * rgb_detail, ir + self.gamma * gate * ir_detail  # eq. 5
        return Screened(rgb, ir, gate, torch.cat([rgb_detail, ir_detail], dim=1), logits)


class ModalityWeights(nn.Module):
    """Eq. 6, 7: w (2, B, C), which sums to 1 over the modalities."""

    def __init__(self, channels: int, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature
        self.context = _mlp(6, NARROW, NARROW)
        self.rgb_quality, self.ir_quality = (_mlp(channels + NARROW, channels // REDUCTION, channels) for _ in range(2))

    def forward(self, rgb: Tensor, ir: Tensor, images: Tensor) -> Tensor:
        context = self.context(image_statistics(images))  # z
        rgb_quality = self.rgb_quality(torch.cat([rgb.mean((2, 3)), context], dim=1))  # q
        ir_quality = self.ir_quality(torch.cat([ir.mean((2, 3)), context], dim=1))
        return (torch.stack([rgb_quality, ir_quality]).float() / self.temperature).softmax(dim=0)


def image_statistics(images: Tensor) -> Tensor:
    """(B, 6): the brightness, contrast and sharpness of the visible and of the thermal image."""
    grey = torch.stack([images[:, :3].mean(dim=1), images[:, 3]], dim=1).detach()
    contrast, brightness = torch.std_mean(grey, dim=(2, 3))
    sharpness = grey.diff(dim=2).abs().mean((2, 3)) + grey.diff(dim=3).abs().mean((2, 3))
    return torch.cat([brightness, contrast, sharpness], dim=1)


class DynamicFusion(nn.Module):
    """DAF, eq. 6-9."""

    def __init__(self, channels: int, stride: int, temperature: float) -> None:
        super().__init__()
        self.weights = ModalityWeights(channels, temperature)
        self.spatial_gate = nn.Sequential(nn.Conv2d(2 * channels, 1, 1), nn.Sigmoid())
        self.channel_gate = nn.Sequential(_mlp(channels, channels // REDUCTION, channels), nn.Sigmoid())
        self.log_rgb, self.log_ir = (Gauge(f"{name}_weight_{level_name(stride)}") for name in ("rgb", "ir"))
        self.show_gate = _finest_heatmap("spatial attention", stride)

    def forward(self, rgb: Tensor, ir: Tensor, images: Tensor) -> Tensor:
        rgb_weight, ir_weight = self.weights(rgb, ir, images).to(rgb.dtype)[..., None, None]
        self.log_rgb(rgb_weight)
        self.log_ir(ir_weight)
        weighted = rgb_weight * rgb + ir_weight * ir  # eq. 8
        channel_gate = self.channel_gate(weighted.mean((2, 3)))[..., None, None]
        spatial_gate = self.spatial_gate(torch.cat([rgb, ir], dim=1))
        self.show_gate(spatial_gate)
        return spatial_gate * channel_gate * weighted  # eq. 9


def _finest_heatmap(name: str, stride: int) -> nn.Module:
    """The report shows P3's maps alone: the coarser ones say little about small objects."""
    return Heatmap(name) if stride == STRIDES["p3"] else nn.Identity()


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
