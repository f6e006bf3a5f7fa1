import contextlib
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.support.properties import seeded
from trainables.evaluation.scores import score
from trainables.evaluation.truth import Truth

NO_DETECTIONS = np.zeros((0, 7))


def random_scene(seed):
    """Objects of all sizes, some of them crowds, with near misses, false alarms and tied scores."""
    random = np.random.default_rng(seed)
    count = random.integers(1, 40)
    boxes = np.column_stack([random.uniform(0, 200, (count, 2)), random.uniform(5, 150, (count, 2))])
    images, categories = random.integers(1, 30, count), random.choice([2, 5], count)
    objects = np.column_stack([images, boxes, boxes[:, 2:].prod(axis=1), categories, random.random(count) < 0.15])
    picks = random.integers(count, size=random.integers(1, 80))
    found = np.abs(boxes[picks] + random.normal(0, 1, (len(picks), 4)) * random.choice([1, 8, 40], (len(picks), 1)))
    detections = np.column_stack([images[picks], found, random.random(len(picks)).round(1), categories[picks]])
    return Truth(list(range(1, 31)), {5: "b", 2: "a", 9: "never"}, objects), detections


def reference(truth, detections):
    labels = COCO()
    labels.dataset = {
        "info": {},
        "images": [{"id": image} for image in truth.image_ids],
        "categories": [{"id": category} for category in truth.categories],
        "annotations": [
            {"id": n, "image_id": int(i), "bbox": box, "area": area, "category_id": int(c), "iscrowd": int(crowd)}
            for n, (i, *box, area, c, crowd) in enumerate(truth.objects.tolist(), start=1)
        ],
    }
    with contextlib.redirect_stdout(io.StringIO()):
        labels.createIndex()
        evaluator = COCOeval(labels, labels.loadRes(detections), "bbox")
        evaluator.evaluate(), evaluator.accumulate(), evaluator.summarize()
    return evaluator


def percent(precisions):
    defined = np.asarray(precisions)[np.asarray(precisions) > -1]
    return pytest.approx(100 * defined.mean()) if defined.size else None


def plain_miss_rates(evaluator, category, images):
    matched = [
        entry
        for entry in evaluator.evalImgs
        if entry and entry["category_id"] == category and entry["aRng"] == [0, 1e10]
    ]
    objects = sum(not ignored for entry in matched for ignored in entry["gtIgnore"])
    found = [item for e in matched for item in zip(e["dtScores"], e["dtMatches"][0], e["dtIgnore"][0], strict=True)]
    rates = []
    for step in range(9):
        hits = alarms = 0
        for _, hit, _ in sorted((item for item in found if not item[2]), key=lambda item: -item[0]):
            alarms += not hit
            if alarms / images > 10 ** (-2 + step / 4):
                break
            hits += bool(hit)
        rates.append(1 - hits / objects if objects else None)
    return rates


@seeded
@given(st.integers(0, 10**6))
def test_scores_agree_with_pycocotools(seed):
    truth, detections = random_scene(seed)
    scores, evaluator = score(truth, detections), reference(truth, detections)
    for name, value in zip(
        ["map", "map50", None, "map_small", "map_medium", "map_large"], evaluator.stats, strict=False
    ):
        assert name is None or scores.overall[name] == percent([value])
    precision = evaluator.eval["precision"][..., -1]
    assert scores.overall["map50_medium"] == percent(precision[0, :, :, 2])
    for position, (name, category) in enumerate([("a", 2), ("b", 5), ("never", 9)]):
        own = scores.by_class[name]
        assert own["map"] == percent(precision[:, :, position, 0])
        rates = plain_miss_rates(evaluator, category, len(truth.image_ids))
        if rates[0] is None:
            assert own["miss_rate"] is None
        else:
            assert own["miss_rate_at_0_1"] == pytest.approx(100 * rates[4])
            assert own["miss_rate"] == pytest.approx(100 * np.prod(np.maximum(rates, 1e-10)) ** (1 / 9))


def test_no_detections_score_zero_and_no_objects_score_nothing():
    truth, detections = random_scene(0)
    overall = score(truth, NO_DETECTIONS).overall
    assert (overall["map"], overall["miss_rate"], overall["miss_rate_at_0_1"]) == (0, 100, 100)
    empty = Truth(truth.image_ids, truth.categories, np.zeros((0, 8)))
    assert set(score(empty, detections).overall.values()) == {None}


def test_a_crowded_image_gets_as_many_detections_as_it_has_objects():
    objects = np.array([(1, 20 * n, 0, 10, 10, 100, 1, 0) for n in range(400)], dtype=float)
    detections = np.column_stack([objects[:, :5], np.linspace(1, 0.1, 400), objects[:, 6]])
    assert score(Truth([1], {1: "car"}, objects), detections).overall["map"] == pytest.approx(100)
