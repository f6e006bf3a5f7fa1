"""The settings that shape training batches."""

from pydantic import Field

from trainables.settings import Settings


class BatchSettings(Settings):
    """The part of `train.*` that batches depend on. Augmentations have Ultralytics' names and defaults."""

    batch: int = Field(8, ge=1, le=4096)
    """Never changed for you, even when memory runs out."""
    imgsz: int = Field(640, ge=64, le=4096, multiple_of=32)
    """The longer side, a multiple of 32."""
    mosaic: float = Field(1.0, ge=0, le=1)
    """The probability of a four-pair mosaic."""
    scale: float = Field(0.5, ge=0, lt=1)
    """Zoom, ±."""
    translate: float = Field(0.1, ge=0, le=1)
    """Shift, ±, as a share of the image."""
    fliplr: float = Field(0.5, ge=0, le=1)
    """The probability of a flip from left to right."""
    flipud: float = Field(0.0, ge=0, le=1)
    """The probability of a flip upside down."""
    hsv_h: float = Field(0.015, ge=0, le=1)
    """Jitter of hue, ±, in turns."""
    hsv_s: float = Field(0.7, ge=0, le=1)
    """Jitter of saturation, ±."""
    hsv_v: float = Field(0.4, ge=0, le=1)
    """Jitter of brightness, ±. Thermal draws its own."""
    robust: bool = False
    """[Robust training](metrics.md#robustness)."""
    modality_dropout: float = Field(0.2, ge=0, le=1)
    """With it, the probability that a pair loses a modality."""
    degraded_batches: float = Field(0.5, ge=0, le=1)
    """With it, the share of batches whose other pairs are degraded."""

    def unused(self) -> set[str]:
        return set() if self.robust else {"modality_dropout", "degraded_batches"}
