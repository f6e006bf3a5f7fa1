"""ONNX Runtime against PyTorch."""

import json
from dataclasses import replace

import pytest
import torch
from torch import nn

from tests.support.models import DETECTORS
from tests.support.trials import CPU
from tests.trainables.inference.support import as_trained, awakened
from trainables.detectors.detector import Detector
from trainables.detectors.resnet_fpn import ResNetFpn
from trainables.detectors.yolo import YoloDetector
from trainables.errors import InputError
from trainables.evaluation.predict import canvas_corners, on_canvases
from trainables.inference.agreement import BOX_TOLERANCE, SCORE_TOLERANCE, Agreement, MismatchError
from trainables.inference.memory_pack import MemoryPack
from trainables.inference.onnx_model import OnnxNetwork, compare_onnx, write_onnx
from trainables.inference.pairs import read_pair


class Cells(Detector):
    """YOLO's output in a graph small enough to export at once: a box for each cell, and `step` on its scores."""

    detect = YoloDetector.detect

    def __init__(self, step=lambda scores: scores):
        super().__init__()
        torch.manual_seed(0)
        self.cells, self.step = nn.Conv2d(4, 6, 8, 8), step

    def losses(self, images, targets):
        raise NotImplementedError

    def forward(self, images):
        cells = self.cells(images).flatten(2).sigmoid()
        return torch.cat([64 * cells[:, :4], self.step(cells[:, 4:])], dim=1), None


def keep_ten(scores):
    return scores * torch.zeros_like(scores).scatter(2, scores.topk(10, dim=2).indices, 1)


@pytest.fixture
def pairs(tiny_dataset):
    return tiny_dataset.test.pairs[:3]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    write_onnx(as_trained(Cells(keep_ten)), (64, 64), path := tmp_path_factory.mktemp("onnx") / "cells.onnx")
    return path


def test_the_file_has_two_named_inputs_its_card_and_no_path_of_this_machine(exported):
    network = OnnxNetwork(exported)
    assert {own.name: own.shape for own in network.session.get_inputs()} == {
        "rgb": [1, 3, 64, 64],
        "ir": [1, 1, 64, 64],
    }
    metadata = network.session.get_modelmeta()
    assert json.loads(metadata.custom_metadata_map["names"]) == ["car", "person"]
    assert "synthetic" in metadata.description
    assert network.card.preprocessing.canvas == (64, 64)
    assert b"test_onnx.py" not in exported.read_bytes()


def test_the_check_passes_the_exported_weights_and_fails_others(exported, pairs):
    detector = as_trained(Cells(keep_ten))
    assert compare_onnx(detector, exported, pairs).require().confident_boxes >= 30
    detector.network.cells.bias.data[0] += 0.02
    with pytest.raises(MismatchError, match=r"boxes differ from PyTorch's by up to 0\.32 px"):
        compare_onnx(detector, exported, pairs).require()


def test_a_tie_in_a_top_k_excuses_a_pair_but_not_a_whole_export(exported, pairs):
    detector, black = as_trained(Cells(keep_ten)), torch.zeros(64, 64, dtype=torch.uint8).numpy()
    flat = read_pair("flat", black, black, detector.card.preprocessing)
    agreement = compare_onnx(detector, exported, [flat, *pairs]).require()
    assert (agreement.pairs, agreement.tied_pairs) == (3, 1)
    assert not compare_onnx(detector, exported, [flat]).is_close


def test_a_nan_is_no_agreement():
    assert not Agreement.of([torch.zeros(2, 6)], [torch.zeros(2, 6).index_fill(0, torch.tensor(1), torch.nan)]).is_close


def test_a_branch_on_values_is_refused_in_one_line(tmp_path, capfd):
    detector = as_trained(Cells(lambda scores: scores if scores.mean() > 0.5 else 1 - scores))
    with pytest.raises(InputError, match=r"^This detector cannot be exported to ONNX: .*data-dependent.*mlflow.*$"):
        write_onnx(detector, (64, 64), tmp_path / "detector.onnx")
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


# `rgb` is the same class as `ir`, and each export takes seconds.
ON_YOLO = {name: model for name, model in DETECTORS.items() if not isinstance(model, ResNetFpn) and name != "rgb"}


@pytest.mark.full
@pytest.mark.parametrize("model", ON_YOLO.values(), ids=ON_YOLO)
def test_onnx_runtime_gives_pytorchs_boxes_on_real_pairs(model, real_data, tmp_path):
    canvas, settings = (160, 128), as_trained(Cells(), 160).card.preprocessing
    files = [sorted((real_data / "llvip" / camera / "test").iterdir())[::12] for camera in ("visible", "infrared")]
    pairs = [read_pair("real", *own, settings) for own in zip(*files, strict=True)]
    pack = MemoryPack(pairs, 160, canvas)
    images = on_canvases(pack, range(len(pack)), canvas_corners(pack), CPU)
    model = model.model_copy(update={"layers": 1}) if "layers" in model.names() else model  # more only take longer
    detector = as_trained(awakened(model.build(2, seed=0), images), 160)

    write_onnx(detector, canvas, path := tmp_path / "detector.onnx")
    agreement = compare_onnx(detector, path, pairs).require()
    assert agreement.pairs == len(pairs)
    assert agreement.confident_boxes > 20

    # The comparison could fail: each camera that the detector uses moves its output by far more than the tolerance.
    exported = OnnxNetwork(path)
    for camera in detector.network.modalities:
        swapped, channels = images.clone(), slice(0, 3) if camera == "rgb" else slice(3, 4)
        swapped[:, channels] = images[:, channels].roll(1, dims=0)
        change = (exported(swapped) - exported(images)).abs()
        assert change[:, :4].max() > 10 * BOX_TOLERANCE
        assert change[:, 4:].max() > 10 * SCORE_TOLERANCE

    # After suppression too, and in the source's pixels, which are eight times as many.
    for (_, ours), (_, theirs) in zip(
        detector.detect(pairs), replace(detector, network=exported).detect(pairs), strict=True
    ):
        distances = torch.cdist(*(torch.tensor([box[:6] for box in own]) for own in (ours[:10], theirs)), p=torch.inf)
        assert distances.amin(dim=1).max() <= 8 * BOX_TOLERANCE
