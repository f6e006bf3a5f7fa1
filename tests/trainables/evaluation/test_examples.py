import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support.properties import seeded
from tests.support.trials import CPU
from trainables.data.dataset import Picture, Split
from trainables.data.pack import Pack
from trainables.detectors.cefd_daf import CefdDaf
from trainables.detectors.concat import Concat
from trainables.detectors.probes import Heatmap
from trainables.detectors.sim_pcsr import SimPcsr
from trainables.digests import digest_bytes
from trainables.evaluation.examples import choose_examples, example_pairs, mark_boxes, show_examples
from trainables.evaluation.truth import Truth

NOTHING = np.zeros((0, 7))


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)))


@seeded
@given(st.lists(st.integers(0, 9), min_size=1).filter(any))
def test_examples_have_objects_and_span_few_to_many(tiny_dataset, counts):
    split = Split(tuple(replace(tiny_dataset.test.pairs[0], boxes=np.zeros((count, 5))) for count in counts))
    chosen, usable = [counts[index] for index in choose_examples(split)], [count for count in counts if count]
    assert chosen == sorted(chosen)
    assert chosen[0] > 0
    assert np.mean(np.array(usable) < chosen[0]) <= 0.1
    assert np.mean(np.array(usable) > chosen[-1]) <= 0.1


def test_boxes_are_marked_as_the_evaluator_matches_them():
    found, faint, confused = [0, 0, 10, 10], [20, 0, 10, 10], [40, 0, 10, 10]
    objects = [[1, *found, 100, 1, 0], *([2, *box, 100, 1, 0] for box in (faint, found, confused))]
    truth = Truth([1, 2], {1: "car", 2: "van"}, np.array(objects, dtype=float))
    twice = [1, 0, 10, 10]
    detections = [[1, *faint, 0.9, 1], [2, *twice, 0.5, 1], [2, *found, 0.9, 1], [2, *faint, 0.2, 1]]
    marked = mark_boxes(truth, np.array([*detections, [2, *confused, 0.9, 2]], dtype=float), 2)
    assert marked == {"found": [found], "missed": [faint, confused], "false_alarm": [twice, confused]}
    assert mark_boxes(truth, NOTHING, 1) == {"found": [], "missed": [found], "false_alarm": []}


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (Concat, set()),
        (SimPcsr, {"selected visible tokens", "selected thermal tokens"}),
        (CefdDaf, {"visible edges", "thermal edges", "edge gate", "spatial attention"}),
    ],
)
def test_each_detector_shows_its_own_maps(tiny_dataset, model, names):
    truth = Truth.of_split(tiny_dataset.test, tiny_dataset.classes)
    example = show_examples(model(scale="n").build(2, 0), Pack(tiny_dataset.test, 64), truth, NOTHING, CPU)[0]
    assert example.maps.keys() == names
    if model is SimPcsr:
        assert (pixels(example.maps["selected visible tokens"]) == 255).mean() == 0.25


def test_a_map_lies_on_its_pair_whatever_the_padding(tiny_dataset):
    class ShowsThermal(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.show = Heatmap("thermal")

        def forward(self, images):
            self.show(images[:, 3:])

    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 64), dtype=np.uint8)).save(file, "PNG")
    picture = Picture(file.getvalue(), digest_bytes(file.getvalue()), 64, 40)
    split = Split((replace(tiny_dataset.test.pairs[0], rgb=picture, ir=picture),))
    truth = Truth.of_split(split, tiny_dataset.classes)
    (example,), (pair,) = (
        show_examples(ShowsThermal(), Pack(split, 64), truth, NOTHING, CPU),
        example_pairs(split, truth),
    )
    assert np.array_equal(pixels(example.maps["thermal"]), pixels(pair.thermal))
