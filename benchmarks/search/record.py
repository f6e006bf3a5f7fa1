"""Train a table's configurations whole: `python -m benchmarks.search.record NAME`. It takes up to an hour of a core."""

import argparse
import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import torch
from scipy.stats import qmc

from benchmarks.search.tables import NAMES, CurveTable, searched_arm
from search_spaces.space import Dimension, Values
from trainables.data.loading import load_dataset
from trainables.training.loop import Training

CONFIGURATIONS = 100
# Halton's sequence is most even in its first dimensions, so the order matters.
ORDER = ("train.lr", "train.momentum", "train.weight_decay", "train.mosaic", "model.temperature", "model.edge_weight")


def configurations(name: str) -> list[Values]:
    """The defaults, and then points that cover the space evenly."""
    layers, space = searched_arm(name)
    names = sorted(space.dimensions, key=ORDER.index)
    rows = qmc.Halton(len(names), rng=0).random(CONFIGURATIONS)
    spread: list[Values] = [
        {own: _at(space.dimensions[own], share) for own, share in zip(names, row, strict=True)} for row in rows
    ]
    return [{own: layers.arm.values[own] for own in names}, *spread]


def train(name: str, values: Values) -> list[float]:
    torch.set_num_threads(1)
    arm = searched_arm(name)[0].at(values)
    training = Training(arm.model.simplest(), arm.train, 0, load_dataset(arm.data), None, torch.device("cpu"))
    while not training.complete:
        training.run_epoch()
    return [round(epoch.validation["map"], 4) for epoch in training.history]


def _at(dimension: Dimension, share: float) -> float:
    low, high = dimension.low, dimension.high
    value = math.exp(math.log(low) + share * math.log(high / low)) if dimension.log else low + share * (high - low)
    return float(f"{value:.3g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NAMES)
    name = parser.parse_args().name
    points = configurations(name)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        curves = list(pool.map(partial(train, name), points))
    CurveTable(searched_arm(name)[1], points, curves).write(name)


if __name__ == "__main__":
    main()
