"""Each image's digest and size, read once and then remembered until the file changes."""

import io
import json
import os
import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from trainables.data.dataset import ImageSource, Levels
from trainables.data.images import deep_values, is_deep, read_source, upright
from trainables.data.tree import Tree
from trainables.digests import digest, digest_bytes
from trainables.errors import InputError
from trainables.files import cache_folder, write_text
from trainables.numerics.fingerprint import IMAGE_METADATA
from trainables.progress import map_in_threads

MAX_PIXELS = 40_000_000
MAX_BYTES = 256_000_000
BLANK_SPREAD = 4
BULK_PERCENTILES = (0.1, 99.9)
BULK_SAMPLE = 100_000


class Facts(NamedTuple):
    digest: str
    width: int
    height: int
    blank: bool  # it shows no scene, as in the dark
    extremes: Levels | None = None  # of an image with more than 8 bits a channel
    bulk: Levels | None = None  # the same, without its few most extreme pixels


def survey(sources: Sequence[ImageSource], tree: Tree) -> dict[ImageSource, Facts]:
    """The readable images among `sources`."""
    facts: dict[ImageSource, Facts | None] = {own: examine_image(own) for own in sources if isinstance(own, bytes)}
    folders: dict[str, dict[str, str]] = defaultdict(dict)  # each path by its name and stamp
    for path in sources:
        if isinstance(path, str) and (stamp := tree.stamp(path)):
            folder, _, name = path.rpartition(os.sep)
            folders[folder][f"{name} {stamp}"] = path

    code = IMAGE_METADATA.compute_fingerprint()
    memos = {folder: cache_folder() / "surveys" / f"{digest(folder, code)[:32]}.json" for folder in folders}
    known = {folder: _read_cached_facts(memo) for folder, memo in memos.items()}
    fresh = [(folder, key) for folder, paths in folders.items() for key in paths if key not in known[folder]]
    with warnings.catch_warnings(action="ignore"):  # Pillow's, of large images and of odd metadata
        found = map_in_threads(examine_image, [folders[folder][key] for folder, key in fresh], "Checking images")
    for (folder, key), own in zip(fresh, found, strict=True):
        known[folder][key] = own
    for folder in {folder for folder, _ in fresh}:
        with suppress(OSError):  # it only saves time
            write_text(memos[folder], json.dumps(known[folder]))
    for folder, paths in folders.items():
        facts |= {path: Facts(*known[folder][key]) for key, path in paths.items() if known[folder][key]}
    return {source: own for source, own in facts.items() if own}


def _read_cached_facts(path: Path) -> dict[str, Any]:
    """Return no entries if the file is missing, unreadable or truncated."""
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return {}


def examine_image(source: ImageSource) -> Facts | None:
    if isinstance(source, str) and os.path.getsize(source) > MAX_BYTES:
        raise _too_large(source)
    content = read_source(source)
    try:
        with Image.open(io.BytesIO(content)) as image:
            width, height = image.size
            if width * height > MAX_PIXELS:
                raise _too_large(source)
            spread = _spread(deep_values(image, content)) if is_deep(image) else None
            image.draft(None, (1, 1))  # decoding a JPEG at an eighth of its size still finds a truncated one
            image.load()
            blank = (
                spread[0][0] == spread[0][1] if spread else int(np.ptp(np.asarray(image.convert("L")))) <= BLANK_SPREAD
            )
            if upright(image, image).size != image.size:
                width, height = height, width
    except Image.DecompressionBombError:
        raise _too_large(source) from None
    # Pillow calls a broken PNG a syntax error. Ultralytics patches it to import a HEIF plugin for any unknown format.
    except (OSError, SyntaxError, ValueError, IndexError, ImportError):
        return None
    return Facts(digest_bytes(content), width, height, blank, *(spread or ()))


def _too_large(source: ImageSource) -> InputError:
    limit = f"{MAX_PIXELS // 10**6} megapixels and {MAX_BYTES // 10**6} MB"
    return InputError(f"{source!s} is past the limit of {limit} for an image. Cut it into tiles, or remove it.")


def _spread(values: NDArray[Any]) -> tuple[Levels, Levels]:
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values.ravel()
    low, high = np.percentile(finite[:: finite.size // BULK_SAMPLE + 1], BULK_PERCENTILES).tolist()
    return (float(finite.min()), float(finite.max())), (low, high)
