"""The robustness tests: the test split under a fixed fault. They are evaluations, so adding one retrains nothing.

A pair's noise and direction follow from its pixels alone, so every arm and seed meets the same images.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from trainables.data.degradation import add_haze, add_noise, blur, drop, shift_thermal
from trainables.data.pack import Pack
from trainables.digests import derive_seed
from trainables.evaluation.robustness_tests import TESTS

NIGHT_NOISE = 0.02


@dataclass(frozen=True)
class RobustnessTest:
    name: str

    def __call__(self, images: Tensor, pack: Pack, indices: Sequence[int]) -> Tensor:
        """`images` are the pack's pairs at `indices`."""
        fault, strength = TESTS[self.name]
        seeds = [derive_seed(0, fault, pack.split.pairs[index].rgb.digest) for index in indices]
        strengths = images.new_full((len(images),), strength)

        def normal() -> Tensor:
            generators = (torch.Generator().manual_seed(seed) for seed in seeds)  # the host's, alike on any device
            return torch.stack([torch.randn(images.shape[1:], generator=own) for own in generators]).to(images.device)

        def motions() -> Tensor:
            angles = [math.radians(seed % 360) for seed in seeds]
            directions = images.new_tensor([(math.cos(angle), math.sin(angle)) for angle in angles])
            return strength * directions * images.new_tensor(pack.scales[list(indices)])

        match fault:
            case "night":
                dark = (strength * images[:, :3] + NIGHT_NOISE * normal()[:, :3]).clamp(0, 1)
                return torch.cat([dark, images[:, 3:]], dim=1)
            case "noise":
                return add_noise(images, strengths, normal())
            case "haze":
                return add_haze(images, strengths)
            case "blur":
                return blur(images, motions(), longest=strength * pack.scales.max())
            case "shift":
                return shift_thermal(images, motions())
            case modality:
                return drop(images, modality)
