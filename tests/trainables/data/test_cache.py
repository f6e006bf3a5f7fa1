"""A cache that is damaged, read-only or full."""

import errno
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tests.support.datasets import make_llvip
from trainables.data.loading import load_dataset
from trainables.data.pack import Pack
from trainables.data.readers.llvip import Llvip
from trainables.errors import InputError
from trainables.faults import fault_of

LOAD_AND_PACK = """
import sys
from trainables.data.loading import load_dataset
from trainables.data.pack import Pack
from trainables.data.readers.llvip import Llvip
from trainables.errors import InputError
split = load_dataset(Llvip(root=sys.argv[1], val_fraction=0)).train
print(len(split))
for imgsz in (64, 96):
    try:
        print(len(Pack(split, imgsz)))
    except InputError as error:
        print(error)
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_CACHE", str(path := tmp_path / "my [cache]"))
    return path


@pytest.fixture(scope="module")
def llvip(tmp_path_factory):
    root = make_llvip(tmp_path_factory.mktemp("llvip"), train=4, test=1)
    time.sleep(0.15)  # a dataset with newer files is not cached
    return root


def load_train_split(root):
    return load_dataset(Llvip(root=str(root), val_fraction=0)).train


def read_pixels(split):
    pack, canvas = Pack(split, 64), np.zeros((len(split), 64, 64, 4), np.uint8)
    for index in range(len(split)):
        pack.paste(index, canvas[index], 0, 0)
    return canvas


@pytest.mark.parametrize("kept_fraction", [0, 0.002, 0.5, 0.999])
@pytest.mark.parametrize("pattern", ["datasets/*", "surveys/*", "packs/*/pixels.npy"])
def test_a_truncated_cache_file_is_rebuilt(llvip, cache, pattern, kept_fraction):
    expected_pixels = read_pixels(expected := load_train_split(llvip))
    contents = {path: path.read_bytes() for path in cache.glob(pattern)}
    assert contents
    for path, content in contents.items():
        path.write_bytes(content[: int(len(content) * kept_fraction)])
    if pattern.startswith("surveys"):
        shutil.rmtree(cache / "datasets")  # surveys are read only without these
    split = load_train_split(llvip)
    assert split.digest == expected.digest
    assert np.array_equal(read_pixels(split), expected_pixels)
    assert {path: path.stat().st_size for path in contents} == {path: len(data) for path, data in contents.items()}


def test_an_unusable_cache_stops_packing_but_not_loading(llvip, cache):
    cache.write_text("a file, so that no directory can be created in it")
    split = load_train_split(llvip)
    assert len(split) == 4
    with pytest.raises(InputError, match="ORCHESTRATOR_CACHE") as raised:
        Pack(split, 64)
    assert str(cache) in str(raised.value)


def test_a_disk_that_fills_during_packing_names_the_cache_and_is_retried(llvip, cache, monkeypatch):
    def fail_to_allocate(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.posix_fallocate", fail_to_allocate)
    with pytest.raises(InputError, match=r"No space left on device\. Set ORCHESTRATOR_CACHE") as raised:
        Pack(load_train_split(llvip), 64)
    assert fault_of(raised.value) == "passing"


@pytest.mark.integration
@pytest.mark.parametrize(
    ("mount", "pack_count"),
    [
        pytest.param('mount --bind "$0" "$0" && mount -o remount,bind,ro "$0"', 1, id="read-only"),
        pytest.param('mount -t tmpfs -o size=4k none "$0" && head -c 4096 /dev/zero > "$0/filler"', 0, id="full"),
    ],
)
def test_a_read_only_or_full_cache_serves_what_it_has(llvip, cache, tmp_path, monkeypatch, mount, pack_count):
    Pack(load_train_split(llvip), 64)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{mount} && exec "$@"', cache]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"]).returncode:
        pytest.skip("a file system cannot be mounted here")
    command = [*wrapper, sys.executable, "-c", LOAD_AND_PACK, llvip]
    lines = subprocess.check_output(command, text=True, cwd=tmp_path).splitlines()  # a new directory is a cache miss
    assert len(lines) == 3
    assert lines[: 1 + pack_count] == ["4"] * (1 + pack_count)
    assert all(str(cache) in line and "ORCHESTRATOR_CACHE" in line for line in lines[1 + pack_count :])
