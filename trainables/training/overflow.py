"""Telling an fp16 overflow from divergence. Only divergence is a result of the trial's settings."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from trainables.data.batches import Targets
from trainables.detectors.detector import Detector
from trainables.errors import FP16_OVERFLOW, InputError

MIN_LOSS_SCALE = 2.0**-24  # fp16's smallest number; GradScaler starts at 2**16, and halves for each overflow


class Fp16OverflowError(InputError):
    """The trial fails, so a later command can run it again."""

    def __str__(self) -> str:
        return (
            f"{FP16_OVERFLOW}: {self.args[0]}. Set train.precision=fp32 for all arms, or train.precision=bf16 if the "
            "GPU supports it (Ampere or later)."
        )


def are_finite(tensors: Iterable[Tensor]) -> bool:
    return all(tensor.isfinite().all() for tensor in tensors)


@torch.no_grad()
def is_finite_in_fp32(
    detector: Detector, initial_buffers: Sequence[Tensor], batches: Iterable[tuple[Tensor, Targets]]
) -> bool:
    """Repeat an epoch's forward passes without autocast. This changes the detector's buffers.

    GradScaler has skipped each update that overflowed, so the parameters are still those that caused it. The buffers,
    such as BatchNorm's statistics, have no such protection, and start again from `initial_buffers`.
    """
    for buffer, initial in zip(detector.buffers(), initial_buffers, strict=True):
        buffer.copy_(initial)
    are_losses_finite = all(are_finite(detector.losses(images, targets).values()) for images, targets in batches)
    return are_losses_finite and are_finite(detector.state_dict().values())
