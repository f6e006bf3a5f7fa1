"""The training loop. All that decides a trial's weights is this module, the detector's, and what they import."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm

from trainables.data.batches import Batches, Targets
from trainables.data.dataset import Dataset
from trainables.data.pack import Pack
from trainables.detectors.detector import ModelSettings
from trainables.detectors.probes import Gauges
from trainables.detectors.seeding import seeded
from trainables.devices import describe_device, is_fp16_reliable, on_host, place, prefer_onednn
from trainables.digests import derive_seed
from trainables.errors import InputError
from trainables.evaluation.validation import Validation
from trainables.installed_ultralytics import check_ultralytics
from trainables.tensors import Tensors, snapshot
from trainables.training.history import Epoch, best_epoch, is_complete
from trainables.training.optimiser import Optimiser
from trainables.training.overflow import MIN_LOSS_SCALE, Fp16OverflowError, are_finite, is_finite_in_fp32
from trainables.training.settings import TrainSettings
from trainables.training.step import Step


class DivergedError(Exception):
    """The loss or the weights are no longer finite."""


class Training:
    def __init__(
        self,
        model: ModelSettings,
        settings: TrainSettings,
        seed: int,
        dataset: Dataset,
        pretrained: Tensors | None,
        device: torch.device,
        *,
        may_replay: bool = True,
    ) -> None:
        check_ultralytics()  # this node's installation may differ from the driver's
        if settings.is_auto_fp16 and not is_fp16_reliable(device_name := describe_device(device)):
            raise InputError(
                f"train.precision=auto was resolved to fp16 before this node's {device_name} was known, and fp16 is "
                "unreliable on it. Set train.precision=fp32."
            )
        self.settings = settings
        self.seed = seed
        self.device = device
        self.detector = place(model.build(len(dataset.classes), seed), device)
        if pretrained is not None:
            self.detector.load_pretrained(pretrained)
        self.batches = Batches(Pack(dataset.train, settings.imgsz), settings, seed, device)
        self.validation = Validation(dataset.val, dataset.classes, settings) if dataset.val else None
        replayed = may_replay and device.type == "cuda" and model.replayable
        self.optimiser = Optimiser(self.detector, settings, len(self.batches), device, fixed_gradients=replayed)
        prefer_onednn(self.detector)  # not its average, which validation must score as the evaluator will
        self._gauges = Gauges(self.detector, device)
        self._step = Step(self.detector, self.batches, settings, self.optimiser.scaler, replayed=replayed)
        self.history: list[Epoch] = []
        self.best_weights: Tensors = {}  # the averaged weights of the best epoch so far

    @property
    def complete(self) -> bool:
        return is_complete(self.history, self.settings.epochs, self.settings.patience)

    def run_epoch(self, on_step: Callable[[], None] = lambda: None) -> None:
        epoch = len(self.history)
        averaged = self.optimiser.ema.ema
        started = time.perf_counter()
        model_seed = derive_seed(self.seed, "model", epoch)  # for dropout and the like
        is_fp16 = self.settings.precision == "fp16"
        initial_buffers = [buffer.clone() for buffer in self.detector.buffers()] if is_fp16 else []
        with seeded(model_seed):
            torch.cuda.manual_seed(model_seed)
            mean_losses = self._run_steps(epoch, on_step)
        weights = [tensor for tensor in averaged.state_dict().values() if tensor.is_floating_point()]
        loss_scale = self.optimiser.scaler.scale(torch.ones((), device=self.device))  # `get_scale` would wait again
        monitored = {"weights": get_total_norm(weights, 1), "loss_scale": loss_scale}
        losses, gauges, sizes = on_host(mean_losses, self._gauges.take_means(), monitored)
        trained = time.perf_counter()
        self._step.make_room()
        symptom = None
        if not all(map(math.isfinite, losses.values())):
            symptom = f"the loss is not finite in epoch {epoch + 1}"
        elif not math.isfinite(sizes["weights"]):
            symptom = f"the weights are not finite after epoch {epoch + 1}"
        if is_fp16:
            self._check_overflow(epoch, symptom, sizes["loss_scale"], initial_buffers, on_step)
        if symptom:
            raise DivergedError(symptom)
        scores = self.validation.score(averaged, self.device) if self.validation else {}
        self.history.append(
            Epoch(
                number=epoch + 1,
                ended=time.time(),
                lr=self.optimiser.epoch_lr(epoch),
                losses=losses,
                gauges={name: mean for name, mean in gauges.items() if math.isfinite(mean)},
                validation=scores,
                step_seconds=trained - started,
                validation_seconds=time.perf_counter() - trained,
            )
        )
        if best_epoch(self.history) == epoch + 1:
            self.best_weights = snapshot(averaged.state_dict())

    def _check_overflow(
        self,
        epoch: int,
        symptom: str | None,
        loss_scale: float,
        initial_buffers: list[Tensor],
        on_step: Callable[[], None],
    ) -> None:
        """Raise Fp16OverflowError if fp16 is the cause of `symptom`, or if it lets no update through."""

        def repeat_batches() -> Iterator[tuple[Tensor, Targets]]:
            for images, targets in self.batches.epoch(epoch, mosaic=self.settings.mosaic_in(epoch)):
                yield images, targets
                on_step()

        if symptom and are_finite(self.detector.parameters()):
            if is_finite_in_fp32(self.detector, initial_buffers, repeat_batches()):
                raise Fp16OverflowError(f"{symptom}, but the same batches give finite values in fp32")
        elif loss_scale < MIN_LOSS_SCALE:
            raise Fp16OverflowError(f"the gradients are not finite at any loss scale in epoch {epoch + 1}")

    def _run_steps(self, epoch: int, on_step: Callable[[], None]) -> dict[str, Tensor]:
        """One pass over the training split. Returns the mean losses. No value is read back from the device."""
        self.detector.train()
        totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=self.device))
        batches = self.batches.epoch(epoch, mosaic=self.settings.mosaic_in(epoch))
        for step, (images, targets) in enumerate(batches, start=epoch * len(self.batches)):
            for name, loss in self._step(images, targets).items():
                totals[name] += loss
            self.optimiser.learn(step)
            on_step()
        return {name: total / len(self.batches) for name, total in totals.items()}
