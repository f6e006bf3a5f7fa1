"""Keeping the allocator and the garbage collector out of a trial's way."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from malloc.h
KEPT_BYTES = 2**30


def keep_freed_memory() -> None:
    """glibc hands each large tensor's pages back, and the next batch faults them in again one at a time."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)


@contextmanager
def loading_libraries() -> Iterator[None]:
    """They make a million objects as they load, and searching those for garbage takes a quarter of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
