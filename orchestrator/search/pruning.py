"""Whether a point has fallen behind: the median rule, applied only where scores can be told apart.

From scratch, a detector scores 0 for a good part of its schedule, and then leaps, a little sooner or later by chance.
So a point is held to what its rivals had a rung earlier, and only once that is clearly above its own score.
"""

from collections.abc import Sequence
from statistics import median_high

from orchestrator.analysis.metrics import ABOUT_ZERO
from orchestrator.search.point import Point

RUNGS = 16  # judged after each of 150 epochs, a point would have that many chances to be unlucky
FIRST_RUNG = 2  # from pretrained weights, the first scores favour whatever moves them least
FEWEST_RIVALS = 3
CLEAR_SHARE = 0.1  # of the median; smaller gaps often close


def is_behind(point: Point, rivals: Sequence[Point], epochs: int) -> bool:
    """After its latest epoch, of the `epochs` in a whole schedule."""
    epoch = len(point.curve)
    rung, rung_before = (RUNGS * own // epochs for own in (epoch, epoch - 1))
    earlier = epoch - max(1, round(epochs / RUNGS))
    if rung < FIRST_RUNG or rung == rung_before or not earlier:
        return False
    # One that stopped early for lack of progress keeps its score.
    field = [max(own.curve[:earlier]) for own in rivals if len(own.curve) >= epoch or own.fate == "finished"]
    if len(field) < FEWEST_RIVALS:
        return False
    middle = median_high(field)
    return middle - max(point.curve) > max(ABOUT_ZERO, CLEAR_SHARE * middle)
