"""What a study asks: its contrasts, and the metric on which they are judged."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from orchestrator.analysis.estimates import Replicate, Values


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of arms, taken within each replicate. The simplest is one arm less its reference."""

    arm: str
    reference: str
    weights: dict[str, float]
    kind: Literal["pair", "effect", "interaction"] = "pair"

    @classmethod
    def between(cls, arm: str, reference: str) -> "Contrast":
        return cls(arm, reference, {arm: 1, reference: -1})

    def differences(self, scores: Mapping[str, Values]) -> dict[Replicate, float]:
        """For the replicates in which every one of its arms has a score."""
        shared = set.intersection(*(set(scores.get(arm, ())) for arm in self.weights))
        return {own: sum(weight * scores[arm][own] for arm, weight in self.weights.items()) for own in shared}


@dataclass(frozen=True)
class Question:
    metric: str
    lower_is_better: bool
    margin: float | None  # differences smaller than this do not matter
    contrasts: tuple[Contrast, ...]  # all that the study could test, whichever arms have run
