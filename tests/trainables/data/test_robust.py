from collections import Counter

import numpy as np
import pytest
import torch

from tests.support.trials import CPU, tiny_protocol
from trainables.data.batches import Batches
from trainables.data.degradation import add_haze, add_noise, blur, shift_thermal
from trainables.data.pack import Pack
from trainables.data.robust import LIMITS, draw_faults


def test_a_fifth_of_pairs_lose_a_modality_and_half_of_batches_are_degraded():
    random = np.random.default_rng(0)
    batches = [draw_faults(random, 16, tiny_protocol(robust=True)) for _ in range(4000)]
    shares = {fault: count / 64_000 for fault, count in Counter(np.concatenate(batches)).items()}
    assert shares == pytest.approx({"": 0.4} | dict.fromkeys(["rgb", "ir", *LIMITS], 0.1), abs=0.015)
    assert not any("" in faults and set(faults) & LIMITS.keys() for faults in batches)


def test_robust_batches_differ_from_ordinary_ones_only_by_the_degradation(tiny_dataset):
    def batches(**settings):
        source = Batches(Pack(tiny_dataset.train, 64), tiny_protocol(**settings), 0, CPU)
        return [batch for epoch in range(5) for batch in source.epoch(epoch, mosaic=True)]

    seen = Counter()
    for plain, robust, again in zip(batches(), batches(robust=True), batches(robust=True), strict=True):
        assert all(map(torch.equal, plain.targets, robust.targets))
        assert torch.equal(robust.images, again.images)
        # Resampling can round black to just under 0. The degradation must add nothing to that.
        assert min(0, plain.images.min()) <= robust.images.min() <= robust.images.max() <= 1 + 1e-6
        for before, after in zip(plain.images, robust.images, strict=True):
            parts = (before[:3], after[:3]), (before[3], after[3])
            seen[
                tuple("lost" if not new.any() else "same" if torch.equal(old, new) else "new" for old, new in parts)
            ] += 1
    assert seen.keys() == {
        ("same", "same"),
        ("lost", "same"),
        ("same", "lost"),
        ("new", "same"),  # haze
        ("same", "new"),  # shift
        ("new", "new"),  # noise and blur
    }


def test_noise_is_half_as_strong_on_thermal():
    noisy = add_noise(torch.full((2, 4, 200, 200), 0.5), torch.tensor([0.1, 0.02]), torch.randn(2, 4, 200, 200))
    assert noisy.std(dim=(2, 3)).flatten().tolist() == pytest.approx([0.1] * 3 + [0.05] + [0.02] * 3 + [0.01], rel=0.03)


def test_haze_takes_its_share_of_the_visible_contrast():
    pair = torch.rand(1, 4, 8, 8)
    ratios = add_haze(pair, torch.tensor([0.6])).std(dim=(2, 3)) / pair.std(dim=(2, 3))
    assert ratios[0].tolist() == pytest.approx([0.4, 0.4, 0.4, 1], abs=1e-4)


def test_a_shift_moves_thermal_alone_by_whole_pixels():
    pair = torch.rand(1, 4, 16, 24)
    shifted = shift_thermal(pair, torch.tensor([[3.0, -2.0]]))
    assert torch.equal(shifted[:, :3], pair[:, :3])
    torch.testing.assert_close(shifted[0, 3, :-2, 3:], pair[0, 3, 2:, :-3])


def test_blur_spreads_a_point_along_the_motion_and_leaves_it_centred():
    point = torch.zeros(1, 4, 21, 21)
    point[..., 10, 10] = 1
    smear = blur(point, torch.tensor([[9.0, 0.0]]), longest=9)
    torch.testing.assert_close(smear[..., 10, :].sum(dim=-1), torch.ones(1, 4))
    torch.testing.assert_close(smear, smear.flip(3))
    assert (smear[0, 0, 10] > 0.05).sum() == 9
