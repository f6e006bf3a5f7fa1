"""What is particular to each comparison method."""

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from ultralytics.nn.tasks import DetectionModel

from tests.support.models import DETECTORS
from tests.trainables.detectors.test_detectors import TARGETS, images
from tests.trainables.detectors.test_pretrained import stock_weights
from trainables.detectors.cft import Cft
from trainables.detectors.deyolo import Chessboard
from trainables.detectors.faster_rcnn import FasterRcnn
from trainables.detectors.icafusion import Enhancement
from trainables.detectors.retinanet import RetinaNet
from trainables.detectors.superyolo import SuperYolo
from trainables.detectors.token_grid import shrink
from trainables.errors import InputError

ON_YOLOV8 = [name for name in DETECTORS if name not in ("yolov5", "faster_rcnn", "retinanet")]


@pytest.mark.parametrize("name", ON_YOLOV8)
def test_pretrained_weights_fill_every_yolo_layer(name):
    detector, weights = DETECTORS[name].build(80, 0), stock_weights(80)
    counts = detector.load_pretrained(weights)
    assert counts.adapted == (name in ("early", "superyolo"))
    for full_name, tensor in detector.state_dict().items():
        part, _, inner = full_name.partition(".")
        if part in ("rgb", "ir", "joint", "neck", "head") and full_name != "joint.0.conv.weight":
            assert torch.equal(tensor, weights[f"model.{inner}"])


@pytest.mark.parametrize("name", ["se", "eca", "cbam", "dynamic", "cefd_daf"])
def test_fusion_units_keep_the_baselines_c2f_with_its_initial_weights(name):
    baseline, own = (DETECTORS[model].build(2, 0).fusion for model in ("concat", name))
    assert torch.equal(own["p3"].c2f.cv1.conv.weight, baseline["p3"].c2f.cv1.conv.weight)
    assert isinstance(own["p4"].c2f, nn.Identity)


@pytest.mark.parametrize(
    ("name", "change"),
    [("se", {"reduction": 4}), ("cbam", {"reduction": 4}), ("cft", {"layers": 2}), ("cft", {"dropout": 0})],
)
def test_each_setting_changes_the_loss(name, change):
    def loss(model):
        torch.manual_seed(0)
        return sum(model.build(2, 0).losses(images(), TARGETS).values())

    assert loss(DETECTORS[name]) == loss(DETECTORS[name]) != loss(DETECTORS[name].model_copy(update=change))


def test_yolov5_predicts_as_ultralytics_does():
    stock, ours = DetectionModel("yolov5n.yaml", nc=3, verbose=False), DETECTORS["yolov5"].build(3, 0)
    stock(images()[:, :3])  # moves batch norm's statistics off their initial values
    assert ours.load_pretrained(stock.state_dict()).fresh == 0
    torch.testing.assert_close(ours.eval()(images())[0], stock.eval()(images()[:, :3])[0])
    with pytest.raises(InputError, match="do not fit"):
        ours.load_pretrained(stock_weights(3))


@pytest.mark.parametrize(
    ("model", "name", "labels"),
    [(FasterRcnn(), "fasterrcnn_resnet50_fpn_v2", 6), (RetinaNet(), "retinanet_resnet50_fpn_v2", 5)],
)
@pytest.mark.integration
def test_at_full_scale_torchvisions_detectors_are_its_v2_models(model, name, labels):
    stock = torchvision.models.get_model(name, num_classes=labels, min_size=128, max_size=160)
    ours = model.build(5, 0)
    ours.network.load_state_dict(stock.state_dict())
    pair, labelled = images(1), TARGETS._make(part[:1] for part in TARGETS)
    torch.manual_seed(0)
    expected = stock(list(pair[:, :3]), [{"boxes": labelled.boxes, "labels": labelled.classes + labels - 5}])
    torch.manual_seed(0)
    assert [loss.item() for loss in ours.losses(pair, labelled).values()] == pytest.approx(
        [loss.item() for loss in expected.values()], rel=1e-2
    )


@pytest.mark.parametrize("name", ["faster_rcnn", "retinanet"])
def test_torchvisions_detectors_take_a_resnet_and_keep_the_inputs_size(name):
    detector, resnet, sizes = DETECTORS[name].build(2, 0), torchvision.models.resnet18(), []
    assert detector.load_pretrained(resnet.state_dict()).loaded == {"backbone": 120}
    assert torch.equal(detector.network.backbone.body.layer4[1].conv2.weight, resnet.layer4[1].conv2.weight)
    with pytest.raises(InputError, match="ResNet-18"):
        detector.load_pretrained(stock_weights(80))
    detector.network.backbone.register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].shape[2:]))
    detector.losses(images(), TARGETS), detector.eval()(images())
    assert sizes == [(128, 160)] * 2


@pytest.mark.parametrize(("size", "cells"), [((80, 80), (8, 8)), ((20, 13), (8, 8)), ((4, 9), (4, 8))])
def test_shrinking_leaves_no_position_out(size, cells):
    x = torch.rand(1, 1, *size, requires_grad=True)
    shrunk = shrink(x, 8, F.avg_pool2d)
    shrunk.sum().backward()
    assert shrunk.shape[2:] == cells
    assert x.grad.all()


def test_cft_attends_over_128_tokens_and_adds_into_the_streams():
    block, tokens = Cft(scale="n", layers=1).build(2, 0).fusion["p3"], []
    block.transformer.register_forward_pre_hook(lambda _, inputs: tokens.append(inputs[0].shape))
    rgb, ir = torch.randn(2, 1, 64, 20, 24)
    fused = block(rgb, ir)
    assert tokens == [(1, 128, 64)]
    assert torch.equal(fused.map, sum(fused.streams))
    assert not torch.equal(fused.streams[0], rgb)


def test_icafusion_takes_only_its_queries_from_the_other_stream():
    enhancement, (own, other, another) = Enhancement(16), torch.randn(3, 1, 5, 16)
    assert not torch.allclose(enhancement(own, other), enhancement(own, another))
    alike = own[:, :1].expand(-1, 5, -1)  # with one value to choose from, queries cannot matter
    torch.testing.assert_close(enhancement(alike, other), enhancement(alike, another))


def test_deyolos_chessboard_treats_each_colour_apart_and_puts_it_back():
    board, x = Chessboard(1), torch.rand(1, 1, 6, 8)
    board.black, board.white = nn.Identity(), nn.Threshold(2, 0)
    assert torch.equal(board(x), x * ((torch.arange(6)[:, None] + torch.arange(8)) % 2 == 0))


def test_superyolos_decoder_runs_in_training_only_at_twice_the_size():
    detector, sizes = SuperYolo(scale="n").build(2, 0), []
    detector.decoder.register_forward_hook(lambda _, __, output: sizes.append(output.shape))
    loss = detector.losses(images(), TARGETS)["sr"]
    detector.eval()(images())
    assert sizes == [(2, 4, 256, 320)]
    doubled = SuperYolo(scale="n", sr_weight=0.2).build(2, 0).losses(images(), TARGETS)["sr"]
    assert doubled.item() == pytest.approx(2 * loss.item())
