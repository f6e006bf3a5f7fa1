"""Small computations whose results stand for each component's numerics.

Text and integers are compared exactly, and floats within a tolerance, since they move with the CPU.
"""

import io
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from PIL import ExifTags, Image
from torch import nn

from benchmarks.generated_pairs import generate
from orchestrator.planning.study import resolve_study
from tests.support.datasets import make_llvip, make_vedai
from tests.support.forks import as_coco, as_fork
from tests.support.models import MODELS
from trainables.data.batches import Batches, Targets
from trainables.data.dataset import NO_BOXES, Dataset, Pair, Picture, Split
from trainables.data.loading import load_dataset
from trainables.data.pack import Pack
from trainables.data.readers.coco import Coco
from trainables.data.readers.demo import Demo
from trainables.data.readers.dronevehicle import DroneVehicle
from trainables.data.readers.llvip import Llvip
from trainables.data.readers.vedai import Vedai
from trainables.data.readers.yolo import Yolo
from trainables.data.survey import examine_image
from trainables.detectors.concat import Concat
from trainables.detectors.detector import Detector, ModelSettings, Suppression
from trainables.detectors.early import Early
from trainables.detectors.seeding import seeded
from trainables.detectors.yolo import yolo_layers
from trainables.digests import derive_seed, digest, digest_bytes
from trainables.evaluation.complexity import measure_complexity
from trainables.evaluation.examples import choose_examples, mark_boxes
from trainables.evaluation.predict import canvas_corners, on_canvases
from trainables.evaluation.robustness import RobustnessTest
from trainables.evaluation.robustness_tests import TESTS
from trainables.evaluation.scores import score
from trainables.evaluation.validation import Validation
from trainables.numerics import fingerprint
from trainables.numerics.fingerprint import CodeScope, get_reader_scope, get_trial_scope
from trainables.training.history import best_epoch, is_complete
from trainables.training.loop import Training
from trainables.training.settings import TrainSettings

CPU = torch.device("cpu")
CLASSES = ("car", "person")


class Probe(NamedTuple):
    scope: CodeScope  # its versions are those in the keys of the results that this probe stands for
    compute: Callable[[], dict]
    tolerance: float = 1e-4


def draw_uniform(name, shape):
    """In -1..1, from NumPy's bit stream, which is the same on every CPU."""
    values = np.random.default_rng(derive_seed(0, name)).random(tuple(shape), dtype=np.float32)
    return torch.as_tensor(values).mul_(2).sub_(1)


def summarize(*tensors):
    """The norm, and a projection that any change of order or sign moves. It is offset so that it is not near zero."""
    values = torch.cat([torch.as_tensor(tensor).detach().flatten() for tensor in tensors]).double()
    norm = values.norm().item()
    values = torch.nn.functional.pad(values, (0, -len(values) % 1021)).view(-1, 1021).sum(dim=0)
    return [norm, 10 * norm + (values @ draw_uniform("projection", [1021]).double()).item()]


def summarize_groups(prefix, tensors, depth):
    groups = defaultdict(list)
    for name, tensor in sorted(tensors.items()):
        if tensor is not None and tensor.is_floating_point():
            groups[".".join(name.split(".")[:depth])].append(tensor)
    return {f"{prefix}/{name}": summarize(*members) for name, members in groups.items()}


def get_defaults(prefix, settings):
    return {f"{prefix}/{name}": repr(value) for name, value in settings.model_dump(mode="json").items()}


def encode_image(pixels, image_format="PNG", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), image_format, **options)
    return file.getvalue()


def make_picture(content, **fields):
    metadata = examine_image(content)
    border = 2 * fields.get("border", 0)
    return Picture(content, metadata.digest, metadata.width - border, metadata.height - border, **fields)


def make_split(seed, pair_count):
    """Noise of mixed sizes with bright boxes, in an uncompressed format, whose bytes no encoder can change."""
    generator, pairs = np.random.default_rng(seed), []
    for index in range(pair_count):
        width, height = [(160, 128), (128, 160), (200, 100)][index % 3]
        pixels = generator.integers(0, 128, (height, width, 4), dtype=np.uint8)
        corners = generator.integers(0, 30, (1 + index % 3, 2))
        boxes = np.hstack([corners, corners + generator.integers(3, 70, corners.shape) * (1 + index % 2)])
        boxes = boxes.clip(0, [width, height, width, height])
        for x1, y1, x2, y2 in boxes:
            pixels[y1:y2, x1:x2] |= 128
        labels = np.column_stack([generator.integers(0, 2, len(boxes)), boxes]).astype(np.float32)
        crowds = np.array([[0, 60, 60, 100, 100]], np.float32) if index == 1 else NO_BOXES
        rgb, ir = (make_picture(encode_image(part.copy(), "PPM")) for part in (pixels[..., :3], pixels[..., 3]))
        pairs.append(Pair(str(index), rgb, ir, labels, crowds))
    return Split(tuple(pairs))


class TinyDetector(Detector):
    """Regresses a box for each cell. It has a weight, a bias, a normalization layer and dropout."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(4, 8, 16, 16, bias=False), nn.BatchNorm2d(8), nn.Conv2d(8, 6, 1))

    def forward(self, images):
        return self.layers(images).flatten(2).transpose(1, 2)

    def losses(self, images, targets):
        cells = self(images)
        cells = cells * (torch.rand(cells.shape) > 0.1)
        error = cells[targets.image, :, :4] - targets.boxes[:, None] / 16
        return {"box": error.square().mean(), "class": (cells[..., 4:] - 1).square().mean()}

    def detect(self, images, suppression):
        detections = []
        for image, cells in zip(images, self(images), strict=True):
            y, x = (image[3] > 0.5).nonzero().T.float()
            box = torch.stack([x.min(), y.min(), x.max(), y.max()]) + 3 * cells[:, :4].tanh()
            confidence = cells[:, 4:5].sigmoid() * (1 - suppression.iou / 10) + suppression.confidence
            detections.append(torch.cat([box, confidence, torch.arange(len(cells))[:, None] % 2], dim=1))
        return detections


class TinyModel(ModelSettings):
    def assemble(self, classes):
        return TinyDetector()


def probe_readers():
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        llvip = make_llvip(root / "llvip", train=12, test=2)
        generate(root / "drone", {"train": 3, "val": 1, "test": 1})
        readers = {
            "demo": Demo(train_pairs=8, test_pairs=2),
            "llvip": Llvip(root=str(llvip)),
            "fraction": Llvip(root=str(llvip), fraction=0.5),
            "vedai": Vedai(root=str(make_vedai(root / "vedai"))),
            "dronevehicle": DroneVehicle(root=str(root / "drone")),
            "yolo": Yolo(root=str(as_fork(llvip, root / "yolo", "yolofuse"))),
            "coco": Coco(root=str(as_coco(llvip, root / "coco"))),
        }
        datasets = {name: load_dataset(reader) for name, reader in readers.items()}
    values = {"demo/digest": datasets["demo"].training_digest}
    for name, dataset in datasets.items():
        values[f"{name}/classes"] = " ".join(dataset.classes)
        for split_name, split in dataset.splits.items():
            rows = [(pair.name, pair.rgb[2:], pair.ir[2:], pair.boxes.tolist()) for pair in split.pairs]
            values[f"{name}/{split_name}"] = digest(rows)[:16]
    return values


def probe_image_decoding():
    generator = np.random.default_rng(1)
    color = generator.integers(0, 256, (50, 70, 3), dtype=np.uint8)
    deep = generator.integers(7000, 9000, (50, 70), dtype=np.uint16)
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    pictures = {
        "color": make_picture(encode_image(color)),
        "border": make_picture(encode_image(color), border=5),
        "rotated": make_picture(encode_image(color, exif=exif)),
        "16_bit": make_picture(encode_image(deep), levels=(7100.0, 8800.0)),
    }
    values = {}
    for name, picture in pictures.items():
        values[f"{name}/metadata"] = repr(examine_image(picture.source)[1:])
        for imgsz in (32, 96):
            pack = Pack(Split((Pair(name, picture, picture, np.float32([[1, 3, 4, 30, 40]]), NO_BOXES),)), imgsz)
            pack.paste(0, canvas := np.zeros((96, 96, 4), np.uint8), 0, 0)
            values[f"{name}/{imgsz}"] = digest_bytes(canvas.tobytes())[:16]
            values[f"{name}/{imgsz}/boxes"] = pack.boxes(0)[0].tolist()
    return values


def probe_batches(**changes):
    settings = TrainSettings(imgsz=64, batch=4, flipud=0.3, **changes)
    batches, values = Batches(Pack(make_split(2, 14), 64), settings, 3, CPU), {}
    for epoch, mosaic in enumerate((True, False, True)):
        images, targets = zip(*batches.epoch(epoch, mosaic=mosaic), strict=True)
        values[f"{epoch}/images"] = summarize(*images)
        values[f"{epoch}/boxes"] = summarize(*(target.boxes for target in targets))
        values[f"{epoch}/labels"] = digest([(target.image.tolist(), target.classes.tolist()) for target in targets])
    return values


def probe_training():
    dataset = Dataset(CLASSES, make_split(4, 10), make_split(5, 3), make_split(6, 1))
    values = {"seed": derive_seed(7, "order", 2)}
    for optimizer in ("sgd", "adamw"):
        values |= get_defaults(optimizer, TrainSettings(optimizer=optimizer))
        protocol = {"imgsz": 64, "batch": 4, "epochs": 4, "accumulate": 2, "warmup_epochs": 1.5, "close_mosaic": 2}
        settings = TrainSettings(optimizer=optimizer, precision="fp32", weight_decay=0.05, lr=0.01, **protocol)
        training = Training(TinyModel(), settings, 1, dataset, None, CPU)
        training.optimiser.ema.updates = 1500  # earlier, the average is all but the latest weights
        while not training.complete:
            training.run_epoch()
        values[f"{optimizer}/lr"] = [epoch.lr for epoch in training.history]
        values[f"{optimizer}/losses"] = [loss for epoch in training.history for loss in epoch.losses.values()]
        values |= summarize_groups(f"{optimizer}/weights", training.detector.state_dict(), depth=3)
        values |= summarize_groups(f"{optimizer}/ema", training.optimiser.ema.ema.state_dict(), depth=3)
    for curve in ((0, 0, 0, 0), (1, 3, 3, 2), (1, 2, 3, 4), (5, 1, 1, 1)):
        history = [
            epoch.model_copy(update={"validation": {"map": value, "map50": 9 - value}})
            for epoch, value in zip(training.history, curve, strict=True)
        ]
        values[f"selection/{curve}"] = repr([best_epoch(history), *(is_complete(history, 9, n) for n in range(5))])
    return values


def predict_fixed_split():
    validation = Validation(make_split(7, 9), CLASSES, TrainSettings(imgsz=96, batch=2))
    detector = TinyModel().build(2, seed=0)
    return validation, detector, validation.predict(detector, CPU)


def probe_validation():
    validation, detector, detections = predict_fixed_split()
    return {"detections": summarize(detections), "limit": validation.truth.detection_limit} | validation.score(
        detector, CPU
    )


def probe_evaluation():
    validation, detector, detections = predict_fixed_split()
    scores = score(validation.truth, detections)
    marks = mark_boxes(validation.truth, detections, image_id=2)
    return (
        scores.overall
        | {f"{name}/{metric}": value for name, metrics in scores.by_class.items() for metric, value in metrics.items()}
        | {f"curve/{name}": summarize(curve) for name, curve in scores.curves}
        | {f"marks/{name}": len(boxes) for name, boxes in marks.items()}
        | {"examples": choose_examples(validation.pack.split)}
        | measure_complexity(detector, 64, CPU).model_dump()
    )


def probe_robustness():
    pack = Pack(make_split(8, 3), 64)
    images = on_canvases(pack, range(3), canvas_corners(pack), CPU)
    return {
        f"{name}/{strength}": summarize(RobustnessTest(name)(images.clone(), pack, range(3)) - images)
        for name, (_, strength) in TESTS.items()
    }


def probe_pretrained_weights():
    stock = nn.Sequential(*yolo_layers("n", classes=80)).state_dict()
    weights = {f"model.{name}": draw_uniform(name, tensor.shape) for name, tensor in stock.items()}
    values = {}
    for name, model in (("concat", Concat(scale="n")), ("early", Early(scale="n"))):
        detector = model.build(2, seed=0)
        detector.load_pretrained(weights)
        values |= summarize_groups(name, detector.state_dict(), depth=1)
    return values


def randomize_parameters(detector):
    """Initial weights would hide all that lies behind a gate at zero, and their last bits depend on the CPU."""
    for name, parameter in detector.named_parameters():
        if parameter.requires_grad:
            noise = draw_uniform(name, parameter.shape)
            if parameter.ndim > 1:
                parameter.data.copy_(noise * (3 * len(parameter) / parameter.numel()) ** 0.5)
            else:
                parameter.data.copy_(noise / 4 + (0 if "bias" in name else 1))


@contextmanager
def use_double_precision():
    """Also where the code asks for fp32. Rounding then moves no value, and the tolerance can be tight."""
    torch.set_default_dtype(torch.float64)
    try:
        with patch.object(torch.Tensor, "float", torch.Tensor.double):
            yield
    finally:
        torch.set_default_dtype(torch.float32)


def probe_detector(model):
    detector = model.build(len(CLASSES), seed=0)
    state = detector.state_dict()
    values = get_defaults("default", type(model).model_construct(user_class=None))
    values["tensors"] = digest([(name, list(tensor.shape)) for name, tensor in sorted(state.items())])[:16]
    values |= summarize_groups("initial", state, depth=1)
    values["initial/scalars"] = [tensor.item() for _, tensor in sorted(detector.named_parameters()) if not tensor.ndim]
    randomize_parameters(detector)
    with use_double_precision():
        return values | run_detector(detector.double())


def run_detector(detector):
    images = (draw_uniform("images", (2, 4, 64, 96)).double() + 1) / 2
    boxes = torch.tensor([[5.0, 7, 41, 50], [30, 20, 90, 61], [50, 9, 61, 18]], dtype=torch.float64)
    with seeded(0):
        losses = detector.train().losses(images, Targets(torch.tensor([0, 0, 1]), torch.tensor([0, 1, 1]), boxes))
    sum(losses.values()).backward()
    values = {f"loss/{name}": loss.item() for name, loss in losses.items()}
    values |= summarize_groups("gradient", {name: value.grad for name, value in detector.named_parameters()}, depth=1)
    values |= summarize_groups("buffers", dict(detector.named_buffers()), depth=0)
    with torch.no_grad():
        (detections,) = detector.eval().detect(images[:1], Suppression(0.001, 0.7, 20))
    return values | {"detections": summarize(detections), "detection_scores": summarize(detections[:, 4])}


def probe_user_block():
    study = resolve_study(str(Path(__file__).parents[2] / "examples/gated_fusion.yaml"), [], [])
    return probe_detector(study.arms["gated"].model)


def get_model_scope(model):
    return get_trial_scope(model.target, type(model).__module__, robust=False)


PROBES = {
    "readers": Probe(get_reader_scope(), probe_readers),
    "image_decoding": Probe(fingerprint.DECODING, probe_image_decoding),
    "augmentation": Probe(fingerprint.TRAINING, probe_batches),
    "corruptions": Probe(fingerprint.ROBUST_TRAINING, partial(probe_batches, robust=True, degraded_batches=0.9)),
    "training": Probe(fingerprint.TRAINING, probe_training),
    # Both trials and evaluations use it, so only a version that both keys have may account for a change.
    "validation": Probe(CodeScope(("image_decoding", "validation"), ()), probe_validation),
    "evaluation": Probe(fingerprint.EVALUATION, probe_evaluation),
    "robustness": Probe(
        CodeScope((*fingerprint.EVALUATION.components, *fingerprint.ROBUSTNESS.components), ()), probe_robustness
    ),
    "pretrained_weights": Probe(CodeScope((*fingerprint.TRAINING.components, "yolo"), ()), probe_pretrained_weights),
    "user_block": Probe(get_trial_scope("gated_fusion.GatedFusion", "", robust=False), probe_user_block, 1e-5),
} | {
    f"detector_{name}": Probe(get_model_scope(model), partial(probe_detector, model), tolerance=1e-5)
    for name, model in MODELS.items()
}
