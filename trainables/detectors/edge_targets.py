"""CEFD's targets: the outlines of a batch's boxes, drawn on the batch's device without a loop or a wait."""

import torch
import torch.nn.functional as F
from torch import Tensor

from trainables.data.batches import Targets

SIGMA = 0.7  # in cells
RADIUS = 2


def draw_edges(targets: Targets, batch: int, height: int, width: int, stride: int) -> Tensor:
    """(B, 1, height, width): 1 in each cell that a box's outline passes through, falling off as a Gaussian."""
    first = (targets.boxes[:, :2] / stride).floor().long()
    end = (targets.boxes[:, 2:] / stride).ceil().long()
    inner_end = torch.maximum(end - 1, first + 1)

    # A rectangle is four signed corners under a double cumulative sum, and an outline is a rectangle less its inside.
    corners = torch.zeros(batch, height + 1, width + 1, dtype=torch.int32, device=first.device)
    ones = torch.ones_like(targets.image, dtype=torch.int32)
    for sign, (left, top), (right, bottom) in ((1, first.T, end.T), (-1, first.T + 1, inner_end.T)):
        rows, columns = torch.stack([top, bottom, top, bottom]), torch.stack([left, right, right, left])
        signs = sign * torch.stack([ones, ones, -ones, -ones])
        corners.index_put_((targets.image, rows.clamp(0, height), columns.clamp(0, width)), signs, accumulate=True)
    outlines = (corners.cumsum(1).cumsum(2)[:, :height, :width] > 0).float()[:, None]

    # Each cell takes the Gaussian of its distance to the nearest outline, so crowds and corners never add up past 1.
    falloff = torch.exp(-(torch.arange(-RADIUS, RADIUS + 1, device=first.device) ** 2) / (2 * SIGMA**2))
    softened = F.pad(outlines, (RADIUS,) * 4)
    for axis in (2, 3):
        softened = (softened.unfold(axis, len(falloff), 1) * falloff).amax(dim=-1)
    return softened
