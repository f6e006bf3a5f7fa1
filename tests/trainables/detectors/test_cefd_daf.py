import math

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support.properties import seeded
from tests.support.trials import CPU, tiny_protocol
from tests.trainables.detectors.test_detectors import TARGETS, images
from trainables.data.batches import Batches, Targets
from trainables.data.loading import load_dataset
from trainables.data.pack import Pack
from trainables.data.readers.demo import Demo
from trainables.detectors.cefd_daf import CefdDaf, image_statistics, sobel_magnitude
from trainables.detectors.concat import Concat
from trainables.detectors.edge_targets import RADIUS, SIGMA, draw_edges
from trainables.training.loop import Training


def build(**settings):
    return CefdDaf(scale="n", **settings).build(2, 0)


def test_a_lower_temperature_sharpens_the_modality_weights():
    rgb, ir = torch.randn(2, 2, 64, 8, 8)
    weights = [build(temperature=t).fusion["p3"].block.attention.weights(rgb, ir, images()) for t in (4, 1, 0.25, 0.01)]
    for soft, sharp in zip(weights, weights[1:], strict=False):  # noqa: RUF007
        torch.testing.assert_close(sharp.sum(dim=0), torch.ones(2, 64))
        assert (sharp.amax(dim=0) >= soft.amax(dim=0)).all()
        assert torch.equal(sharp.argmax(dim=0), soft.argmax(dim=0))
    assert weights[0].amax(dim=0).mean() < 0.55
    assert weights[-1].amax(dim=0).mean() > 0.9


def test_the_edge_weight_scales_the_edge_term_and_nothing_else():
    usual, tripled, without = (build(edge_weight=weight).losses(images(), TARGETS) for weight in (0.5, 1.5, 0))
    assert tripled.pop("edge").item() == pytest.approx(3 * usual.pop("edge").item())
    assert usual == tripled == without == build(edge_loss=False).losses(images(), TARGETS)


def test_the_edge_loss_is_the_mean_over_levels_of_three_cross_entropies():
    detector, logits = build(edge_weight=1), {}
    for stride, block in zip((8, 16, 32), detector.fusion.values(), strict=True):
        block.block.screening.register_forward_hook(lambda _, __, out, s=stride: logits.update({s: out.logits}))
    loss = detector.losses(images(), TARGETS)["edge"]
    expected = 0
    for stride, maps in logits.items():
        edges = draw_edges(TARGETS, 2, *maps.shape[2:], stride)
        for found in maps.sigmoid().split(1, dim=1):
            expected += -(edges * found.log() + (1 - edges) * (1 - found).log()).mean() / 3
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("change", [{"cefd": False}, {"daf": False}, {"temperature": 0.5}], ids=str)
def test_each_switch_changes_the_output(change):
    assert not torch.equal(build().levels(images(), None)[0][4], build(**change).levels(images(), None)[0][4])


def test_settings_that_come_to_the_same_detector_are_the_same():
    assert CefdDaf(cefd=False, daf=False).simplest() == Concat()
    assert CefdDaf(edge_weight=0).simplest().effective() == CefdDaf(edge_loss=False).effective()


def test_sobel_is_opencvs():
    x = torch.rand(1, 5, 9, 12)
    mean = x.mean(dim=1)[0].numpy()
    across, down = (cv2.Sobel(mean, -1, *order, borderType=cv2.BORDER_REPLICATE) for order in ((1, 0), (0, 1)))
    np.testing.assert_allclose(sobel_magnitude(x)[0, 0], np.hypot(across, down), atol=1e-3)


def test_the_context_is_each_modalitys_brightness_contrast_and_sharpness():
    pair = torch.zeros(1, 4, 32, 32)
    pair[:, :3] = 0.25
    pair[:, 3, :, ::2] = 1
    assert image_statistics(pair)[0].tolist() == pytest.approx([0.25, 0.5, 0, 0.5, 0, 1], abs=1e-3)


def plain_edges(targets, batch, height, width, stride):
    outlines = np.zeros((batch, height, width), np.uint8)
    for image, box in zip(targets.image.tolist(), (targets.boxes / stride).tolist(), strict=True):
        corners = (math.floor(box[0]), math.floor(box[1])), (math.ceil(box[2]) - 1, math.ceil(box[3]) - 1)
        cv2.rectangle(outlines[image], *corners, color=1)
    edges = np.zeros(outlines.shape)
    for image, y, x in np.ndindex(*edges.shape):
        near = [(v - y, u - x) for v, u in np.argwhere(outlines[image]) if max(abs(v - y), abs(u - x)) <= RADIUS]
        edges[image, y, x] = max((math.exp(-(dy**2 + dx**2) / (2 * SIGMA**2)) for dy, dx in near), default=0)
    return edges


def span(limit):
    return st.lists(st.integers(0, 2 * limit), min_size=2, max_size=2, unique=True).map(sorted)


@seeded
@given(st.lists(st.tuples(st.integers(0, 1), span(96), span(64)), max_size=5), st.sampled_from([8, 16, 32]))
def test_edge_targets_agree_with_a_plain_drawing(objects, stride):
    boxes = torch.tensor([(x[0], y[0], x[1], y[1]) for _, x, y in objects]).reshape(-1, 4) / 2
    owners = torch.tensor([image for image, _, _ in objects], dtype=torch.long)
    arguments = Targets(owners, owners, boxes), 2, 64 // stride, 96 // stride, stride
    np.testing.assert_allclose(draw_edges(*arguments)[:, 0], plain_edges(*arguments), atol=1e-6)


@pytest.mark.parametrize("mosaic", [True, False])
@pytest.mark.parametrize(("fliplr", "flipud"), [(0, 0), (1, 0), (0, 1), (0.5, 0.5)])
def test_edge_targets_follow_the_objects_through_mosaic_and_flips(mosaic, fliplr, flipud):
    """The demo's objects are flat rectangles, so the pixels say where the outlines are."""
    settings = tiny_protocol(imgsz=128, fliplr=fliplr, flipud=flipud, hsv_h=0, hsv_s=0, hsv_v=0)
    pack = Pack(load_dataset(Demo(train_pairs=24, test_pairs=2)).train, 128)
    batch = next(Batches(pack, settings, 0, CPU).epoch(0, mosaic=mosaic))
    local_range = torch.max_pool2d(batch.images, 7, 1, 3) + torch.max_pool2d(-batch.images, 7, 1, 3)
    near_change = local_range.amax(dim=1, keepdim=True) > 45 / 255  # noise spans 16 levels, and an object 50 or more
    on_outline = draw_edges(batch.targets, 8, 128, 128, stride=1) == 1

    def agreement(outlines):  # away from the frame, where a cut object has an outline and no edge
        return near_change[..., 4:-4, 4:-4][outlines[..., 4:-4, 4:-4]].float().mean()

    assert agreement(on_outline) > 0.99
    assert max(agreement(on_outline.flip(2)), agreement(on_outline.flip(3))) < 0.6


def test_each_epoch_logs_the_edge_loss_and_the_mean_modality_weights(tiny_dataset):
    training = Training(CefdDaf(scale="n"), tiny_protocol(), 0, tiny_dataset, None, CPU)
    training.run_epoch()
    (epoch,) = training.history
    assert epoch.losses["edge"] > 0
    assert len(epoch.gauges) == 6
    for level in ("p3", "p4", "p5"):
        assert epoch.gauges[f"rgb_weight_{level}"] + epoch.gauges[f"ir_weight_{level}"] == pytest.approx(1)
