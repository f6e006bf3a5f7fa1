from unittest import mock

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support.datasets import draw, make_llvip, voc_xml
from tests.support.properties import seeded
from tests.support.trials import CPU
from trainables.data.batches import Batches
from trainables.data.colour import jitter_colours
from trainables.data.geometry import draw_map, map_canvases
from trainables.data.loading import load_dataset
from trainables.data.pack import GREY, Pack
from trainables.data.readers.llvip import Llvip
from trainables.data.settings import BatchSettings

NO_COLOUR = {"hsv_h": 0, "hsv_s": 0, "hsv_v": 0}
seeds = st.integers(0, 10_000)


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    """Bright boxes on dark ground, in landscape and portrait images."""
    root = make_llvip(tmp_path_factory.mktemp("data") / "llvip", train=6)
    for seed, modality in enumerate(("visible", "infrared")):
        draw(root / modality / "train/010000.jpg", [(10, 30, 40, 70)], size=(50, 90), seed=seed)
    (root / "Annotations/010000.xml").write_text(voc_xml((10, 30, 40, 70)))
    return Pack(load_dataset(Llvip(root=str(root), val_fraction=0)).train, 96)


@seeded
@given(seeds, st.booleans())
def test_boxes_sit_on_their_objects_in_both_modalities(pack, seed, mosaic):
    settings = BatchSettings(imgsz=96, batch=6, flipud=0.5, mosaic=0.7, **NO_COLOUR)
    images, targets = next(Batches(pack, settings, seed, CPU).epoch(0, mosaic=mosaic))
    assert len(targets.boxes)
    for image, box in zip(targets.image, targets.boxes, strict=True):
        x1, y1, x2, y2 = box.round().int().tolist()
        assert (images[image, :, y1 + 2 : y2 - 2, x1 + 2 : x2 - 2] > 0.7).all()
        for outside in (images[image, :, y1:y2, x2 + 2 : x2 + 3], images[image, :, y2 + 2 : y2 + 3, x1:x2]):
            assert (outside < 0.55).all()


@seeded
@given(seeds)
def test_resampling_agrees_with_opencv(seed):
    random = np.random.default_rng(seed)
    canvas = cv2.GaussianBlur(random.integers(0, 256, (70, 90, 4), dtype=np.uint8), (5, 5), 0)
    mapping = draw_map(random, np.array([45.0, 35.0]), BatchSettings(imgsz=64, flipud=0.5))
    ours = map_canvases(torch.from_numpy(canvas)[None], torch.from_numpy(mapping)[None], 64)[0].permute(1, 2, 0)
    zoom, shift = mapping[:2], mapping[2:] + (mapping[:2] - 1) / 2  # OpenCV counts from pixel centres
    matrix = np.column_stack([np.diag(zoom), shift])
    theirs = cv2.warpAffine(canvas.astype(np.float32), matrix, (64, 64), borderValue=(GREY,) * 4)
    np.testing.assert_allclose(ours.numpy() * 255, theirs, atol=2)


@seeded
@given(seeds, st.floats(-1, 1), st.floats(0, 2), st.floats(0, 2))
def test_colour_jitter_agrees_with_opencv(seed, hue, saturation, value):
    pixels = np.random.default_rng(seed).integers(0, 6, (12, 12, 4)).astype(np.float32) / 5  # with greys and ties
    jitter = torch.tensor([[hue, saturation, value, 0.5]])
    ours = jitter_colours(torch.from_numpy(pixels).permute(2, 0, 1)[None], jitter)[0].permute(1, 2, 0).numpy()
    h, s, v = cv2.split(cv2.cvtColor(pixels[..., :3].copy(), cv2.COLOR_RGB2HSV))
    jittered = cv2.merge([(h + 360 * hue) % 360, (s * saturation).clip(0, 1), (v * value).clip(0, 1)])
    np.testing.assert_allclose(ours[..., :3], cv2.cvtColor(jittered, cv2.COLOR_HSV2RGB), atol=1e-4)
    np.testing.assert_allclose(ours[..., 3], pixels[..., 3] / 2)


@seeded
@given(seeds, st.booleans(), st.floats(0, 0.9), st.floats(0, 1))
def test_painting_only_what_is_seen_gives_the_images_of_the_whole_canvas(pack, seed, mosaic, scale, translate):
    settings = BatchSettings(imgsz=96, batch=6, flipud=0.5, mosaic=0.7, scale=scale, translate=translate)

    def images(**changes):
        with mock.patch.multiple("trainables.data.batches", **changes):
            return next(Batches(pack, settings, seed, CPU).epoch(0, mosaic=mosaic)).images

    def holding(value):
        return lambda shape, _: torch.full(shape, value, dtype=torch.uint8)

    whole = images(staging_buffer=holding(GREY), seen_part=lambda *_: (slice(0, None),) * 2)
    assert torch.equal(images(staging_buffer=holding(255)), whole)


def test_a_batch_is_a_function_of_seed_epoch_and_step(pack):
    def images(seed, epoch):
        torch.rand(1), np.random.random()  # other uses of randomness must not matter
        batches = Batches(pack, BatchSettings(imgsz=96, batch=4), seed, CPU)
        return torch.cat([batch.images for batch in batches.epoch(epoch, mosaic=True)])

    assert len(images(0, 0)) == len(pack)
    assert torch.equal(images(0, 3), images(0, 3))
    assert not torch.equal(images(0, 3), images(0, 4))
    assert not torch.equal(images(0, 3), images(1, 3))


@pytest.mark.parametrize("name", sorted(BatchSettings.names() - {"batch", "imgsz"}))
def test_each_setting_changes_the_batch(pack, name):
    def images(**changes):
        batches = Batches(pack, BatchSettings(**{"imgsz": 96, "robust": True, "degraded_batches": 1} | changes), 0, CPU)
        return torch.cat([batch.images for batch in batches.epoch(0, mosaic=True)])

    assert not torch.equal(images(), images(**{name: 0.9 if name == "flipud" else 0}))
