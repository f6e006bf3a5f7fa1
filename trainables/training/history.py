"""A trial's epochs, and what follows from them: the epoch to keep, and when to stop."""

from collections.abc import Sequence

from pydantic import BaseModel


class Epoch(BaseModel):
    number: int  # from 1
    ended: float  # Unix time
    lr: float
    losses: dict[str, float]
    gauges: dict[str, float] = {}  # the means of what the detector's gauges saw
    validation: dict[str, float]  # `map` and `map50` in percent; empty without a validation split
    step_seconds: float
    validation_seconds: float


def best_epoch(history: Sequence[Epoch]) -> int:
    """The first epoch with the highest validation mAP. While that is 0, or without validation, the latest."""
    best = max(history, key=lambda epoch: epoch.validation.get("map", 0))
    return best.number if best.validation.get("map", 0) > 0 else history[-1].number


def is_complete(history: Sequence[Epoch], epochs: int, patience: int) -> bool:
    if not history:
        return False
    return len(history) >= epochs or 0 < patience <= len(history) - best_epoch(history)
