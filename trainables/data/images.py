"""Decoding an image file to 8 bits a channel, the way up that a viewer shows it."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageMode, ImageOps

from trainables.data.dataset import ImageSource, Levels, Picture
from trainables.digests import digest_bytes
from trainables.errors import InputError

# By EXIF orientation. Pillow's own helper also writes the metadata back, which fails on the odd tags of real cameras.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_source(source: ImageSource) -> bytes:
    return source if isinstance(source, bytes) else Path(source).read_bytes()


def decode(picture: Picture, mode: str, size: tuple[int, int]) -> NDArray[np.uint8]:
    try:
        content = read_source(picture.source)
    except OSError as error:
        raise InputError(
            f"This node cannot read {picture.source!s}, which the study planned on: {error.strerror}."
        ) from None
    if digest_bytes(content) != picture.digest:
        raise InputError(f"{picture.source!s} changed after the study was planned. Run the command again.")
    with Image.open(io.BytesIO(content)) as opened:
        image = _to_eight_bits(deep_values(opened, content), picture.levels) if picture.levels else opened
        image = upright(image, opened)
        shown = ImageOps.crop(image, picture.border) if picture.border else image
        return np.asarray(shown.convert(mode).resize(size, Image.Resampling.BILINEAR))


def upright(image: Image.Image, opened: Image.Image) -> Image.Image:
    """`image` has the pixels of the file `opened`. A TIFF's decoders have turned them already."""
    turn = None if opened.format == "TIFF" else TURNS.get(opened.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def is_deep(image: ImageFile.ImageFile) -> bool:
    """Of more than 8 bits a channel. Ask before it is loaded."""
    return _is_deep_grey(image) or any(
        ";16" in str(tile.args) and image.format in ("PNG", "TIFF") for tile in image.tile
    )


def deep_values(image: Image.Image, content: bytes) -> NDArray[np.generic]:
    if _is_deep_grey(image):
        return np.asarray(image)
    import cv2  # Pillow keeps only the high byte of a deep image with several channels

    values = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise OSError("it cannot be decoded")
    return values[..., 2::-1]


def _is_deep_grey(image: Image.Image) -> bool:
    return ImageMode.getmode(image.mode).typestr not in ("|u1", "|b1")


def _to_eight_bits(values: NDArray[np.generic], levels: Levels) -> Image.Image:
    low, high = levels
    scaled = values.astype(np.float32)  # and from here on in place, since it may be large
    scaled -= low
    scaled *= 255 / (high - low)
    np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled).round(out=scaled)
    return Image.fromarray(scaled.astype(np.uint8))
