"""Recorded learning curves, which stand in for training."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from orchestrator.planning.arms import ArmLayers
from orchestrator.planning.study import resolve_study
from search_spaces.space import Space, Values
from trainables.files import write_text

FOLDER = Path(__file__).parent
NAMES = ("tuning", "reporting")


def searched_arm(name: str) -> tuple[ArmLayers, Space]:
    search = resolve_study(str(FOLDER / f"{name}.yaml"), []).search
    assert search is not None
    (arm,) = search.arms
    return search.arms[arm], search.spaces[arm]


@dataclass(frozen=True)
class CurveTable:
    space: Space
    points: list[Values]  # the defaults first
    curves: list[list[float]]  # validation mAP50:95 after each epoch

    @classmethod
    def read(cls, name: str) -> Self:
        rows = [json.loads(line) for line in (FOLDER / f"{name}.jsonl").read_text().splitlines()]
        return cls(searched_arm(name)[1], [row["values"] for row in rows], [row["curve"] for row in rows])

    def write(self, name: str) -> None:
        rows = ({"values": values, "curve": curve} for values, curve in zip(self.points, self.curves, strict=True))
        write_text(FOLDER / f"{name}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    @property
    def epochs(self) -> int:
        return len(self.curves[0])

    def curve_at(self, values: Values) -> list[float]:
        """Of the nearest recorded point, with each range taken as 0 to 1."""
        return self.curves[np.square(self._positions - self._position(values)).sum(axis=1).argmin()]

    @cached_property
    def _positions(self) -> NDArray[np.float64]:
        return np.array(list(map(self._position, self.points)))

    def _position(self, values: Values) -> NDArray[np.float64]:
        return np.array([own.position(values[name]) for name, own in self.space.dimensions.items()])
