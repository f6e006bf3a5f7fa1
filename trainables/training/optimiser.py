"""Ultralytics' way of updating weights: parameter groups, warm-up, cosine decay, accumulation, clipping and EMA."""

from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn
from ultralytics.utils.torch_utils import ModelEMA, one_cycle

from trainables.training.settings import TrainSettings

MAX_GRADIENT_NORM = 10.0
NORM_LAYERS = tuple(layer for name, layer in vars(nn).items() if "Norm" in name)


class Optimiser:
    def __init__(
        self,
        model: nn.Module,
        settings: TrainSettings,
        steps_per_epoch: int,
        device: torch.device,
        *,
        fixed_gradients: bool = False,
    ) -> None:
        """With `fixed_gradients`, each gradient stays at its address, where a replayed step adds to it."""
        self.fixed_gradients = fixed_gradients
        self.model = model
        self.settings = settings
        self.steps_per_epoch = steps_per_epoch
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.inner = _build(model, settings)
        self.scaler = torch.amp.GradScaler(device.type, enabled=settings.precision == "fp16")
        self.ema = ModelEMA(model)
        pairs = zip(self.ema.ema.parameters(), model.parameters(), strict=True)
        self._complex = [(mean, own) for mean, own in pairs if own.is_complex()]  # which Ultralytics' EMA leaves out
        self.accumulated = 0  # batches whose gradients wait for an update; they carry over into the next epoch

    def epoch_lr(self, epoch: int) -> float:
        return self.settings.lr * one_cycle(1, self.settings.lrf, self.settings.epochs)(epoch)

    def learn(self, step: int) -> None:
        """Take in the gradients of batch number `step`, counted from 0 over the whole trial."""
        self.accumulated += 1
        if self.accumulated >= self._schedule(step):
            self.scaler.unscale_(self.inner)
            nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM, foreach=True)
            self.scaler.step(self.inner)
            self.scaler.update()
            self.inner.zero_grad(set_to_none=not self.fixed_gradients)
            self.ema.update(self.model)
            for mean, own in self._complex:
                mean.lerp_(own.detach(), 1 - self.ema.decay(self.ema.updates))
            self.accumulated = 0

    def _schedule(self, step: int) -> int:
        """Set this step's learning rates and momentum, and return how many batches make an update."""
        settings = self.settings
        warmup_steps = round(min(settings.warmup_epochs, settings.epochs - 1) * self.steps_per_epoch)

        def warmed(start: float, end: float) -> float:
            return float(np.interp(step, (0, warmup_steps), (start, end))) if step < warmup_steps else end

        lr = self.epoch_lr(step // self.steps_per_epoch)
        for group in self.inner.param_groups:
            group["lr"] = warmed(settings.warmup_bias_lr if group["name"] == "bias" else 0.0, lr)
            if "momentum" in group:
                group["momentum"] = warmed(settings.warmup_momentum, settings.momentum)
        # A trial shorter than one accumulation would otherwise never update.
        return round(warmed(1, min(settings.accumulate, self.steps_per_epoch * settings.epochs)))


def _build(model: nn.Module, settings: TrainSettings) -> torch.optim.Optimizer:
    members: dict[str, list[nn.Parameter]] = {"bias": [], "norm": [], "weight": []}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            in_norm = isinstance(model.get_submodule(name.rpartition(".")[0]), NORM_LAYERS)
            members["bias" if "bias" in name else "norm" if in_norm else "weight"].append(parameter)
    groups: list[dict[str, Any]] = [
        {"name": name, "params": parameters, "weight_decay": settings.weight_decay if name == "weight" else 0.0}
        for name, parameters in members.items()
    ]
    fused = not any(parameter.is_complex() for parameter in model.parameters())  # as in a user's Fourier filter
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(groups, settings.lr, betas=(settings.momentum, 0.999), fused=fused)
    # Fused, it skips an overflowed step without asking the host. If that is its first, its own buffers stay undefined.
    optimiser = torch.optim.SGD(groups, settings.lr, momentum=settings.momentum, nesterov=True, fused=fused)
    for parameter in chain(*members.values()):
        optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimiser
