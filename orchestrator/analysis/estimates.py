"""A mean over replicates, with Student's t."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from scipy.special import stdtr, stdtrit  # scipy.stats would add a second to every command

CONFIDENCE = 0.95
NO_SPREAD = 1e-9  # what rounding leaves of values that are all the same


class Replicate(NamedTuple):
    seed: int
    fold: int | None = None

    def __str__(self) -> str:
        return f"seed {self.seed}" if self.fold is None else f"fold {self.fold} seed {self.seed}"


Values = Mapping[Replicate, float]


@dataclass(frozen=True)
class Estimate:
    points: tuple[float, ...]  # one for each seed or, where there are folds, one for each fold
    mean: float
    sd: float | None  # None for one point, as is all that follows from it
    error: float | None  # the standard error

    @property
    def count(self) -> int:
        return len(self.points)

    @property
    def has_spread(self) -> bool:
        return self.sd is not None and self.sd > NO_SPREAD

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.error is None:
            return None
        half = float(stdtrit(self.count - 1, (1 + CONFIDENCE) / 2)) * self.error
        return self.mean - half, self.mean + half

    @property
    def p(self) -> float | None:
        """Two-sided, against a true mean of 0."""
        return None if self.sd is None else min(1.0, 2 * self._one_sided(abs(self.mean)))

    def p_equivalent(self, margin: float) -> float | None:
        """The larger of two one-sided tests, against a true mean outside ±`margin`."""
        return None if self.sd is None else self._one_sided(margin - abs(self.mean))

    def _one_sided(self, distance: float) -> float:
        if self.error is None or not self.has_spread:
            # t would be infinite on the strength of two rounded values. The sign test is what such data supports.
            return 0.5**self.count if distance > NO_SPREAD else 1.0
        return float(stdtr(self.count - 1, -distance / self.error))


def estimate(values: Values, test_share: float = 0) -> Estimate | None:
    """With folds, each fold's seeds are averaged, and the variance is corrected as Nadeau and Bengio (2003) propose.

    Folds share training data, so they vary less than independent runs would. `test_share` is the size of a fold's test
    split over that of its training split.
    """
    groups: dict[int, list[float]] = defaultdict(list)
    for replicate, value in sorted(values.items()):
        groups[replicate.seed if replicate.fold is None else replicate.fold].append(value)
    if not groups:
        return None
    points = tuple(map(fmean, groups.values()))
    mean = fmean(points)
    if len(points) == 1:
        return Estimate(points, mean, None, None)
    sd = math.sqrt(math.fsum((point - mean) ** 2 for point in points) / (len(points) - 1))
    return Estimate(points, mean, sd, sd * math.sqrt(1 / len(points) + test_share))
