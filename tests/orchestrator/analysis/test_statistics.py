"""Our statistics against SciPy's and statsmodels' own tests."""

import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower
from statsmodels.stats.weightstats import DescrStatsW

from orchestrator.analysis.estimates import Replicate, estimate
from orchestrator.analysis.power import seeds_needed
from orchestrator.analysis.verdicts import holm
from tests.support.properties import seeded

samples = st.lists(st.integers(-5000, 5000).map(lambda value: value / 1000), min_size=2, max_size=12, unique=True)


def by_seed(values):
    return {Replicate(seed): value for seed, value in enumerate(values)}


@seeded
@given(samples, st.floats(0.1, 5))
def test_interval_p_and_equivalence(values, margin):
    found, peer = estimate(by_seed(values)), stats.ttest_1samp(values, 0)
    assert found.p == pytest.approx(peer.pvalue)
    assert found.interval == pytest.approx(tuple(peer.confidence_interval()), abs=1e-9)
    assert found.p_equivalent(margin) == pytest.approx(DescrStatsW(np.array(values)).ttost_mean(-margin, margin)[0])


@seeded
@given(st.lists(st.floats(0, 1), min_size=1, max_size=10))
def test_holm(p_values):
    with mock.patch("gc.collect"):  # statsmodels collects garbage on every call
        assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1].tolist())


@seeded
@given(samples, st.sampled_from([0.05, 0.005]))
def test_the_advice_is_the_fewest_seeds_with_80_percent_power(values, level):
    found = estimate(by_seed(values))
    assume(0.2 < abs(found.mean) / found.sd < 2)
    needed = seeds_needed(found, level, None)
    assert TTestPower().power(abs(found.mean) / found.sd, needed, level) >= 0.8
    assert needed == found.count + 1 or TTestPower().power(abs(found.mean) / found.sd, needed - 1, level) < 0.8


def test_with_a_margin_the_advice_can_aim_at_equivalence():
    found = estimate(by_seed([-0.3, 0, 0.3]))
    assert seeds_needed(found, 0.05, None) is None
    draws = np.random.default_rng(0).normal(0, found.sd, (2000, seeds_needed(found, 0.05, 0.3)))
    assert 0.77 < np.mean([estimate(by_seed(row.tolist())).p_equivalent(0.3) <= 0.05 for row in draws]) < 0.88


def test_folds_are_averaged_over_seeds_and_get_nadeau_and_bengios_variance():
    values = {Replicate(seed, fold): fold + seed for fold in (1, 2, 3, 6) for seed in (0, 1)}
    found = estimate(values, test_share=1 / 9)
    assert found.points == (1.5, 2.5, 3.5, 6.5)
    assert found.error == pytest.approx(math.sqrt((1 / 4 + 1 / 9) * 14 / 3))
    assert found.p == pytest.approx(2 * stats.t.sf(3.5 / found.error, 3))


def test_differences_without_spread_get_the_sign_tests_p():
    assert estimate(by_seed([0.1 + 0.2, 0.3, 0.3])).p == stats.binomtest(3, 3).pvalue
    assert estimate(by_seed([0, 0, 0])).p == 1
