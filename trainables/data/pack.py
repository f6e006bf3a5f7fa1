"""The pack: a split decoded once a machine into a memory-mapped array that all trials share."""

import glob
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from trainables.data.dataset import Boxes, Split
from trainables.data.images import decode
from trainables.digests import digest
from trainables.files import (
    cache_folder,
    check_cache_has_room,
    check_cache_is_writable,
    remove_partials,
    replacing,
    writing_cache,
)
from trainables.numerics.fingerprint import DECODING
from trainables.progress import cores, map_in_threads

CHANNELS = 4  # red, green, blue, thermal
GREY = 114  # Ultralytics' padding
FLUSH_BYTES = 64_000_000


def fitted_sizes(split: Split, imgsz: int) -> NDArray[np.int64]:
    """Each pair's width and height, with its longer side scaled to `imgsz`."""
    return np.rint(split.sizes * imgsz / split.sizes.max(axis=1, keepdims=True)).clip(1).astype(int)


def check_room(splits: Iterable[tuple[Split, int]]) -> None:
    """For the packs of these splits, each at its image size, that this machine has yet to build."""
    needs = {
        path: len(split) * int(fitted_sizes(split, imgsz).max(axis=0).prod()) * CHANNELS
        for split, imgsz in splits
        if split and not glob.glob(f"{glob.escape(str(path := _path(split, imgsz)))}*")
    }
    check_cache_has_room(sum(needs.values()), "The decoded images")


def check_writable(splits: Iterable[tuple[Split, int]]) -> None:
    """Refuse a read-only cache, unless it has the packs of all these splits."""
    if any(_map_pixels(_path(split, imgsz)) is None for split, imgsz in set(splits)):
        check_cache_is_writable("packs", "the decoded images")


class Pack:
    """A split with each pair's longer side scaled to `imgsz`."""

    def __init__(self, split: Split, imgsz: int) -> None:
        self.split = split
        self.sizes = fitted_sizes(split, imgsz)
        self.scales = self.sizes / split.sizes
        self.width, self.height = map(int, self.sizes.max(axis=0))

        path = _path(split, imgsz)
        if _map_pixels(path) is None:  # reading takes no lock, so a read-only cache serves
            with writing_cache("the decoded images"):
                self._build_once(path, imgsz)
        self._pixels: NDArray[np.uint8] = np.asarray(np.load(path, mmap_mode="r"))

    def __len__(self) -> int:
        return len(self.split)

    def paste(self, index: int, canvas: NDArray[np.uint8], x: int, y: int) -> None:
        """Copy what fits of a pair onto `canvas` (H, W, 4), with its top-left corner at (x, y)."""
        right, bottom = self.sizes[index]
        tile, room = self._pixels[index, max(-y, 0) : bottom, max(-x, 0) : right], canvas[max(y, 0) :, max(x, 0) :]
        height, width = min(len(tile), len(room)), min(tile.shape[1], room.shape[1])
        room[:height, :width] = tile[:height, :width]

    def boxes(self, index: int) -> Boxes:
        """A pair's boxes in the pack's pixels."""
        scale_x, scale_y = self.scales[index]
        return self.split.pairs[index].boxes * np.array([1, scale_x, scale_y, scale_x, scale_y], dtype=np.float32)

    def _decode(self, index: int) -> NDArray[np.uint8]:
        """Into the top-left corner of a slot that holds any pair."""
        pair, (width, height) = self.split.pairs[index], self.sizes[index].tolist()
        slot = np.zeros((self.height, self.width, CHANNELS), np.uint8)
        slot[:height, :width, :3] = decode(pair.rgb, "RGB", (width, height))
        slot[:height, :width, 3] = decode(pair.ir, "L", (width, height))
        return slot

    def _build_once(self, path: Path, imgsz: int) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name("lock")):
            if _map_pixels(path) is None:
                path.unlink(missing_ok=True)
                remove_partials(path.parent)
                check_room([(self.split, imgsz)])
                self._build(path)

    def _build(self, path: Path) -> None:
        """By plain writes: under a memory map, a full disk would kill the process without a message."""
        shape = (len(self), self.height, self.width, CHANNELS)
        with replacing(path) as partial, partial.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
            start = file.tell()
            os.posix_fallocate(file.fileno(), 0, start + int(np.prod(shape)))
            flush_every = FLUSH_BYTES // int(np.prod(shape[1:])) + 1

            def write(index: int) -> None:
                slot = self._decode(index)
                if os.pwrite(file.fileno(), slot.data, start + index * slot.nbytes) < slot.nbytes:
                    raise OSError(f"{partial} could not be written whole")
                if index % flush_every == flush_every - 1:  # so that the disk works while the other threads decode
                    os.fdatasync(file.fileno())

            map_in_threads(write, range(len(self)), "Decoding pairs", cores() + 1)


def _map_pixels(path: Path) -> NDArray[np.uint8] | None:
    """Return None if the file is missing, unreadable or truncated."""
    with suppress(OSError, ValueError, EOFError):
        return np.load(path, mmap_mode="r")
    return None


def _path(split: Split, imgsz: int) -> Path:
    """Labels stay out of the file and its name, so that mending one decodes nothing again."""
    key = digest(split.images_digest, imgsz, DECODING.compute_fingerprint())
    return cache_folder() / "packs" / key[:32] / "pixels.npy"
