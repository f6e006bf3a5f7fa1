"""Robust training: some pairs of a batch lose a modality, and others are degraded. Labels stay where they are."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainables.data.degradation import add_haze, add_noise, blur, drop, shift_thermal
from trainables.data.settings import BatchSettings
from trainables.devices import staged

# Each degradation's strength is uniform from 0 up to this. Lengths are in the source images' pixels.
LIMITS = {"noise": 0.15, "haze": 0.7, "blur": 12.0, "shift": 10.0}


def draw_faults(random: np.random.Generator, pairs: int, settings: BatchSettings) -> NDArray[np.str_]:
    """For each pair: the modality that it loses, a degradation, or an empty string."""
    faults = np.where(random.random() < settings.degraded_batches, random.choice(list(LIMITS), pairs), "")
    return np.where(random.random(pairs) < settings.modality_dropout, random.choice(["rgb", "ir"], pairs), faults)


def degrade(images: Tensor, seed: int, settings: BatchSettings, pixel: float) -> Tensor:
    """`pixel` is the size of a source image's pixel in these images. All choices are made on the host."""
    random, device = np.random.default_rng(seed), images.device
    faults = draw_faults(random, len(images), settings)
    strengths, angles = random.random(len(images)), random.uniform(0, 2 * np.pi, len(images))
    draws = torch.from_numpy(np.column_stack([strengths, np.cos(angles), np.sin(angles)])).float()
    draws = staged(draws, device).to(device, non_blocking=True)

    for fault in sorted(set(faults) - {""}):
        chosen = staged(torch.from_numpy(np.flatnonzero(faults == fault)), device).to(device, non_blocking=True)
        part, strength = images[chosen], draws[chosen, 0] * LIMITS.get(fault, 0)
        motion = pixel * strength[:, None] * draws[chosen, 1:]
        match fault:
            case "noise":
                generator = torch.Generator(device).manual_seed(seed)
                part = add_noise(part, strength, torch.randn(part.shape, generator=generator, device=device))
            case "haze":
                part = add_haze(part, strength)
            case "blur":
                part = blur(part, motion, longest=pixel * LIMITS["blur"])
            case "shift":
                part = shift_thermal(part, motion)
            case modality:
                part = drop(part, modality)
        images = images.index_put((chosen,), part)
    return images
