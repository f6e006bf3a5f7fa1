import pytest
import torch
from torch import nn

from tests.support.peer import stock_model
from trainables.detectors.pretrained import load_layers
from trainables.detectors.sim_pcsr import SimPcsr
from trainables.detectors.single_stream import Rgb
from trainables.errors import InputError


def stock_weights(classes, scale="n"):
    state = stock_model(classes, scale).state_dict()
    return {name: tensor + 1 for name, tensor in state.items()}


@pytest.mark.parametrize("scale", ["n", "s"])
def test_both_backbones_the_neck_and_the_head_are_filled(scale):
    weights, detector = stock_weights(80, scale), SimPcsr(scale=scale).build(5, 0)
    initial = {name: tensor.clone() for name, tensor in detector.state_dict().items()}
    counts = detector.load_pretrained(weights)

    # At scale n the class branch's width follows the number of classes; at s only its last layer does.
    fresh = [name for name, tensor in detector.state_dict().items() if torch.equal(tensor, initial[name])]
    assert all(name.startswith(("fusion.", "head.22.cv3.")) for name in fresh)
    assert sum(name.startswith("head.") for name in fresh) == (42 if scale == "n" else 6)
    assert counts.fresh == len(fresh)
    assert counts.loaded["rgb"] == counts.loaded["ir"] == 162
    for name, tensor in detector.state_dict().items():
        assert name in fresh or torch.equal(tensor, weights["model." + name.partition(".")[2]])


def test_with_the_same_classes_it_predicts_as_ultralytics_does():
    stock, ours = stock_model(3), Rgb(scale="n").build(3, 0)
    pair = torch.rand(2, 4, 64, 96).contiguous(memory_format=torch.channels_last)
    stock(pair[:, :3])  # moves batch norm's statistics off their initial values
    assert ours.load_pretrained(stock.state_dict()).fresh == 0
    visible = pair[:, :3].contiguous(memory_format=torch.channels_last)  # another layout rounds differently
    assert torch.equal(ours.eval()(pair)[0], stock.eval()(visible)[0])


@pytest.mark.parametrize("channels", [1, 4, 6])
def test_a_stem_with_other_channels_answers_grey_as_the_rgb_stem_does(channels):
    rgb_stem, stem = nn.Conv2d(3, 8, 3, bias=False), nn.Conv2d(channels, 8, 3, bias=False)
    detector = nn.ModuleDict({"stream": nn.ModuleDict({"0": nn.ModuleDict({"conv": stem})})})
    assert load_layers(detector, {"model.0.conv.weight": rgb_stem.weight.detach()}, "none").adapted == 1
    grey = torch.rand(1, 1, 8, 8)
    torch.testing.assert_close(stem(grey.expand(-1, channels, -1, -1)), rgb_stem(grey.expand(-1, 3, -1, -1)))


def test_any_other_misfit_is_an_error():
    detector, weights = Rgb(scale="n").build(5, 0), stock_weights(80)
    misfits = [
        stock_weights(80, "s"),
        weights | {"model.22.proto.weight": torch.zeros(1)},
        dict(list(weights.items())[1:]),
    ]
    for misfit in misfits:
        with pytest.raises(InputError, match=r"model\.weights do not fit"):
            detector.load_pretrained(misfit)
