"""Holding validation pairs out of training."""

from collections import Counter
from collections.abc import Sequence

from trainables.digests import digest


def hold_out(scenes: Sequence[str], fraction: float) -> list[bool]:
    """Given each pair's scene, which pairs validate: whole scenes, or the last frames where there is only one.

    The choice depends on the scenes' names alone, so every seed and arm gets the same pairs.
    """
    if fraction == 0:
        return [False] * len(scenes)
    target = max(1, round(fraction * len(scenes)))
    sizes = Counter(scenes)
    if len(sizes) == 1:
        return [index >= len(scenes) - target for index in range(len(scenes))]
    shuffled = sorted(sizes, key=digest)
    chosen: set[str] = set()
    total = 0
    for scene in shuffled:
        if abs(total + sizes[scene] - target) < abs(total - target):
            chosen.add(scene)
            total += sizes[scene]
    chosen = chosen or {min(shuffled, key=sizes.__getitem__)}
    return [scene in chosen for scene in scenes]
