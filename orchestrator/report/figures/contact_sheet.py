"""A dataset at a glance: pairs of each split with their boxes, and a batch as a detector would get it."""

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from orchestrator.report.figures.labels import BOX_COLOURS, label_font
from trainables.data.batches import Batches
from trainables.data.dataset import Boxes, Dataset, Pair, Split
from trainables.data.images import decode
from trainables.data.pack import fitted_sizes
from trainables.inference.memory_pack import MemoryPack
from trainables.training.settings import TrainSettings

COLUMNS = 6
TILE = 320
LINE = 24
GAP = 6

Column = tuple[str, Image.Image, Image.Image]  # a caption, and both modalities


def contact_sheet(dataset: Dataset, train: TrainSettings) -> Image.Image:
    font = label_font(14)
    rows = {name: list(map(_as_read, _sample(split))) for name, split in dataset.splits.items() if split}
    rows["an augmented training batch"] = _augmented(dataset.train, train)
    heights = [max(image.height for _, image, _ in columns) for columns in rows.values()]
    sheet = Image.new(
        "RGB", (COLUMNS * (TILE + GAP) + GAP, LINE + sum(2 * (own + LINE + GAP) for own in heights)), "#222"
    )
    draw = ImageDraw.Draw(sheet)
    left = float(GAP)
    for label, colour in (*([("synthetic data:", "white")] * dataset.synthetic), *_legend(dataset)):
        draw.text((left, GAP), label, colour, font)
        left += draw.textlength(label, font) + LINE
    top = LINE
    for (title, columns), height in zip(rows.items(), heights, strict=True):
        draw.text((GAP, top + GAP), f"{title}: visible above, thermal below", "white", font)
        for place, (caption, *images) in enumerate(columns):
            left = GAP + place * (TILE + GAP)
            draw.text((left, top + LINE + 2), caption[-36:], "#bbb", font)
            for row, image in enumerate(images):
                sheet.paste(image, (left, top + 2 * LINE + row * (height + GAP)))
        top += 2 * (height + LINE + GAP)
    return sheet


def _legend(dataset: Dataset) -> list[tuple[str, str]]:
    return [
        (" ".join(name.split()), BOX_COLOURS[index % len(BOX_COLOURS)]) for index, name in enumerate(dataset.classes)
    ]


def _sample(split: Split, count: int = COLUMNS) -> list[Pair]:
    """Spread evenly over the pairs that have objects."""
    pairs = [pair for pair in split.pairs if len(pair.boxes)]
    return [pairs[index] for index in np.unique(np.linspace(0, len(pairs) - 1, count).round().astype(int))]


def _as_read(pair: Pair) -> Column:
    scale = TILE / max(pair.rgb.width, pair.rgb.height)
    size = max(1, round(pair.rgb.width * scale)), max(1, round(pair.rgb.height * scale))
    boxes = pair.boxes * np.array([1, scale, scale, scale, scale], dtype=np.float32)
    return pair.name, _boxed(decode(pair.rgb, "RGB", size), boxes), _boxed(decode(pair.ir, "L", size), boxes)


def _augmented(split: Split, train: TrainSettings) -> list[Column]:
    """By the code that trains, from a pack of a few pairs."""
    sample = Split(tuple(_sample(split, 4 * COLUMNS)))
    width, height = fitted_sizes(sample, train.imgsz).max(axis=0).tolist()
    pack = MemoryPack(sample.pairs, train.imgsz, (width, height))  # the cache may be read-only or full
    batches = Batches(pack, train.model_copy(update={"batch": COLUMNS}), 0, torch.device("cpu"))
    images, targets = next(batches.epoch(0, mosaic=train.mosaic > 0))
    tiles = torch.nn.functional.interpolate(images, TILE, mode="bilinear", antialias=True)
    pixels = (255 * tiles).round().byte().permute(0, 2, 3, 1).numpy()
    boxes = torch.column_stack([targets.classes, targets.boxes * TILE / train.imgsz])
    own = [boxes[targets.image == index].numpy() for index in range(len(pixels))]
    return [
        ("", _boxed(tile[..., :3], rows), _boxed(tile[..., 3], rows)) for tile, rows in zip(pixels, own, strict=True)
    ]


def _boxed(pixels: NDArray[np.uint8], boxes: Boxes) -> Image.Image:
    image = Image.fromarray(pixels).convert("RGB")
    for label, *corners in boxes.tolist():
        ImageDraw.Draw(image).rectangle(corners, outline=BOX_COLOURS[int(label) % len(BOX_COLOURS)])
    return image
