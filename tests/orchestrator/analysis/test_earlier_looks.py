"""The levels of looks that follow an interruption or a replaced arm."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.earlier_looks import SCENARIOS, measure_false_verdicts
from orchestrator.analysis.estimates import Replicate
from orchestrator.analysis.looks import ALPHA, Look, Progress, spend
from tests.support.properties import seeded

ARMS = ("base", "new")


def get_seeds(count):
    return dict.fromkeys(ARMS, frozenset(map(Replicate, range(count))))


def build_look(count, plan=(), version=None):
    seeds = get_seeds(count)
    return Look(seeds, plan, {"new": (version, seeds.pop("new"))} if version else {})


def build_progress(requested_count, finished_count):
    return Progress(get_seeds(requested_count), get_seeds(finished_count))


def get_levels(*events):
    spending = spend(events, ARMS)
    return [*spending.superseded_levels, *(level for _, level in spending.looks)]


def test_an_early_stop_between_planned_looks_leaves_their_levels():
    plan = (3, 6, 9)
    events = [build_look(3, plan), build_progress(6, 4), build_look(4), build_look(6, plan), build_look(9, plan)]
    assert get_levels(*events) == pytest.approx([0.04 / 9, 0.005 / 2, 0.12 / 9, 0.2 / 9])


def test_a_replaced_version_costs_what_its_own_looks_spent():
    assert get_levels(build_look(1, version="first"), build_look(3)) == [0.04]
    planned = [build_look(count, (2, 4), "first") for count in (2, 2, 4)]
    assert get_levels(*planned, build_look(4)) == pytest.approx([0.01, 0.03, 0.005])


counts = st.integers(1, 12)
plans = st.sets(st.integers(2, 12)).map(sorted).map(tuple)
looks = st.builds(build_look, counts, plans, st.sampled_from([None, None, "first", "second"]))


@seeded
@given(st.lists(looks | st.builds(build_progress, counts, counts), max_size=12))
def test_no_history_spends_more_than_5_percent(events):
    levels = [*get_levels(*events), spend(events, ARMS).next_level]
    assert min(levels) > 0
    assert sum(levels) < ALPHA


@pytest.mark.parametrize(
    "study_count", [pytest.param(400, marks=pytest.mark.integration), pytest.param(10_000, marks=pytest.mark.full)]
)
@pytest.mark.parametrize("name", SCENARIOS)
def test_false_verdicts_stay_at_5_percent_only_if_earlier_looks_count(name, study_count):
    limit = ALPHA + 2 * math.sqrt(ALPHA * (1 - ALPHA) / study_count)
    assert 0.01 < measure_false_verdicts(SCENARIOS[name], study_count) <= limit
    assert measure_false_verdicts(SCENARIOS[name], study_count, corrected=False) > 0.1
