"""Images as cameras and converters write them."""

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.support.datasets import draw, make_llvip
from tests.trainables.data.test_readers import load
from trainables.data.images import decode
from trainables.data.readers.llvip import Llvip
from trainables.errors import InputError

UNDO = {3: Image.Transpose.ROTATE_180, 6: Image.Transpose.ROTATE_90, 8: Image.Transpose.ROTATE_270}
RAMP = np.tile(np.arange(80), (64, 1)) + np.arange(64)[:, None]  # 0 to 142


@pytest.fixture
def llvip(tmp_path):
    return make_llvip(tmp_path, train=4, test=2)


def instead_of(llvip, name, suffix=".png"):
    (path := llvip / f"{name}.jpg").unlink()
    return path.with_suffix(suffix)


def thermal(pair):
    return decode(pair.ir, "L", (80, 64)).astype(int)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_any_mode_gives_the_same_pixels(llvip, mode):
    for modality in ("visible", "infrared"):
        image = Image.fromarray((RAMP + len(modality)).astype(np.uint8)).convert(mode)
        image.save(instead_of(llvip, f"{modality}/train/010000"))
    pair = load(Llvip, llvip).train.pairs[0]
    assert np.array_equal(decode(pair.rgb, "RGB", (80, 64)), np.dstack([RAMP + 7] * 3))
    assert np.array_equal(thermal(pair), RAMP + 8)


@pytest.mark.parametrize("orientation", UNDO)
@pytest.mark.parametrize(("suffix", "depth"), [(".jpg", 8), (".png", 8), (".tif", 8), (".png", 16), (".tif", 16)])
def test_an_image_is_turned_as_a_viewer_would_turn_it(llvip, orientation, suffix, depth):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    upright = RAMP.astype(np.uint8) if depth == 8 else (257 * RAMP).astype(np.uint16)
    Image.fromarray(upright).transpose(UNDO[orientation]).save(
        instead_of(llvip, "infrared/train/010000", suffix), exif=exif
    )
    dataset = load(Llvip, llvip)
    pair = dataset.train.pairs[0]
    assert (pair.ir.width, pair.ir.height, dataset.problems) == (80, 64, ())
    assert np.abs(thermal(pair) - RAMP).max() <= (3 if suffix == ".jpg" else 0)


@pytest.mark.parametrize("kind", ["grey.png", "grey.tif", "float.tif", "three channels.png", "three channels.tif"])
def test_deep_thermal_has_one_scale_for_the_dataset_which_training_sets(llvip, kind):
    offsets = {"train/010000": 0, "train/010001": 40, "train/010002": 80, "train/010003": 113, "test/190000": 20}
    for name, offset in (offsets | {"test/190001": 200}).items():
        values = (7000 + 4 * (RAMP + offset)).astype(np.float32 if "float" in kind else np.uint16)
        path = instead_of(llvip, f"infrared/{name}", kind[-4:])
        cv2.imwrite(str(path), np.dstack([values] * 3) if "three" in kind else values)
    dataset = load(Llvip, llvip)
    for pair, offset in zip((*dataset.train.pairs, dataset.test.pairs[0]), offsets.values(), strict=True):
        assert np.array_equal(thermal(pair), RAMP + offset)
    assert "scaled from 7000 to 8020" in dataset.notes[0]
    assert ["190001" in text and "clipped" in text for text in dataset.problems] == [True]

    wider = load(Llvip, llvip, thermal_range="7000,9040")
    assert np.abs(2 * thermal(wider.train.pairs[0]) - RAMP).max() <= 1
    assert wider.training_digest != dataset.training_digest


def test_one_hot_pixel_does_not_flatten_the_other_images(llvip):
    for number in range(4):
        values = (7000 + 4 * RAMP + number).astype(np.uint16)
        values[0, 0] = 7000 if number else 65535
        Image.fromarray(values).save(instead_of(llvip, f"infrared/train/01000{number}"))
    dataset = load(Llvip, llvip)
    assert np.ptp(thermal(dataset.train.pairs[1])) > 80
    assert "to 65535 clipped" in dataset.problems[0]


def test_a_range_without_deep_images_is_refused(llvip):
    with pytest.raises(InputError, match="thermal_range has no effect"):
        load(Llvip, llvip, thermal_range=(0, 100))


def test_thermal_of_another_shape_is_stretched_and_listed(llvip):
    draw(llvip / "infrared/train/010000.jpg", size=(40, 32))
    draw(llvip / "infrared/train/010001.jpg", size=(64, 64))
    assert [text.split("/")[-1] for text in load(Llvip, llvip).problems] == ["010001.jpg is 64×64: stretched to 80×64"]


def test_images_that_were_shrunk_without_their_labels_are_refused(llvip):
    for number, path in enumerate(llvip.glob("*/train/*.jpg")):
        draw(path, size=(10, 8), seed=number)
    with pytest.raises(InputError, match="resized without their labels"):
        load(Llvip, llvip)
