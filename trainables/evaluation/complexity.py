"""A detector's size and arithmetic, for one square pair."""

import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from trainables.data.pack import CHANNELS
from trainables.detectors.detector import Detector

BETWEEN_ACTIVATIONS = (torch.ops.aten.bmm, torch.ops.aten.baddbmm)  # attention's own products


class Complexity(BaseModel):
    parameters: int
    gflops: float  # convolutions and linear layers, as papers count
    gflops_total: float  # with attention's own products


def measure_complexity(detector: Detector, imgsz: int, device: torch.device) -> Complexity:
    """Counted at the real size, since attention does not scale with area. A multiply-add is two operations."""
    from torch.utils.flop_counter import FlopCounterMode  # slow to import

    # The counter sees inside attention only in the plain backend, and inside a transformer layer only with gradients.
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        detector.eval()(plain_pair(imgsz, device))
    flops = counter.get_flop_counts().get("Global", {})
    return Complexity(
        parameters=sum(parameter.numel() for parameter in detector.inference_parameters()),
        gflops=sum(count for operation, count in flops.items() if operation not in BETWEEN_ACTIVATIONS) / 1e9,
        gflops_total=sum(flops.values()) / 1e9,
    )


def plain_pair(imgsz: int, device: torch.device) -> Tensor:
    return torch.full((1, CHANNELS, imgsz, imgsz), 0.5, device=device).contiguous(memory_format=torch.channels_last)
