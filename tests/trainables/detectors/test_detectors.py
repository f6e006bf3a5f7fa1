"""The contract that every detector keeps."""

import pytest
import torch

from tests.support.models import DETECTORS, MODELS
from tests.support.trials import CPU, same_tensors, save_checkpoint, tiny_protocol
from trainables.data.batches import Targets
from trainables.detectors.detector import Suppression
from trainables.detectors.seeding import seeded
from trainables.devices import autocast, place
from trainables.tensors import digest_tensors, snapshot
from trainables.training.checkpoint import restore_checkpoint
from trainables.training.loop import Training

BOXES = torch.tensor([[10.0, 10, 34, 34], [20, 20, 100, 90], [0, 0, 160, 128]])
TARGETS = Targets(torch.tensor([0, 0, 1]), torch.tensor([0, 1, 1]), BOXES)
NO_TARGETS = Targets(*(part[:0] for part in TARGETS))


def images(batch=2):
    return torch.rand(batch, 4, 128, 160, generator=torch.Generator().manual_seed(0))


# More layers of cft repeat the first, and cost as much as four other detectors.
SMALL_MODELS = MODELS | {"cft": MODELS["cft"].model_copy(update={"layers": 1})}
every_detector = pytest.mark.parametrize("model", DETECTORS, indirect=True)


@pytest.fixture(scope="module", params=SMALL_MODELS)
def model(request):
    return SMALL_MODELS[request.param]


@pytest.fixture(scope="module")
def _built_detector(model):
    detector = place(model.build(2, 0), CPU)
    return detector, snapshot(detector.state_dict())


@pytest.fixture
def detector(_built_detector):
    """Built once for each model, and reset to its initial state for each test."""
    detector, initial_state = _built_detector
    detector.load_state_dict(initial_state)
    detector.zero_grad()
    return detector.train()


def assert_finite_losses_and_gradients(detector, pairs, targets, precision):
    with autocast(CPU, precision):
        losses = detector.losses(pairs, targets)
    assert all(loss.shape == () and loss.isfinite() and loss.dtype == torch.float32 for loss in losses.values())
    sum(losses.values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in detector.parameters() if parameter.grad is not None)


@pytest.mark.integration
def test_every_parameter_gets_a_gradient(detector):
    # An untrained head proposes boxes of 120, 240 and 480 px, and a level learns only from objects that it is given.
    boxes = torch.tensor([[10.0, 10, 110, 110], [150, 150, 380, 380], [0, 0, 448, 448]])
    targets = Targets(torch.tensor([0, 0, 0]), torch.tensor([0, 1, 1]), boxes)
    pair = torch.rand(1, 4, 448, 448, generator=torch.Generator().manual_seed(0))
    sum(detector.losses(pair, targets).values()).backward()
    idle = [name for name, p in detector.named_parameters() if p.requires_grad and (p.grad is None or not p.grad.any())]
    assert not idle


def test_gradients_are_finite_and_reach_exactly_the_declared_modalities(model, detector):
    pair = images().requires_grad_()
    assert_finite_losses_and_gradients(detector, pair, TARGETS, "fp32")
    channels = [channel for name in detector.modalities for channel in {"rgb": [0, 1, 2], "ir": [3]}[name]]
    assert pair.grad.abs().sum(dim=(0, 2, 3)).nonzero().flatten().tolist() == channels
    single = getattr(model, "modality", type(model).__name__.lower())
    assert detector.modalities == ((single,) if single in ("rgb", "ir") else ("rgb", "ir"))


@pytest.mark.integration
@pytest.mark.parametrize(
    ("precision", "batch", "targets"),
    [("fp32", 1, NO_TARGETS), ("bf16", 1, NO_TARGETS), ("bf16", 2, TARGETS)],
    ids=["fp32-one_empty_image", "bf16-one_empty_image", "bf16-objects"],
)
def test_losses_are_finite_scalars_with_finite_gradients(detector, precision, batch, targets):
    # 64×64 pixels: without AVX-512, bf16 convolutions are ten times slower than fp32.
    pairs, targets = images(batch)[..., :64, :64], targets._replace(boxes=0.4 * targets.boxes)
    assert_finite_losses_and_gradients(detector, pairs, targets, precision)


@pytest.mark.integration
@every_detector
def test_mixed_precision_changes_the_loss_little(detector):
    totals = []
    for precision in ("fp32", "fp16", "bf16"):
        with seeded(0), torch.no_grad(), autocast(CPU, precision):
            totals.append(sum(detector.losses(images(), TARGETS).values()).item())
    assert totals[1:] == pytest.approx([totals[0]] * 2, rel=0.15)
    assert len(set(totals)) == 3


@pytest.mark.parametrize("shape", [(2, 4, 128, 160), (1, 4, 96, 32)])
def test_detections_have_six_columns_and_respect_the_limit(detector, shape):
    suppression = Suppression(confidence=0, iou=0.7, max_detections=7)
    with torch.no_grad():
        found = detector.eval().detect(torch.rand(shape), suppression)
    assert [boxes.shape for boxes in found] == [(7, 6)] * shape[0]
    x1, y1, x2, y2, confidence, classes = torch.cat(found).T
    assert ((x1 <= x2) & (y1 <= y2) & (confidence > 0) & (confidence <= 1)).all()
    assert set(classes.tolist()) <= {0, 1}


@pytest.mark.integration
@every_detector
def test_a_resume_changes_no_bit(model, tiny_dataset, tmp_path):
    def start():
        return Training(model, tiny_protocol(epochs=2, robust=True), 0, tiny_dataset, None, CPU)

    calm = start()
    calm.run_epoch()
    save_checkpoint(calm, tmp_path / "checkpoint")
    calm.run_epoch()
    torch.rand(3)  # whatever else this process drew meanwhile
    restore_checkpoint(resumed := start(), tmp_path / "checkpoint")
    resumed.run_epoch()
    assert digest_tensors(resumed.detector.state_dict()) == digest_tensors(calm.detector.state_dict())
    assert same_tensors(resumed.best_weights, calm.best_weights)


@pytest.fixture(scope="module")
def reference():
    return MODELS["sim_pcsr"].build(2, 7).state_dict()


@pytest.mark.parametrize("name", [name for name in MODELS if not name.startswith(("yolov5", "faster", "retina"))])
def test_arms_of_one_seed_agree_on_every_layer_that_they_share(reference, name):
    own = SMALL_MODELS[name].build(2, 7).state_dict()
    shared = reference.keys() & own.keys()
    assert len(shared) > 190
    assert all(torch.equal(reference[name], own[name]) for name in shared)


@pytest.mark.integration
def test_initial_weights_depend_on_the_seed_alone(model, detector):
    first = detector.state_dict()
    torch.rand(3)  # the global generator's state now differs from that of the first build
    assert same_tensors(first, model.build(2, 0).state_dict())
    other = model.build(2, 1).state_dict()
    drawn = [name for name, tensor in first.items() if tensor.ndim > 1 and tensor.any() and "dfl" not in name]
    assert not any(torch.equal(first[name], other[name]) for name in drawn)


def test_the_two_backbones_start_apart():
    state = MODELS["concat"].build(2, 0).state_dict()
    assert not torch.equal(state["rgb.0.conv.weight"], state["ir.0.conv.weight"])
