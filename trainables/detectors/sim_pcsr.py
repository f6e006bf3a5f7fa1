"""SIM-PCSR: selective interaction before one level's fusion, and complementary refinement after it.

Equation numbers are the paper's. Maps are (B, C, H, W) and tokens (B, N, C). The paper states no sizes: ours are
listed in docs/models.md.
"""

import math
from typing import Annotated, ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn
from ultralytics.nn.modules import Conv, DWConv

from trainables.detectors.attention import CrossAttention, WindowCrossAttention
from trainables.detectors.block import STRIDES, Level
from trainables.detectors.concat import Concat, ConcatBlock
from trainables.detectors.detector import Detector, ModelSettings
from trainables.detectors.frame import TwoStream
from trainables.detectors.probes import Gauge, Heatmap
from trainables.detectors.seeding import scope

HEADS = 4
INITIAL_GAIN = 0.1

Share = Annotated[float, Field(gt=0, le=1)]


class SimPcsr(ModelSettings):
    reimplementation: ClassVar[bool] = True

    ti: bool = True
    """Top-k selective interaction before the fusion (eq. 1-5)."""
    rt: bool = True
    """Transfer of its residuals to the fused map; needs `ti`."""
    rsp: bool = True
    """Remove-select prefiltering (eq. 6-11)."""
    wr: bool = True
    """Window-attention refinement (eq. 12-16)."""
    sim_level: Level = "p3"
    """The level of TI and RT."""
    pcsr_level: Level = "p3"
    """The level of RSP and WR."""
    topk_intra: Share = 0.25
    """The share of tokens that become candidates by their own modality."""
    topk_inter: Share = 0.25
    """The share that do by the other modality."""
    topk_final: Share = 0.25
    """The share of tokens that interact."""
    lambda_: float = Field(0.1, ge=0, alias="lambda")
    """The bonus that a candidate gets."""
    window: int = Field(8, ge=2, le=32)
    """The window's side."""

    def unused(self) -> set[str]:
        unused = set()
        if not self.ti:
            unused |= {"rt", "sim_level", "topk_final", "lambda"}
        if not self.ti or self.lambda_ == 0:
            unused |= {"topk_intra", "topk_inter"}
        if not self.wr:
            unused |= {"window"} if self.rsp else {"window", "pcsr_level"}
        return unused

    def simplest(self) -> ModelSettings:
        return self if self.ti or self.rsp or self.wr else Concat(scale=self.scale, weights=self.weights)

    def assemble(self, classes: int) -> Detector:
        return TwoStream(lambda channels, stride: SimPcsrBlock(channels, stride, self), self.scale, classes)


class SimPcsrBlock(ConcatBlock):
    """The baseline's fusion, with the steps that the settings put at this level."""

    def __init__(self, channels: int, stride: int, settings: SimPcsr) -> None:
        super().__init__(channels, stride)
        sim = settings.ti and stride == STRIDES[settings.sim_level]
        pcsr = (settings.rsp or settings.wr) and stride == STRIDES[settings.pcsr_level]
        with scope("interaction"):
            self.interaction = SelectiveInteraction(channels, settings) if sim else None
        with scope("transfer"):
            self.transfer = ResidualTransfer(channels) if sim and settings.rt else None
        with scope("prefilter"):
            self.prefilter = Prefilter(channels) if pcsr and settings.rsp else None
        with scope("refinement"):
            self.refinement = Refinement(channels, settings.window if settings.wr else None) if pcsr else None

    def forward(self, rgb: Tensor, ir: Tensor) -> Tensor:
        if self.interaction is not None:
            rgb, ir, residuals = self.interaction(rgb, ir)  # F̂
        fused = super().forward(rgb, ir)  # F^f
        if self.transfer is not None:
            fused = self.transfer(fused, residuals)
        if self.prefilter is not None:
            rgb, ir = self.prefilter(rgb, ir)  # F_pref
        return fused if self.refinement is None else self.refinement(fused, rgb, ir)


@torch.no_grad()
def select_tokens(own: Tensor, other: Tensor, settings: SimPcsr, gauge: Gauge | None = None) -> Tensor:
    """Eq. 1-4: the indices (B, K) of the tokens in `own` that interact. `gauge` gets the share that λ put there."""
    count, channels = own.shape[1:]

    def top(scores: Tensor, share: float) -> Tensor:
        return scores.topk(max(1, round(share * count)), dim=1).indices

    own, other = F.normalize(own.float(), dim=2), F.normalize(other.float(), dim=2)  # T̂
    descriptors = (F.normalize(tokens.mean(dim=1, keepdim=True), dim=2) for tokens in (own, other))  # Ĝ
    # Not a matrix product, which mixed precision would round until the ranking is mostly ties.
    intra, inter = ((own * descriptor).sum(dim=2) / math.sqrt(channels) for descriptor in descriptors)  # eq. 2
    candidates = torch.zeros_like(intra)  # M
    candidates.scatter_(1, top(intra, settings.topk_intra), 1).scatter_(1, top(inter, settings.topk_inter), 1)
    picks = top(intra + inter + settings.lambda_ * candidates, settings.topk_final)  # eq. 3
    if gauge is not None and gauge.watched:
        gauge(torch.ones_like(intra).scatter_(1, top(intra + inter, settings.topk_final), 0).gather(1, picks))
    return picks


class SelectiveInteraction(nn.Module):
    """TI, eq. 1-5. Returns F̂ of each modality, and [R_sim^r; R_sim^i]."""

    def __init__(self, channels: int, settings: SimPcsr) -> None:
        super().__init__()
        self.settings = settings
        self.to_rgb, self.to_ir = TokenExchange(channels), TokenExchange(channels)
        self.gain_rgb, self.gain_ir = _gain(), _gain()
        self.show_rgb, self.show_ir = Heatmap("selected visible tokens"), Heatmap("selected thermal tokens")
        self.log_lambda = Gauge("lambda_share")

    def forward(self, rgb: Tensor, ir: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rgb_tokens, ir_tokens = (x.flatten(2).transpose(1, 2) for x in (rgb, ir))  # eq. 1
        rgb_picks, ir_picks = (
            select_tokens(own, other, self.settings, self.log_lambda)[..., None].expand(-1, -1, own.shape[2])
            for own, other in ((rgb_tokens, ir_tokens), (ir_tokens, rgb_tokens))
        )
        for show, picks in ((self.show_rgb, rgb_picks), (self.show_ir, ir_picks)):
            if show.watched:
                show(torch.zeros_like(rgb_tokens[..., 0]).scatter(1, picks[..., 0], 1).view_as(rgb[:, :1]))
        rgb_selected, ir_selected = rgb_tokens.gather(1, rgb_picks), ir_tokens.gather(1, ir_picks)  # eq. 4
        rgb_residual = self.to_rgb(rgb_selected, ir_selected, rgb_picks, rgb.shape)  # R_sim
        ir_residual = self.to_ir(ir_selected, rgb_selected, ir_picks, ir.shape)
        residuals = torch.cat([rgb_residual, ir_residual], dim=1)
        return rgb + self.gain_rgb * rgb_residual, ir + self.gain_ir * ir_residual, residuals  # eq. 5


class TokenExchange(nn.Module):
    """One direction of TI: the change that the other modality makes to the selected tokens, as a smoothed map."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.own_norm, self.other_norm = nn.LayerNorm(channels), nn.LayerNorm(channels)
        self.attention = CrossAttention(channels, channels, HEADS)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, 2 * channels), nn.GELU(), nn.Linear(2 * channels, channels)
        )
        self.smooth = nn.Sequential(DWConv(channels, channels, 3), nn.Conv2d(channels, channels, 1))

    def forward(self, own: Tensor, other: Tensor, picks: Tensor, shape: torch.Size) -> Tensor:
        batch, channels, height, width = shape
        change = self.attention(self.own_norm(own), self.other_norm(other))
        change = change + self.feed_forward(own + change)
        scattered = change.new_zeros(batch, height * width, channels).scatter(1, picks, change)
        return self.smooth(scattered.unflatten(1, (height, width)).permute(0, 3, 1, 2))


class ResidualTransfer(nn.Module):
    """RT: the interaction's residuals also reach the fused map directly."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(2 * channels, channels, 1)
        self.gain = _gain()

    def forward(self, fused: Tensor, residuals: Tensor) -> Tensor:
        return fused + self.gain * self.project(residuals)


class Prefilter(nn.Module):
    """RSP, eq. 6-11: suppress redundant responses, then let the modalities compete for each position."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.rgb_redundancy, self.ir_redundancy = (
            nn.Sequential(
                Conv(3 * channels, channels, 1),
                DWConv(channels, channels, 3),
                nn.Conv2d(channels, channels, 1),
                nn.Sigmoid(),
            )
            for _ in range(2)
        )
        self.selection = nn.Sequential(
            nn.Conv2d(4 * channels, channels, 1), nn.SiLU(), nn.Conv2d(channels, 2 * channels, 1), nn.Sigmoid()
        )
        self.gain = _gain()  # g_clean

    def forward(self, rgb: Tensor, ir: Tensor) -> tuple[Tensor, Tensor]:
        context = _shared_and_differential(rgb, ir)  # eq. 6
        rgb_clean = rgb * (1 - self.rgb_redundancy(torch.cat([rgb, context], dim=1)))  # eq. 7
        ir_clean = ir * (1 - self.ir_redundancy(torch.cat([ir, context], dim=1)))
        evidence = torch.cat([rgb_clean, ir_clean, _shared_and_differential(rgb_clean, ir_clean)], dim=1)  # eq. 8
        rgb_response, ir_response = self.selection(evidence).chunk(2, dim=1)  # S
        total = rgb_response + ir_response + 1e-4  # an ε that half precision can hold
        rgb_selected, ir_selected = rgb_clean * (rgb_response / total), ir_clean * (ir_response / total)  # eq. 9, 10
        return rgb + self.gain * (rgb_selected - rgb), ir + self.gain * (ir_selected - ir)  # eq. 11


class Refinement(nn.Module):
    """Eq. 12-16. Without a window (WR off), a 1×1 convolution of the memory stands in for the attention."""

    def __init__(self, channels: int, window: int | None) -> None:
        super().__init__()
        with scope("attention"):
            self.attention = None if window is None else PlainAndShiftedWindows(channels, window)
            self.stand_in = nn.Conv2d(4 * channels, channels, 1) if window is None else None
        self.project = nn.Sequential(Conv(channels, channels, 3), nn.Conv2d(channels, channels, 1))  # Φ
        self.gate = nn.Sequential(Conv(3 * channels, channels, 1), nn.Conv2d(channels, 1, 1), nn.Sigmoid())  # Ψ_g
        self.gain = _gain()  # g_attn

    def forward(self, fused: Tensor, rgb: Tensor, ir: Tensor) -> Tensor:
        context = _shared_and_differential(rgb, ir)
        memory = torch.cat([rgb, ir, context], dim=1)  # eq. 12
        if self.attention is not None:
            attended = self.attention(fused, memory)  # eq. 13
        elif self.stand_in is not None:
            attended = self.stand_in(memory)
        gate = self.gate(torch.cat([fused, context], dim=1))  # eq. 14
        return fused + self.gain * gate * self.project(attended)  # eq. 15, 16


class PlainAndShiftedWindows(nn.Module):
    """W-CA of eq. 13: the fused map queries the memory (B, 4C, H, W) in two grids of windows."""

    def __init__(self, channels: int, window: int) -> None:
        super().__init__()
        self.plain = WindowCrossAttention(channels, 4 * channels, HEADS, window, shift=0)
        self.shifted = WindowCrossAttention(channels, 4 * channels, HEADS, window, shift=window // 2)
        self.join = nn.Conv2d(2 * channels, channels, 1)

    def forward(self, fused: Tensor, memory: Tensor) -> Tensor:
        fused, memory = fused.permute(0, 2, 3, 1), memory.permute(0, 2, 3, 1)
        both = torch.cat([self.plain(fused, memory), self.shifted(fused, memory)], dim=3)
        return self.join(both.permute(0, 3, 1, 2))


def _shared_and_differential(rgb: Tensor, ir: Tensor) -> Tensor:
    """[F_sh; F_df]"""
    return torch.cat([rgb + ir, (rgb - ir).abs()], dim=1)


def _gain() -> nn.Parameter:
    return nn.Parameter(torch.tensor(INITIAL_GAIN))
