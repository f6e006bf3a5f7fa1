"""Which object each anchor is taught, by YOLOv8's task-aligned rule. The tests hold it to Ultralytics' assigner.

It works on all (object, anchor) pairs at once. So no shape depends on a tensor's values, and the host never waits.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from ultralytics.utils.metrics import bbox_iou

from trainables.data.batches import Targets

ANCHORS_AN_OBJECT = 10
OVERLAP_POWER = 6
LEAST_REACH = 16  # pixels: a smaller object is given the anchors of a box of this side
EPSILON = 1e-9
PAIRS_AT_ONCE = 4_000_000  # an IoU takes 70 bytes on the way, which adds up in a crowd


class Assignment(NamedTuple):
    classes: Tensor  # (B, A)
    boxes: Tensor  # (B, A, 4)
    weights: Tensor  # (B, A): the confidence to aim at, which is 0 for the background


def complete_iou(first: Tensor, second: Tensor) -> Tensor:
    """Of boxes (…, 4) as x1, y1, x2, y2."""
    return bbox_iou(first, second, xywh=False, CIoU=True)[..., 0]


@torch.no_grad()
def assign(confidences: Tensor, boxes: Tensor, anchors: Tensor, targets: Targets) -> Assignment:
    """From predicted confidences (B, C, A) and boxes (B, 4, A) at anchors (2, A), in pixels. Empty boxes get none."""
    image, classes, truth = targets
    at_once = PAIRS_AT_ONCE // anchors.shape[1] + 1
    parts = list(zip(truth.split(at_once), image.split(at_once), strict=True))
    inside = torch.cat([_reaches(own, anchors) for own, _ in parts])  # (N, A), as are the rest
    overlap = torch.cat([complete_iou(own[:, None], boxes[index].mT) for own, index in parts])
    overlap = torch.where(inside, overlap.clamp(min=0), 0)
    alignment = confidences[image, classes].sqrt() * overlap**OVERLAP_POWER
    claimed = inside & torch.zeros_like(inside).scatter(1, alignment.topk(ANCHORS_AN_OBJECT).indices, True)

    def by_anchor(values: Tensor, reduce: str, start: int = 0) -> Tensor:
        """(B, A), over the objects of each image."""
        empty = values.new_full((len(boxes), anchors.shape[1]), start)
        return empty.scatter_reduce(0, image[:, None].expand_as(values), values, reduce)

    # An anchor with several claims goes to the object that it overlaps most, even one that made no claim.
    contested = by_anchor(claimed.float(), "sum")[image] > 1
    eligible = torch.where(contested, overlap == by_anchor(overlap, "amax")[image], claimed)
    numbers, nobody = torch.arange(len(truth), dtype=torch.int32, device=truth.device)[:, None], len(truth)
    owner = by_anchor(torch.where(eligible, numbers, nobody), "amin", start=nobody)
    owned = owner[image] == numbers

    alignment, overlap = alignment * owned, overlap * owned
    weights = alignment * overlap.amax(1, keepdim=True) / (alignment.amax(1, keepdim=True) + EPSILON)
    return Assignment(F.pad(classes, (0, 1))[owner], F.pad(truth, (0, 0, 0, 1))[owner], by_anchor(weights, "amax"))


def _reaches(truth: Tensor, anchors: Tensor) -> Tensor:
    first, last = truth[:, :, None].chunk(2, dim=1)
    centres, sides = (first + last) / 2, last - first
    return (((anchors - centres).abs() < sides.clamp(min=LEAST_REACH) / 2) & (sides > 0)).all(dim=1)
