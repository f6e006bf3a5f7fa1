import math

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.properties import seeded
from tests.trainables.detectors.test_detectors import images
from trainables.detectors.attention import WindowCrossAttention
from trainables.detectors.concat import Concat
from trainables.detectors.probes import Gauges
from trainables.detectors.sim_pcsr import SimPcsr, SimPcsrBlock, select_tokens

CHANGES = {
    "ti": False,
    "rt": False,
    "rsp": False,
    "wr": False,
    "sim_level": "p4",
    "pcsr_level": "p5",
    "topk_final": 0.5,
    "window": 4,
}
CANDIDATE_CHANGES = {"lambda": 0, "topk_intra": 0.05, "topk_inter": 0.05}


def output(model):
    with torch.no_grad():
        return model.build(2, 0)(images())["scores"]


def disagreeing_maps():
    """Modalities whose descriptors point different ways, so that intra and inter rank the tokens differently."""
    rgb, ir = torch.randn(2, 1, 16, 12, 12, generator=torch.Generator().manual_seed(0))
    rgb[:, 0] += 1
    ir[:, 1] += 1
    return rgb, ir


def test_the_tests_below_cover_every_setting():
    assert CHANGES.keys() | CANDIDATE_CHANGES.keys() == SimPcsr.names() - Concat.names()


@pytest.mark.parametrize("name", CHANGES)
def test_each_switch_and_setting_changes_the_output(name):
    assert not torch.allclose(output(SimPcsr(scale="n")), output(SimPcsr(scale="n", **{name: CHANGES[name]})))


@pytest.mark.parametrize("name", CANDIDATE_CHANGES)
def test_the_candidate_settings_change_the_output_where_the_rankings_disagree(name):
    def fused(**settings):
        torch.manual_seed(0)
        return SimPcsrBlock(16, 8, SimPcsr(**settings))(*disagreeing_maps())

    assert not torch.allclose(fused(), fused(**{name: CANDIDATE_CHANGES[name]}))


@pytest.mark.parametrize(
    "switches", [{"ti": False}, {"wr": False}, {"wr": False, "rsp": False}, {"lambda": 0}], ids=str
)
def test_settings_that_are_declared_unused_really_are(switches):
    model = SimPcsr(scale="n", **switches)
    changes = {name: (CHANGES | CANDIDATE_CHANGES)[name] for name in model.unused()}
    changed = SimPcsr(scale="n", **changes | switches)
    assert changes
    assert changed.effective() == model.effective()
    assert torch.equal(output(changed), output(model))


def test_with_every_switch_off_it_is_the_baseline():
    off = SimPcsr(scale="n", ti=False, rsp=False, wr=False)
    assert off.simplest() == Concat(scale="n")
    assert torch.equal(output(off), output(Concat(scale="n")))


def test_selection_follows_equations_two_and_three():
    own, other = (x.flatten(2).transpose(1, 2) for x in disagreeing_maps())
    unit, other_unit = (x[0] / x[0].norm(dim=1, keepdim=True) for x in (own, other))
    intra, inter = ((unit @ (x.mean(0) / x.mean(0).norm()) / 4).tolist() for x in (unit, other_unit))

    def best(scores, count):
        return set(sorted(range(144), key=scores.__getitem__)[-count:])

    candidates = best(intra, 18) | best(inter, 36)
    priority = [intra[j] + inter[j] + 0.1 * (j in candidates) for j in range(144)]
    assert set(select_tokens(own, other, SimPcsr(topk_intra=0.125, topk_final=0.5))[0].tolist()) == best(priority, 72)


def test_the_gauge_gives_the_share_of_picks_that_lambda_changed():
    def gauged(maps, **settings):
        block = SimPcsrBlock(16, 8, SimPcsr(**settings))
        gauges = Gauges(block, torch.device("cpu"))
        block(*(torch.randn_like(own) for own in maps))
        gauges.take_means()  # an earlier epoch, which must not count
        block(*maps)
        return gauges.take_means()["lambda_share"].item()

    def changed(*tokens):
        with_it, without = (set(select_tokens(*tokens, SimPcsr(**{"lambda": size}))[0].tolist()) for size in (0.1, 0))
        return len(with_it - without)

    rgb, ir = (x.flatten(2).transpose(1, 2) for x in disagreeing_maps())
    assert gauged(disagreeing_maps()) == pytest.approx((changed(rgb, ir) + changed(ir, rgb)) / 72)
    assert changed(rgb, ir)
    assert gauged([disagreeing_maps()[0]] * 2) == 0  # the two rankings agree


@seeded
@given(st.integers(1, 11), st.integers(1, 11), st.integers(2, 8), st.booleans())
@example(10, 13, 4, True)
@example(10, 13, 4, False)
@example(8, 8, 4, False)
def test_window_attention_agrees_with_a_plain_reference(height, width, window, shifted):
    torch.manual_seed(0)
    shift = window // 2 if shifted else 0
    attention = WindowCrossAttention(8, 12, heads=2, window=window, shift=shift).double()
    fused, memory = torch.randn(2, height, width, 8).double(), torch.randn(2, height, width, 12).double()

    cells = [((y + shift) // window, (x + shift) // window) for y in range(height) for x in range(width)]
    together = torch.tensor([[first == second for second in cells] for first in cells])
    query = attention.query(fused).reshape(2, -1, 2, 4)
    key, value = (layer(memory).reshape(2, -1, 2, 4) for layer in (attention.key, attention.value))
    weights = (torch.einsum("bqhd,bkhd->bhqk", query, key) / 2).masked_fill(~together, -math.inf).softmax(-1)
    expected = attention.out(torch.einsum("bhqk,bkhd->bqhd", weights, value).reshape(2, height, width, 8))
    torch.testing.assert_close(attention(fused, memory), expected)
