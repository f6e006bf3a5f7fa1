"""From YOLO's candidates to the boxes that it reports. The tests hold it to Ultralytics' multi-label suppression."""

import torch
from torch import Tensor

from trainables.detectors.detector import Suppression

MOST_CANDIDATES = 30_000  # in an image, as in Ultralytics
GROWTH = 4
CLASS_SPACING = 7680  # pixels between the classes' boxes, so that one class does not suppress another


def suppress(output: Tensor, suppression: Suppression) -> list[Tensor]:
    """`output` (B, 4 + C, A) has centres, sides and confidences. The candidates of all images are picked at once."""
    image, anchor, label = (output[:, 4:] > suppression.confidence).mT.nonzero(as_tuple=True)
    centres, sides = output[image, :4, anchor].chunk(2, dim=1)
    boxes = torch.cat([centres - sides / 2, centres + sides / 2], dim=1)
    rows = torch.column_stack([boxes, output[image, 4 + label, anchor], label.to(boxes.dtype)])

    return [_surest_apart(own, suppression) for own in rows.split(image.bincount(minlength=len(output)).tolist())]


def _surest_apart(rows: Tensor, suppression: Suppression) -> Tensor:
    """Only surer boxes decide a box's fate. So once the surest fill the limit, the rest need no comparing."""
    from torchvision.ops import nms  # slow to import

    rows = rows[rows[:, 4].argsort(descending=True, stable=True)[:MOST_CANDIDATES]]
    boxes, considered = rows[:, :4] + rows[:, 5:] * CLASS_SPACING, GROWTH * suppression.max_detections
    while True:
        kept = nms(boxes[:considered], rows[:considered, 4], suppression.iou)
        if len(kept) >= suppression.max_detections or considered >= len(rows):
            return rows[kept[: suppression.max_detections]]
        considered *= GROWTH
