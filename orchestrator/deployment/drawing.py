"""A pair side by side with its boxes, as an image or as a video's frame."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import Image, ImageDraw

from orchestrator.report.figures.labels import BOX_COLOURS, label_font
from trainables.data.dataset import Pair
from trainables.data.images import decode
from trainables.errors import InputError
from trainables.inference.quiet import quiet_opencv
from trainables.inference.trained import Box

SHORTEST_SIDE, LONGEST_SIDE = 320, 1920  # of one image's longer side, so that labels can be read and videos played


def annotate(pair: Pair, boxes: Sequence[Box], *, synthetic: bool) -> Image.Image:
    """Visible on the left, and thermal on the right."""
    longer = max(pair.rgb.width, pair.rgb.height)
    scale = min(max(longer, SHORTEST_SIDE), LONGEST_SIDE) / longer
    width, height = (max(2, round(side * scale / 2) * 2) for side in (pair.rgb.width, pair.rgb.height))  # for codecs
    line = max(1, round(longer * scale / 500))
    font = label_font(8 + 3 * line)
    sheet = Image.new("RGB", (2 * width, height))
    for left, picture, mode in ((0, pair.rgb, "RGB"), (width, pair.ir, "L")):
        image = Image.fromarray(decode(picture, mode, (width, height))).convert("RGB")
        draw = ImageDraw.Draw(image)
        for box in reversed(boxes):  # the surest on top
            x, y, colour = box.x * scale, box.y * scale, BOX_COLOURS[box.class_index % len(BOX_COLOURS)]
            draw.rectangle((x, y, x + box.width * scale, y + box.height * scale), outline=colour, width=line)
            label = f"{' '.join(box.class_name.split())} {box.score:.2f}"
            corner = max(0, min(x, width - font.getlength(label))), max(0, y - font.size - line)
            draw.rectangle(draw.textbbox(corner, label, font), colour)
            draw.text(corner, label, "black", font)
        sheet.paste(image, (left, 0))
    if synthetic:
        note = "trained on synthetic data"
        ImageDraw.Draw(sheet).text((2, height - 2), note, "white", font, "ld", stroke_width=1, stroke_fill="black")
    return sheet


class Film:
    """An MP4 that takes its size from its first frame."""

    def __init__(self, path: Path, frame_rate: float) -> None:
        self._path, self._frame_rate = path, frame_rate
        self._writer, self._size = cv2.VideoWriter(), (0, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.release()

    def add(self, frame: Image.Image) -> None:
        if not self._writer.isOpened():
            self._size, codec = frame.size, cv2.VideoWriter.fourcc(*"mp4v")
            with quiet_opencv():
                if not self._writer.open(str(self._path), cv2.CAP_FFMPEG, codec, self._frame_rate, self._size):
                    raise InputError(f"OpenCV cannot write {self._path.name}. Add --no-annotated to go without it.")
        self._writer.write(cv2.cvtColor(np.asarray(frame.resize(self._size)), cv2.COLOR_RGB2BGR))
