"""Every score of a set of detections."""

from collections.abc import Iterable
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from trainables.evaluation.matching import ANY_AREA, match, mean_precision, precision_table
from trainables.evaluation.miss_rate import AT_0_1, log_average, miss_rate_curves
from trainables.evaluation.truth import Detections, Truth

AREAS = {"": ANY_AREA, "_small": (0.0, 32.0**2), "_medium": (32.0**2, 96.0**2), "_large": (96.0**2, ANY_AREA[1])}

Metrics = dict[str, float | None]  # percentages; None where there is no object to find


class Curves(BaseModel):
    """In percent, at IoU 0.5, averaged over the classes that have objects. Empty if none has."""

    precision: list[float]  # at recall 0, 1, … 100 %
    miss_rate: list[float]  # at `FPPI_POINTS`


class Scores(BaseModel):
    overall: Metrics
    by_class: dict[str, Metrics]
    curves: Curves

    def as_json(self) -> dict[str, object]:
        return {**self.overall, "by_class": self.by_class}


def score(truth: Truth, detections: Detections) -> Scores:
    table = precision_table(match(truth, detections, areas=list(AREAS.values())))
    curves = miss_rate_curves(truth, detections)
    category_ids = sorted(truth.categories)

    def metrics(positions: list[int]) -> Metrics:
        part = table[:, :, positions]
        own_curves = [curves[category_ids[position]] for position in positions if category_ids[position] in curves]
        return {
            **{f"map{size}": mean_precision(part[..., area]) for area, size in enumerate(AREAS)},
            **{f"map50{size}": mean_precision(part[0, ..., area]) for area, size in enumerate(AREAS)},
            "miss_rate": _percent(map(log_average, own_curves)),
            "miss_rate_at_0_1": _percent(curve[AT_0_1] for curve in own_curves),
        }

    return Scores(
        overall=metrics(list(range(len(category_ids)))),
        by_class={truth.categories[category]: metrics([position]) for position, category in enumerate(category_ids)},
        curves=Curves(
            precision=_mean_curve([curve for curve in table[0, ..., 0].T if curve[0] > -1]),
            miss_rate=_mean_curve(list(curves.values())),
        ),
    )


def _mean_curve(curves: list[NDArray[np.float64]]) -> list[float]:
    return (100 * np.mean(curves, axis=0)).round(3).tolist() if curves else []


def _percent(shares: Iterable[float]) -> float | None:
    values = list(shares)
    return 100 * fmean(values) if values else None
