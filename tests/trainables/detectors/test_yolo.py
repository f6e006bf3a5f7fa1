"""Our loss and suppression against Ultralytics', which are the plain references."""

import math

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from ultralytics.utils.loss import v8DetectionLoss
from ultralytics.utils.nms import non_max_suppression

from tests.support.peer import as_stock_batch, stock_model
from tests.support.properties import seeded
from trainables.data.batches import Targets
from trainables.detectors import assignment, suppression
from trainables.detectors.detector import Suppression
from trainables.detectors.yolo_loss import yolo_losses
from trainables.training.step import padded

STRIDES = (8, 16, 32)
BATCH, CLASSES, HEIGHT, WIDTH = 3, 4, 128, 256  # powers of two, which Ultralytics' boxes in 0..1 keep exactly


@pytest.fixture(scope="module")
def stock_loss():
    return v8DetectionLoss(stock_model(CLASSES))


def scene(seed, objects):
    """From specks to boxes that fill the image, often on top of each other, and a head that has half learnt them."""
    torch.manual_seed(seed)
    limits = torch.tensor([WIDTH, HEIGHT])
    sides = (2 * (limits / 2) ** torch.rand(objects, 2)).floor()
    first = (torch.rand(objects, 2) * (limits - sides)).floor() + 0.25
    image = torch.randint(BATCH, (objects,)).sort().values
    targets = Targets(image, torch.randint(CLASSES, (objects,)), torch.cat([first, first + sides], dim=1))
    maps = [torch.zeros(BATCH, 1, HEIGHT // stride, WIDTH // stride) for stride in STRIDES]
    anchors = sum(level[0].numel() for level in maps)
    boxes = torch.randn(BATCH, 64, anchors) - 0.7 * torch.arange(16).repeat(4)[:, None]
    scores = torch.randn(BATCH, CLASSES, anchors) - 2
    return {"boxes": boxes.requires_grad_(), "scores": scores.requires_grad_(), "feats": maps}, targets


def with_gradients(losses, raw):
    return losses, torch.autograd.grad(losses.sum(), (raw["boxes"], raw["scores"]))


def ours(raw, targets):
    return with_gradients(torch.stack(list(yolo_losses(raw, STRIDES, targets).values())), raw)


@seeded
@given(st.integers(0, 10_000), st.integers(0, 60))
@example(0, 0)
@example(0, 1)
def test_the_loss_and_its_gradients_are_ultralytics(stock_loss, seed, objects):
    raw, targets = scene(seed, objects)
    theirs, _ = stock_loss(raw, as_stock_batch((torch.zeros(BATCH, 4, HEIGHT, WIDTH), targets)))
    torch.testing.assert_close(ours(raw, targets), with_gradients(theirs / BATCH, raw), rtol=1e-4, atol=1e-6)


@seeded
@given(st.integers(0, 10_000), st.integers(0, 20))
def test_empty_boxes_change_nothing(seed, objects):
    raw, targets = scene(seed, objects)
    torch.testing.assert_close(ours(raw, padded(targets, 25)), ours(raw, targets))


def test_a_crowd_that_is_taken_in_parts_has_the_same_loss(monkeypatch):
    raw, targets = scene(0, 60)
    whole = ours(raw, targets)
    monkeypatch.setattr(assignment, "PAIRS_AT_ONCE", 5000)
    torch.testing.assert_close(ours(raw, targets), whole)


def test_mixed_precision_leaves_the_loss_in_full_precision():
    raw, targets = scene(0, 20)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = yolo_losses(raw, STRIDES, targets)
    assert mixed == yolo_losses(raw, STRIDES, targets)


def candidates(seed, classes):
    torch.manual_seed(seed)
    boxes = torch.cat([60 * torch.rand(BATCH, 2, 500), 10 + 20 * torch.rand(BATCH, 2, 500)], dim=1)
    confidences = (1 + torch.randperm(BATCH * classes * 500)).view(BATCH, classes, 500) / (BATCH * classes * 500)
    confidences[seed % BATCH] = 0  # an image with nothing in it
    return torch.cat([boxes, confidences], dim=1)


def stock_boxes(output, rule, **limits):
    import torchvision  # noqa: F401  (or Ultralytics takes a slow kernel of its own)

    settings = {"multi_label": True, "max_det": rule.max_detections, "max_time_img": math.inf}
    return non_max_suppression(output.clone(), rule.confidence, rule.iou, **settings, **limits)


@seeded
@given(st.integers(0, 10_000), st.integers(1, 5), st.floats(0.001, 1), st.floats(0.1, 0.9), st.integers(1, 400))
def test_suppression_is_ultralytics(seed, classes, confidence, iou, limit):
    output, rule = candidates(seed, classes), Suppression(confidence, iou, limit)
    torch.testing.assert_close(suppression.suppress(output, rule), stock_boxes(output, rule), rtol=0, atol=0)


def test_only_the_surest_of_too_many_candidates_count(monkeypatch):
    output, rule = candidates(0, 3), Suppression(0.001, 0.7, 300)
    monkeypatch.setattr(suppression, "MOST_CANDIDATES", 100)
    found = suppression.suppress(output, rule)
    assert 0 < max(map(len, found)) <= 100
    torch.testing.assert_close(found, stock_boxes(output, rule, max_nms=100), rtol=0, atol=0)
