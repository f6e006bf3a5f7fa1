"""How many seeds would settle a contrast, if its true difference and spread are those seen so far."""

import math
from bisect import bisect_left

from scipy.special import nctdtr, stdtrit

from orchestrator.analysis.estimates import Estimate

POWER = 0.8
MAX_SEEDS = 1000


def seeds_needed(found: Estimate, level: float, margin: float | None) -> int | None:
    """The fewest seeds in all that give 80 % power to find the difference or, if sooner, equivalence."""
    if found.sd is None or not found.has_spread:
        return None
    sd, size = found.sd, abs(found.mean)

    def is_enough(seeds: int) -> bool:
        def power(distance: float, tail: float) -> float:
            shift = distance / sd * math.sqrt(seeds)
            missed = float(nctdtr(seeds - 1, shift, stdtrit(seeds - 1, 1 - tail)))
            return float(shift > 0) if math.isnan(missed) else 1 - missed  # it gives NaN far out in either tail

        if power(size, level / 2) + power(-size, level / 2) >= POWER:
            return True
        return margin is not None and power(margin - size, level) + power(margin + size, level) - 1 >= POWER

    counts = range(found.count + 1, MAX_SEEDS + 1)
    position = bisect_left(counts, True, key=is_enough)
    return counts[position] if position < len(counts) else None
