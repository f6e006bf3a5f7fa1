import io
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.datasets import draw, make_llvip, voc_xml
from trainables.data.dataset import Split
from trainables.data.loading import load_dataset
from trainables.data.pack import Pack
from trainables.data.readers.llvip import Llvip
from trainables.errors import InputError


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_CACHE", str(tmp_path / "cache"))
    return make_llvip(tmp_path / "llvip", train=4)


def train_split(root):
    return load_dataset(Llvip(root=str(root), val_fraction=0)).train


def test_both_modalities_and_the_boxes_are_scaled_alike(root):
    draw(root / "infrared/train/010000.jpg", [(10, 20, 50, 100)], size=(160, 128))  # thermal at twice the resolution
    pack = Pack(train_split(root), 160)
    canvas = np.zeros((128, 160, 4), dtype=np.uint8)
    pack.paste(0, canvas, 0, 0)
    assert pack.boxes(0).tolist() == [[0, 10, 20, 50, 100]]
    assert canvas[23:97, 13:47].min() > 180
    assert canvas[:, 54:].max() < 80


def test_trials_that_start_together_and_a_mended_label_share_one_pack(root, tmp_path):
    split = train_split(root)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Pack(split, 64), range(4)))
    (built,) = tmp_path.glob("cache/packs/*/pixels*")
    first_write = built.stat().st_mtime_ns
    (root / "Annotations/010000.xml").write_text(voc_xml((0, 0, 40, 40)))
    assert Pack(train_split(root), 64).boxes(0)[0, 3] == pytest.approx(32)
    assert [path.stat().st_mtime_ns for path in tmp_path.glob("cache/packs/*/pixels*")] == [first_write]


def test_an_image_that_changed_since_planning_is_never_packed(root, tmp_path):
    split = train_split(root)
    draw(root / "visible/train/010001.jpg", seed=5)
    with pytest.raises(InputError, match="changed after the study was planned"):
        Pack(split, 64)
    assert not list(tmp_path.glob("cache/packs/*/pixels*"))


def test_what_a_killed_build_left_is_never_read(root, tmp_path):
    split = train_split(root)
    script = f"""
import os, trainables.data.pack as pack
from tests.trainables.data.test_pack import train_split
pack.decode = lambda *_: os.kill(os.getpid(), 9)
pack.Pack(train_split({str(root)!r}), 80)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[3]).returncode == -9
    assert [path.suffix for path in tmp_path.glob("cache/packs/*/pixels*")] == [".partial"]
    Pack(split, 80).paste(3, canvas := np.zeros((64, 80, 4), np.uint8), 0, 0)
    assert np.array_equal(canvas[..., :3], np.asarray(Image.open(split.pairs[3].rgb.source)))
    assert [path.name for path in tmp_path.glob("cache/packs/*/pixels*")] == ["pixels.npy"]


def test_a_pack_that_would_not_fit_is_refused_before_it_is_begun(root, tmp_path):
    split = Split(train_split(root).pairs * 100_000)
    with pytest.raises(InputError, match=r"need 21476\.1 GB .* ORCHESTRATOR_CACHE"):
        Pack(split, 4096)
    assert not list(tmp_path.glob("cache/packs/*/pixels*"))


def test_a_later_load_reads_no_file_yet_notices_one_edited_label(root, monkeypatch):
    time.sleep(0.15)  # a file this new could be edited again without a trace
    first, opened, real_open = train_split(root), [], io.open

    def spy(path, *arguments, **options):
        opened.extend([Path(path).name] * str(path).startswith(str(root)))
        return real_open(path, *arguments, **options)

    monkeypatch.setattr("builtins.open", spy)
    monkeypatch.setattr("io.open", spy)
    again = train_split(root)
    assert (opened, again.digest) == ([], first.digest)
    assert [(pair.name, pair.rgb, pair.ir) for pair in again.pairs] == [
        (own.name, own.rgb, own.ir) for own in first.pairs
    ]

    label = root / "Annotations/010002.xml"
    before = label.stat()
    label.write_text(voc_xml((8, 10, 27, 50)))  # of the same length
    os.utime(label, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert train_split(root).pairs[2].boxes[0, 1] == 8 != first.pairs[2].boxes[0, 1]
    assert {Path(name).suffix for name in opened} == {".xml"}


def test_a_fraction_is_a_fixed_part_of_training_that_holds_every_smaller_one(tmp_path):
    root = make_llvip(tmp_path / "llvip", train=44)
    whole, half, tenth = (load_dataset(Llvip(root=str(root), fraction=own)) for own in (1, 0.5, 0.1))
    names = [{pair.name for pair in own.train.pairs} for own in (whole, half, tenth)]
    assert list(map(len, names)) == [40, 20, 4]
    assert names[0] > names[1] > names[2]
    assert (tenth.val.digest, tenth.test.digest) == (whole.val.digest, whole.test.digest)
