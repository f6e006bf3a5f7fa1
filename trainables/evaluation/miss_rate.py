"""Miss rate against false positives per image (FPPI), as pedestrian benchmarks report it."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainables.evaluation.matching import match
from trainables.evaluation.truth import Detections, Truth

FPPI_POINTS = np.array([10 ** (-2 + step / 4) for step in range(9)])
AT_0_1 = 4  # the index of 0.1 FPPI
FLOOR = 1e-10  # keeps the logarithm finite where nothing is missed


def miss_rate_curves(truth: Truth, detections: Detections) -> dict[int, NDArray[np.float64]]:
    """For each category that has objects, the share of them missed at each of `FPPI_POINTS`."""
    matches: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for image in match(truth, detections, iou_thresholds=[0.5]).eval_imgs:
        if image is not None:
            matches[image["category_id"]].append(image)

    curves = {}
    for category, images in matches.items():
        objects = sum(not ignored for image in images for ignored in image["gtIgnore"])
        if not objects:
            continue
        scores = np.concatenate([image["dtScores"] for image in images])
        hit = np.concatenate([image["dtMatches"][0] for image in images]) > 0
        counted = np.concatenate([image["dtIgnore"][0] for image in images]) == 0  # not absorbed by a crowd box
        hit = hit[counted][np.argsort(-scores[counted], kind="stable")]
        admitted = np.searchsorted(np.cumsum(~hit) / len(truth.image_ids), FPPI_POINTS, side="right")
        curves[category] = 1 - np.concatenate([[0], np.cumsum(hit)])[admitted] / objects
    return curves


def log_average(curve: NDArray[np.float64]) -> float:
    return float(np.exp(np.log(curve.clip(FLOOR)).mean()))
