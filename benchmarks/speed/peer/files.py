"""A dataset as Ultralytics reads four channels: multi-page TIFFs, uncompressed so that they cost it no decoding."""

from pathlib import Path

import cv2
import yaml

from trainables.data.dataset import Dataset, Pair
from trainables.data.images import decode
from trainables.digests import digest
from trainables.progress import map_in_threads


def peer_files(dataset: Dataset, scratch: Path) -> Path:
    """The data YAML, of files that are written once. Without a validation split, `val` is the test split."""
    root = scratch / digest(dataset.training_digest, dataset.test.digest)[:16]
    if not (description := root / "data.yaml").exists():
        pairs = []
        for name, split in dataset.splits.items():
            for kind in ("images", "labels"):
                (root / name / kind).mkdir(parents=True)
            pairs += [(root / name, index, pair) for index, pair in enumerate(split.pairs)]
        map_in_threads(lambda own: _write(*own), pairs, "Writing the peer's files")
        folders = {name: f"{name if split else 'test'}/images" for name, split in dataset.splits.items()}
        description.write_text(
            yaml.safe_dump({"path": str(root), **folders, "channels": 4, "names": list(dataset.classes)})
        )
    for checked in root.glob("*/labels.cache"):  # neither side starts with anything checked
        checked.unlink()
    return description


def index_of(image_file: str) -> int:
    """A pair's place in its split."""
    return int(Path(image_file).stem)


def _write(folder: Path, index: int, pair: Pair) -> None:
    size = pair.rgb.width, pair.rgb.height
    pages = [*cv2.split(decode(pair.rgb, "RGB", size)), decode(pair.ir, "L", size)]
    uncompressed = (cv2.IMWRITE_TIFF_COMPRESSION, cv2.IMWRITE_TIFF_COMPRESSION_NONE)
    if not cv2.imwritemulti(str(path := folder / "images" / f"{index:07}.tiff"), pages, uncompressed):
        raise OSError(f"{path} could not be written")
    first, last = pair.boxes[:, 1:3] / size, pair.boxes[:, 3:] / size
    rows = zip(pair.boxes[:, 0], (first + last) / 2, last - first, strict=True)
    lines = (f"{int(label)} {x} {y} {width} {height}\n" for label, (x, y), (width, height) in rows)
    (folder / "labels" / f"{index:07}.txt").write_text("".join(lines))
