import statistics

import numpy as np
import pytest
import torch
from ultralytics import YOLO
from ultralytics.models.yolo.detect import DetectionTrainer

from tests.support.peer import as_stock_batch, as_stock_names, stock_model, stock_trainer
from tests.support.trials import CPU, tiny_protocol
from trainables.data.loading import load_dataset
from trainables.data.readers.llvip import Llvip
from trainables.detectors.single_stream import Rgb
from trainables.detectors.yolo import TAPS
from trainables.detectors.yolo_loss import yolo_losses
from trainables.devices import prefer_onednn
from trainables.evaluation.scores import score
from trainables.evaluation.truth import Truth
from trainables.evaluation.validation import Validation
from trainables.training.loop import Training
from trainables.training.settings import TrainSettings


def twin_of(training, classes):
    twin = stock_model(classes).to(memory_format=torch.channels_last)
    twin.load_state_dict(as_stock_names(training.detector.state_dict()))
    return twin


def test_the_same_batch_has_the_same_loss(tiny_dataset):
    training = Training(Rgb(scale="n"), tiny_protocol(imgsz=96), 0, tiny_dataset, None, CPU)
    batch = next(training.batches.epoch(0, mosaic=True))
    _, theirs = twin_of(training, 2)(as_stock_batch(batch))
    ours = training.detector.losses(*batch)
    assert all(theirs.values())
    torch.testing.assert_close({f"{name}_loss": loss.detach() for name, loss in ours.items()}, theirs)


@pytest.mark.parametrize(("optimizer", "lr"), [("SGD", 0.01), ("AdamW", 0.001)])
@pytest.mark.integration
def test_the_same_batches_give_the_same_weights(tmp_path, tiny_dataset, optimizer, lr):
    """Holds the parameter groups, warm-up, schedule, accumulation, clipping and EMA to Ultralytics' trainer.

    Training amplifies the last bit, so both sides must round alike. The loss has its own test.
    """
    settings = tiny_protocol(optimizer=optimizer, epochs=4, warmup_epochs=1.7, batch=4, accumulate=3)
    training = Training(Rgb(scale="n"), settings, 0, tiny_dataset, None, CPU)
    twin = twin_of(training, 2)
    initial = {name: tensor.clone() for name, tensor in twin.state_dict().items()}
    batches = (batch for epoch in range(4) for batch in training.batches.epoch(epoch, mosaic=settings.mosaic_in(epoch)))

    def our_loss(raw, batch):
        losses = yolo_losses(raw, TAPS.values(), batch["targets"])
        return torch.stack(list(losses.values())) * len(batch["img"]), {k: v.detach() for k, v in losses.items()}

    twin.criterion = our_loss
    prefer_onednn(twin)
    # The gradient norm is summed in Ultralytics' order.
    by_name = as_stock_names(dict(training.detector.named_parameters()))
    training.optimiser.parameters = [by_name[name] for name, _ in twin.named_parameters()]

    class OnOurBatches(DetectionTrainer):
        def get_model(self, *_, **__):
            return twin

        def preprocess_batch(self, _):
            return as_stock_batch(batch := next(batches)) | {"targets": batch.targets}

        def build_optimizer(self, *arguments, **keywords):
            built = super().build_optimizer(*arguments, **keywords)
            for group in built.param_groups:
                group["fused"] = True
            return built

        def validate(self):
            return {}, 0.0

        def save_model(self):
            pass

    protocol = {
        "epochs": 4,
        "warmup_epochs": 1.7,
        "batch": 4,
        "nbs": 12,
        "imgsz": 64,
        "optimizer": optimizer,
        "lr0": lr,
    }
    protocol["warmup_bias_lr"] = settings.warmup_bias_lr
    trainer = stock_trainer(tmp_path, tiny_dataset.train, tiny_dataset.classes, OnOurBatches, **protocol)
    trainer.final_eval = lambda: None
    torch.set_num_threads(1)
    trainer.train()
    while not training.complete:
        training.run_epoch()

    ours, theirs = as_stock_names(training.optimiser.ema.ema.state_dict()), trainer.ema.ema.state_dict()
    assert training.optimiser.ema.updates == trainer.ema.updates
    assert not torch.allclose(theirs["model.0.conv.weight"], initial["model.0.conv.weight"], atol=1e-4)
    torch.testing.assert_close(ours, dict(theirs), atol=0, rtol=0)


@pytest.mark.accuracy
def test_accuracy_on_llvip_is_ultralytics_within_seed_noise(tmp_path, real_data):
    dataset = load_dataset(Llvip(root=str(real_data / "llvip"), val_fraction=0))
    splits = {"train": dataset.train, "test": dataset.test}
    protocol = {"imgsz": 192, "batch": 8, "epochs": 60, "optimizer": "AdamW"}
    settings = TrainSettings(**protocol, lr=0.002, accumulate=1, patience=0, precision="fp32")

    def ours(seed):
        training = Training(Rgb(scale="n"), settings, seed, dataset, None, CPU)
        while not training.complete:
            training.run_epoch()
        for split in splits.values():
            yield Validation(split, dataset.classes, settings).predict(training.optimiser.ema.ema, CPU)

    def theirs(seed):
        stock = {"lr0": 0.002, "nbs": 8, "warmup_bias_lr": 0.0, "cache": "ram", "seed": seed}
        trainer = stock_trainer(tmp_path / str(seed), dataset.train, dataset.classes, **protocol, **stock)
        trainer.train()
        for split in splits.values():  # through its own preprocessing
            sources = [str(pair.rgb.source) for pair in split.pairs]
            results = YOLO(trainer.last).predict(sources, imgsz=192, conf=0.001, iou=0.7, device="cpu", verbose=False)
            yield np.array(
                [
                    (image, x1, y1, x2 - x1, y2 - y1, confidence, 1)
                    for image, result in enumerate(results, start=1)
                    for x1, y1, x2, y2, confidence, _ in result.boxes.data.tolist()
                ]
            )

    scores = {}
    for trainer in (ours, theirs):
        for seed in range(3):
            for (name, split), detections in zip(splits.items(), trainer(seed), strict=True):
                overall = score(Truth.of_split(split, dataset.classes), detections).overall
                for metric in ("map50", "map"):
                    scores.setdefault((name, metric), {}).setdefault(trainer, []).append(overall[metric])

    shortfalls, errors = {}, {}
    for name, by_trainer in scores.items():
        error = errors[name] = sum(statistics.variance(values) / 3 for values in by_trainer.values()) ** 0.5
        shortfalls[name] = (statistics.fmean(by_trainer[theirs]) - statistics.fmean(by_trainer[ours])) / error
        shown = {t.__name__: f"{statistics.fmean(v):.1f} ± {statistics.stdev(v):.1f}" for t, v in by_trainer.items()}
        print(name, shown, f"ours is {-shortfalls[name]:+.2f} standard errors from theirs")
    # The comparison must be able to fail: a loop that learned nothing would fall short by twice the limit.
    assert statistics.fmean(scores["train", "map50"][theirs]) / errors["train", "map50"] > 4
    assert max(shortfalls.values()) <= 2
