"""YOLOv8's loss, with fixed shapes and no wait for the device. The tests hold it and its gradients to Ultralytics'."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from trainables.data.batches import Targets
from trainables.detectors.assignment import assign, complete_iou

GAINS = {"box": 7.5, "cls": 0.5, "dfl": 1.5}
BINS = 16  # of the distribution over each side's distance from its anchor, in strides


def yolo_losses(raw: Mapping[str, Any], strides: Iterable[int], targets: Targets) -> dict[str, Tensor]:
    """From the head's `boxes` (B, 4 · BINS, A), `scores` (B, C, A) and `feats`, its map for each stride.

    In full precision, since bfloat16 cannot tell neighbouring pixels apart. Autocast lowers none of these operations.
    """
    logits, sides = raw["scores"].float(), raw["boxes"].float().unflatten(1, (4, BINS))
    anchors, stride = _anchors(raw["feats"], strides)  # in strides
    bins = torch.arange(BINS, dtype=torch.float32, device=logits.device)[:, None]
    log_shares = sides.log_softmax(dim=2)
    before, after = (log_shares.exp() * bins).sum(dim=2).chunk(2, dim=1)
    boxes = torch.cat([anchors - before, anchors + after], dim=1)

    classes, truth, weights = assign(logits.detach().sigmoid(), boxes.detach() * stride, anchors * stride, targets)
    truth = truth.mT / stride
    distances = torch.cat([anchors - truth[:, :2], truth[:, 2:] - anchors], dim=1).clamp(0, BINS - 1.01)
    two_nearest = (1 - (bins - distances[:, :, None]).abs()).clamp(min=0)
    confidences = torch.zeros_like(logits).scatter(1, classes[:, None], weights[:, None])
    sums = {
        "box": ((1 - complete_iou(boxes.mT, truth.mT)) * weights).sum(),
        "cls": F.binary_cross_entropy_with_logits(logits, confidences, reduction="sum"),
        "dfl": -((log_shares * two_nearest).sum(dim=2).mean(dim=1) * weights).sum(),
    }
    total_weight = weights.sum().clamp(min=1)
    return {name: gain * sums[name] / total_weight for name, gain in GAINS.items()}


def _anchors(maps: Iterable[Tensor], strides: Iterable[int]) -> tuple[Tensor, Tensor]:
    """Each cell's x and y (2, A), and its stride (A,). Ultralytics makes them on the host, and waits for the copy."""
    levels = []
    for level, stride in zip(maps, strides, strict=True):
        y, x = torch.meshgrid(
            [torch.arange(side, device=level.device) + 0.5 for side in level.shape[2:]], indexing="ij"
        )
        levels.append(torch.stack([x, y, torch.full_like(x, stride)]).flatten(1))
    table = torch.cat(levels, dim=1)
    return table[:2], table[2]
