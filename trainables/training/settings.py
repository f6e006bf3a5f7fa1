"""The training protocol."""

from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr

from trainables.data.settings import BatchSettings
from trainables.settings import AnyCase

NOMINAL_BATCH = 64


class TrainSettings(BatchSettings):
    """`train.*`. The defaults are the SIM-PCSR paper's protocol, completed by Ultralytics' defaults."""

    epochs: int = Field(150, ge=1, le=10_000)
    """The length of the schedule."""
    patience: int = Field(50, ge=0)
    """Epochs without a better validation mAP50:95 before stopping; 0 never stops."""
    close_mosaic: int = Field(10, ge=0)
    """The last epochs, which have no mosaic."""
    precision: Annotated[Literal["auto", "fp32", "fp16", "bf16"], AnyCase] = "auto"
    """`auto` is `fp16` on [most GPUs](cluster.md#precision), otherwise `fp32`. The key holds the resolved value."""
    compile: bool = False
    """[Compile the step](speed.md#on-a-gpu). That takes minutes, and has shown no gain yet."""
    optimizer: Annotated[Literal["sgd", "adamw"], AnyCase] = "sgd"
    """SGD has Nesterov's momentum."""
    lr: float = Field(default_factory=lambda given: 0.01 if given["optimizer"] == "sgd" else 0.001, gt=0)
    """The first learning rate; by default 0.01, or 0.001 for AdamW."""
    lrf: float = Field(0.01, ge=0, le=1)
    """The cosine schedule ends at `lr` × `lrf`."""
    momentum: float = Field(0.937, gt=0, lt=1)
    """For AdamW, β₁."""
    weight_decay: float = Field(0.0005, ge=0)
    """Not on biases or normalisation layers, and not rescaled by the batch size."""
    accumulate: int = Field(default_factory=lambda given: max(1, round(NOMINAL_BATCH / given["batch"])), ge=1)
    """Batches to one update; by default 64 / `batch`, rounded."""
    warmup_epochs: float = Field(3.0, ge=0)
    """At most `epochs` − 1."""
    warmup_momentum: float = Field(0.8, gt=0, lt=1)
    """SGD's momentum at the start."""
    # Adam's steps are as long as its learning rate, so Ultralytics drops this head start when it chooses AdamW.
    warmup_bias_lr: float = Field(default_factory=lambda given: 0.1 if given["optimizer"] == "sgd" else 0.0, ge=0)
    """The biases' learning rate at the start; by default 0.1, or 0 for AdamW."""

    _is_auto_fp16: bool = PrivateAttr(default=False)  # not a setting, so not in the key

    @property
    def is_auto_fp16(self) -> bool:
        """Whether `precision` is fp16 because of `auto`, and not because the user asked for it."""
        return self._is_auto_fp16

    def resolve_precision(self, *, use_fp16: bool) -> Self:
        if self.precision != "auto":
            return self
        resolved = self.model_copy(update={"precision": "fp16" if use_fp16 else "fp32"})
        resolved._is_auto_fp16 = use_fp16
        return resolved

    def unused(self) -> set[str]:
        unused = super().unused()
        if self.warmup_epochs == 0:
            unused |= {"warmup_momentum", "warmup_bias_lr"}
        if self.optimizer != "sgd":
            unused.add("warmup_momentum")
        if self.mosaic == 0:
            unused.add("close_mosaic")
        return unused

    def mosaic_in(self, epoch: int) -> bool:
        """`epoch` counts from 0."""
        return self.mosaic > 0 and epoch < self.epochs - self.close_mosaic
