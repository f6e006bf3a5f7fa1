"""A few pairs as a pack in memory, so that evaluation's own code lays them out and brings their boxes back."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice

import numpy as np

from trainables.data.dataset import Pair, Split
from trainables.data.listing import Size
from trainables.data.pack import Pack, fitted_sizes
from trainables.inference.card import Preprocessing
from trainables.progress import map_in_threads


class MemoryPack(Pack):
    """It leaves nothing in the cache, and takes its canvas from the trial and not from its own pairs."""

    def __init__(self, pairs: Iterable[Pair], imgsz: int, canvas: Size) -> None:
        self.split = Split(tuple(pairs))
        self.sizes = fitted_sizes(self.split, imgsz)
        self.scales = self.sizes / self.split.sizes
        self.width, self.height = canvas
        self._pixels = np.stack(map_in_threads(self._decode, range(len(self)), "Decoding pairs"))


def packs_of(pairs: Iterable[Pair], preprocessing: Preprocessing, most: int) -> Iterator[MemoryPack]:
    """In order. A pack ends where the canvas changes, so no pair's boxes depend on its neighbours' sizes."""

    def canvas_of(pair: Pair) -> Size:
        width, height = fitted_sizes(Split((pair,)), preprocessing.imgsz)[0].tolist()
        return preprocessing.canvas_for((width, height))

    for canvas, alike in groupby(pairs, canvas_of):
        while some := tuple(islice(alike, most)):
            yield MemoryPack(some, preprocessing.imgsz, canvas)
