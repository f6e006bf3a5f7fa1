"""Ways for a detector to show what happens inside it, without the loop or the report knowing the detector."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn


class Probe(nn.Module):
    """Call it with a tensor. That does nothing unless it is `watched`, so ask first if the value takes work to make."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name


class Gauge(Probe):
    """The mean of its values over each epoch's training steps is logged under its name."""

    tally: Tensor | None = None  # a sum of means and their count: unlike a hook's list, this can be replayed

    @property
    def watched(self) -> bool:
        return self.tally is not None

    def forward(self, value: Tensor) -> None:
        if self.tally is not None:
            mean = value.detach().float().mean().to(self.tally.device, non_blocking=True)
            self.tally.add_(torch.stack([mean, torch.ones_like(mean)]))


class Heatmap(Probe):
    """Its maps (B, 1, H, W), with values in 0..1, are shown in the report under its name."""

    @property
    def watched(self) -> bool:
        return bool(self._forward_hooks)

    def forward(self, value: Tensor) -> None:
        pass


class Gauges:
    """From now on, this detector's gauges keep count."""

    def __init__(self, detector: nn.Module, device: torch.device) -> None:
        self._tallies: dict[str, list[Tensor]] = defaultdict(list)
        for gauge in detector.modules():
            if isinstance(gauge, Gauge):
                gauge.tally = torch.zeros(2, device=device)
                self._tallies[gauge.name].append(gauge.tally)

    def take_means(self) -> dict[str, Tensor]:
        """By name, since the last call. It is NaN for a gauge that was given nothing."""
        means = {}
        for name, tallies in self._tallies.items():
            total, count = torch.stack(tallies).sum(dim=0)
            means[name] = total / count
            for tally in tallies:
                tally.zero_()
        return means


@contextmanager
def watching_heatmaps(detector: nn.Module) -> Iterator[dict[str, list[Tensor]]]:
    """Collects, by name, what the detector's heatmaps are given."""
    seen: dict[str, list[Tensor]] = defaultdict(list)

    def keep(heatmap: Heatmap, inputs: tuple[Tensor], _: None) -> None:
        seen[heatmap.name].append(inputs[0].detach().float())

    with ExitStack() as hooks:
        for module in detector.modules():
            if isinstance(module, Heatmap):
                hooks.enter_context(module.register_forward_hook(keep))
        yield seen
