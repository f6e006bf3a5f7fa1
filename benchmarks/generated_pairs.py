"""JPEG pairs and labels in DroneVehicle's layout and shape. They cost what real ones do, and show nothing to learn."""

import io
import random
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

OBJECTS = 17  # in a pair, on average
CLASSES = {"car": 86, "truck": 5, "bus": 3, "van": 3, "freight_car": 3}  # in percent


def generate(root: Path, counts: Mapping[str, int], seed: int = 0) -> None:
    """A few images are repeated. A mark after each one's end makes it another file, and no quicker to decode."""
    luck, jpegs = random.Random(seed), []
    for kind in range(8):
        texture = Image.fromarray(np.random.default_rng([seed, kind]).integers(0, 255, (64, 80, 3), dtype=np.uint8))
        ImageOps.expand(texture.resize((640, 512)), 100, "white").save(file := io.BytesIO(), "JPEG")
        jpegs.append(file.getvalue())

    def polygon() -> str:
        x, y = luck.randrange(90, 720), luck.randrange(90, 590)
        corners = enumerate([(x, y), (x + 40, y + 5), (x + 35, y + 30), (x - 5, y + 25)], start=1)
        return "".join(f"<x{number}>{a}</x{number}><y{number}>{b}</y{number}>" for number, (a, b) in corners)

    for split, count in counts.items():
        folders = [root / split / f"{split}{part}" for part in ("img", "imgr", "labelr")]
        for folder in folders:
            folder.mkdir(parents=True)
        for number in range(count):
            for folder in folders[:2]:
                (folder / f"{number:05}.jpg").write_bytes(luck.choice(jpegs) + f"{folder.name}{number}".encode())
            names = luck.choices(
                list(CLASSES), list(CLASSES.values()), k=1 + round(luck.expovariate(1 / (OBJECTS - 1)))
            )
            objects = (f"<object><name>{name}</name><polygon>{polygon()}</polygon></object>" for name in names)
            (folders[2] / f"{number:05}.xml").write_text(f"<annotation>{''.join(objects)}</annotation>")
