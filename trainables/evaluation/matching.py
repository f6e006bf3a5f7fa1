"""COCO's matching and average precision, computed by hotcoco. The tests hold it to pycocotools."""

from collections.abc import Sequence
from typing import Any

import hotcoco
import numpy as np
from numpy.typing import NDArray

from trainables.evaluation.truth import Detections, Truth

ANY_AREA = (0.0, 1e10)


def match(
    truth: Truth,
    detections: Detections,
    areas: Sequence[tuple[float, float]] = (ANY_AREA,),
    iou_thresholds: Sequence[float] | None = None,
) -> hotcoco.COCOeval:
    objects = truth.objects
    labels = hotcoco.COCO.from_arrays(
        [{"id": image_id, "width": 0, "height": 0} for image_id in truth.image_ids],  # boxes need no image size
        [{"id": category_id, "name": str(category_id)} for category_id in truth.categories],
        image_ids=objects[:, 0].astype(np.int64),
        category_ids=objects[:, 6].astype(np.int64),
        boxes=objects[:, 1:5],
        area=objects[:, 5],
        iscrowd=objects[:, 7].astype(bool),
    )
    evaluator = hotcoco.COCOeval(labels, labels.load_res(np.ascontiguousarray(detections)), "bbox")
    parameters = evaluator.params
    parameters.max_dets = [truth.detection_limit]
    parameters.area_rng = [list(limits) for limits in areas]
    parameters.area_rng_lbl = [str(limits) for limits in areas]
    if iou_thresholds is not None:
        parameters.iou_thrs = list(iou_thresholds)
    evaluator.params = parameters
    evaluator.evaluate()
    return evaluator


def precision_table(evaluator: hotcoco.COCOeval) -> NDArray[np.float64]:
    """Precision by (IoU 0.5 … 0.95, recall, category in order of id, area range); -1 where there are no objects."""
    evaluator.accumulate()
    accumulated: Any = evaluator.eval
    return np.asarray(accumulated["precision"])[..., -1]


def mean_precision(table: NDArray[np.float64]) -> float | None:
    """In percent. None if no object falls in this part of the table."""
    defined = table[table > -1]
    return 100 * float(defined.mean()) if defined.size else None
