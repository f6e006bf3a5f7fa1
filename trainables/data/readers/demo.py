"""Synthetic pairs, drawn from a seed, in which neither modality is enough.

A third of the scenes are at night, when the visible image is noise. A third are at thermal crossover, when objects are
as warm as the ground. A detector with one modality is blind in a third of the scenes; one with both never is.

In thermal, the ground is mid-grey, and each object is hot above and cold below. So a dead sensor's black is unlike any
scene. If whole objects were either hot or cold, some seeds of the short protocol would learn only one kind.
"""

import io
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from trainables.data.listing import Box, ListedPair, Listing, Reader
from trainables.data.tree import Tree
from trainables.digests import derive_seed

SIZE = 64
CONDITIONS = ("day", "night", "crossover")
SHAPES = {"car": ((20, 28), (11, 15)), "person": ((9, 13), (19, 27))}  # ranges of width and of height


class Demo(Reader):
    synthetic: ClassVar[bool] = True

    seed: int = Field(0, ge=0)
    """Of the scenes."""
    train_pairs: int = Field(340, ge=4, le=20_000)
    """With those that are held out."""
    test_pairs: int = Field(150, ge=1, le=20_000)
    """The size of the test split."""

    def class_names(self) -> tuple[str, ...]:
        return tuple(SHAPES)

    def list_pairs(self, tree: Tree) -> Listing:
        counts = {"train": self.train_pairs, "test": self.test_pairs}
        return Listing(
            self.class_names(), {split: [self._draw(split, index) for index in range(n)] for split, n in counts.items()}
        )

    def _draw(self, split: str, index: int) -> ListedPair:
        random = np.random.default_rng(derive_seed(self.seed, "demo", split, index))
        condition = CONDITIONS[index % len(CONDITIONS)]
        boxes = _place_objects(random)

        ramp = np.linspace(-1, 1, SIZE)
        slope_x, slope_y = random.uniform(-12, 12, 2)
        shading = (slope_x * ramp + slope_y * ramp[:, None])[..., None]
        scene = shading + np.append(random.uniform(50, 100, 3), random.uniform(118, 138))  # R, G, B, thermal
        if condition == "night":
            scene[..., :3] *= 0.15
        for _, x1, y1, x2, y2 in boxes:
            patch = scene[int(y1) : int(y2), int(x1) : int(x2)]
            if condition != "night":
                patch[..., :3] = random.uniform(150, 255, 3)
            if condition != "crossover":
                contrast, middle = random.uniform(100, 125), len(patch) // 2
                patch[:middle, :, 3] += contrast
                patch[middle:, :, 3] -= contrast
        pixels = (scene + random.integers(-8, 9, scene.shape)).clip(0, 255).astype(np.uint8)

        name = f"synthetic-{split}-{index:05}-{condition}"
        return ListedPair(name, _encode(pixels[..., :3]), _encode(pixels[..., 3]), boxes, scene=name)


def _place_objects(random: np.random.Generator) -> list[Box]:
    """One to four objects that do not touch."""
    boxes: list[Box] = []
    for _ in range(4):
        kind = int(random.integers(len(SHAPES)))
        width, height = (int(random.integers(*limits)) for limits in list(SHAPES.values())[kind])
        x, y = int(random.integers(SIZE - width + 1)), int(random.integers(SIZE - height + 1))
        if all(x > x2 + 2 or x + width < x1 - 2 or y > y2 + 2 or y + height < y1 - 2 for _, x1, y1, x2, y2 in boxes):
            boxes.append((kind, x, y, x + width, y + height))
    return boxes


def _encode(pixels: NDArray[np.uint8]) -> bytes:
    # Uncompressed, so that the bytes, and with them the trials' keys, do not depend on a compressor's version.
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PPM")
    return file.getvalue()
