"""What a GPU needs of a step, as far as a CPU can show it: no waits, and one graph that is compiled once."""

from collections import Counter
from functools import partial
from itertools import islice

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

from orchestrator.planning.replay_check import ELSEWHERE, PASSES, Operations, Transfers, obstacle_to_replay
from tests.support.meta_shapes import MetaShapeCache
from tests.support.models import every_model
from tests.support.trials import CPU, same_tensors, tiny_protocol
from trainables.data.batches import Batches
from trainables.data.pack import Pack
from trainables.detectors.cefd_daf import CefdDaf
from trainables.detectors.concat import Concat
from trainables.detectors.sim_pcsr import SimPcsr
from trainables.detectors.single_stream import Rgb
from trainables.devices import place
from trainables.tensors import snapshot
from trainables.training.loop import Training
from trainables.training.optimiser import Optimiser
from trainables.training.step import padded


def waits_in(work):
    with Operations() as operations, Transfers(operations.waits):
        work()
    return dict(Counter(operations.waits))


def test_the_count_sees_each_kind_of_wait():
    x = torch.ones(3)
    kinds = [x[0].item, x.tolist, x.nonzero, x.unique, lambda: x[x > 0], lambda: bool(x.any())]
    kinds += [lambda: x.to(ELSEWHERE), lambda: torch.tensor(1, device=ELSEWHERE)]
    assert [sum(waits_in(kind).values()) for kind in kinds] == [1] * len(kinds)


@pytest.mark.integration
@pytest.mark.parametrize("kind", [Concat, SimPcsr, CefdDaf])
def test_a_batch_reaches_the_device_and_gives_gradients_without_a_wait(tiny_dataset, kind):
    detector = place(kind(scale="n").build(2, 0), ELSEWHERE)
    batches = Batches(Pack(tiny_dataset.train, 64), tiny_protocol(), 0, ELSEWHERE)
    assert waits_in(lambda: sum(detector.losses(*next(batches.epoch(0, mosaic=True))).values()).backward()) == {}
    assert detector.rgb["0"].conv.weight.grad is not None


@pytest.mark.integration
@every_model
def test_a_model_is_replayable_only_if_its_steps_are_all_alike(tiny_dataset, model):
    detector = place(model.build(2, 0), ELSEWHERE)
    batches = Batches(Pack(tiny_dataset.train, 64), tiny_protocol(batch=2), 0, ELSEWHERE).epoch(0, mosaic=True)
    with MetaShapeCache():
        waiting = [(images, padded(targets, 64)) for images, targets in islice(batches, PASSES)]
        obstacle = obstacle_to_replay(detector, lambda: detector.losses(*waiting.pop()))
    assert (obstacle is None) == model.replayable, obstacle


@pytest.mark.parametrize(
    ("optimizer", "precision"),
    [("sgd", "fp32"), *(pytest.param(name, "fp16", marks=pytest.mark.integration) for name in ("sgd", "adamw"))],
)
def test_an_epoch_waits_once_for_its_losses(tiny_dataset, optimizer, precision):
    protocol = tiny_protocol(optimizer=optimizer, precision=precision, accumulate=1, batch=10)
    training = Training(SimPcsr(scale="n"), protocol, 0, tiny_dataset, None, CPU)
    training.validation = None
    assert waits_in(training.run_epoch) == {"tolist": 1}


def test_an_overflow_in_the_first_step_leaves_the_weights_and_the_momentum_alone(tiny_dataset):
    training = Training(Rgb(scale="n"), tiny_protocol(precision="fp16", batch=20), 0, tiny_dataset, None, CPU)
    optimiser, parameters = training.optimiser, dict(training.detector.named_parameters())
    before = snapshot(parameters)
    optimiser.scaler.load_state_dict(optimiser.scaler.state_dict() | {"scale": 2.0**30})
    training.run_epoch()
    assert same_tensors(before, parameters)
    assert not any(optimiser.inner.state[parameter]["momentum_buffer"].any() for parameter in optimiser.parameters)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_complex_parameter_learns_too(optimizer):
    torch.manual_seed(0)
    model = torch.nn.Linear(2, 2, dtype=torch.cfloat)
    before, settings = model.weight.clone(), tiny_protocol(optimizer=optimizer, accumulate=1, warmup_epochs=0)
    optimiser = Optimiser(model, settings, 1, CPU)
    model.weight.abs().sum().backward()
    optimiser.learn(0)
    assert (optimiser.ema.ema.weight.abs() < before.abs()).all()


def test_the_quicker_pointwise_kernel_gives_the_plain_ones_gradients(tiny_dataset):
    training = Training(SimPcsr(scale="n"), tiny_protocol(), 0, tiny_dataset, None, CPU)
    plain, batch = place(SimPcsr(scale="n").build(2, 0), CPU), next(training.batches.epoch(0, mosaic=True))
    gradients = []
    for detector in (plain, training.detector):
        sum(detector.losses(*batch).values()).backward()
        gradients.append(torch.cat([own.grad.flatten() for own in detector.parameters() if own.requires_grad]))
    assert training.detector.fusion["p3"].mix.conv.dilation != plain.fusion["p3"].mix.conv.dilation
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[0].norm()


@pytest.mark.integration
@pytest.mark.parametrize("kind", [pytest.param(Concat, marks=pytest.mark.full), SimPcsr, CefdDaf])
def test_the_step_is_one_graph_that_is_compiled_once(tiny_dataset, kind, monkeypatch):
    """Through changing numbers of objects, a short last batch, validation and the end of mosaic."""
    counter = CompileCounterWithBackend("eager")
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=counter, fullgraph=True))
    plain, compiled = (
        Training(kind(scale="n"), tiny_protocol(epochs=2, compile=wanted), 0, tiny_dataset, None, CPU)
        for wanted in (False, True)
    )
    for training in (plain, compiled):
        training.run_epoch(), training.run_epoch()
    assert counter.frame_count == 1
    assert compiled.history[0].losses == pytest.approx(plain.history[0].losses, rel=1e-3)
    assert compiled.history[0].gauges == pytest.approx(plain.history[0].gauges, rel=1e-3)
