import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.verdicts import SCENARIOS, simulate
from orchestrator.analysis.estimates import Replicate
from orchestrator.analysis.looks import Look, spend
from orchestrator.analysis.question import Contrast, Question
from orchestrator.analysis.verdicts import Evidence, judge
from tests.support.properties import seeded

LUCK = [50, 55, 45, 52, 48, 51]  # far larger than the differences, so only pairing finds them
CLEAR, FAINT, TINY = [2, 2.1, 1.9], [1, -1, 0.5], [0.01, -0.02, 0.02]


def look(seeds, plan=(), arms=("base", "new")):
    return Look(dict.fromkeys(arms, frozenset(map(Replicate, range(seeds)))), plan)


def finding(gains, *, looks=None, metric="map", margin=None, luck=LUCK, **evidence):
    scores = {
        "base": {Replicate(seed): luck[seed] for seed in range(len(gains))},
        "new": {Replicate(seed): luck[seed] + gain for seed, gain in enumerate(gains) if gain is not None},
    }
    question = Question(metric, metric == "miss_rate", margin, (Contrast.between("new", "base"),))
    return judge(question, Evidence(scores, looks, **evidence))[0]


def levels(*looks):
    spending = spend(looks, ["base", "new"])
    return [*(level for _, level in spending.looks), spending.next_level]


@pytest.mark.parametrize(
    ("gains", "options", "verdict", "obstacle"),
    [
        (CLEAR, {}, "better", None),
        ([-gain for gain in CLEAR], {}, "worse", None),
        (CLEAR, {"metric": "miss_rate"}, "worse", None),
        (FAINT, {"margin": 0.5}, "inconclusive", None),
        (TINY, {}, "inconclusive", None),
        (TINY, {"margin": 0.5}, "equivalent", None),
        ([9], {}, None, "one_replicate"),
        ([None, None], {}, None, "no_scores"),
        (CLEAR, {"looks": []}, None, "unfinished"),
        ([0.2, 0.21, 0.19], {"luck": [0, 0.1, 0]}, None, "nothing_learned"),
        ([-0.2, -0.21, -0.19], {"luck": [100, 99.9, 100], "metric": "miss_rate"}, None, "nothing_learned"),
        (CLEAR, {"luck": [0, 0, 0]}, "better", None),
        ([*CLEAR, None], {"diverged": {"new"}}, "inconclusive", "diverged"),
        ([*FAINT, None], {"diverged": {"new"}}, "inconclusive", "diverged"),
        ([*CLEAR, None], {"diverged": {"base"}}, "better", None),
        ([*TINY, None], {"diverged": {"base"}, "margin": 0.5}, "inconclusive", "diverged"),
    ],
)
def test_verdicts(gains, options, verdict, obstacle):
    found = finding(gains, **options)
    assert (found.verdict, found.obstacle) == (verdict, obstacle)


def test_by_hand_the_first_look_spends_4_percent_and_each_later_one_half_of_the_rest():
    assert levels(look(3), look(4), look(9)) == pytest.approx([0.04, 0.005, 0.0025, 0.00125])


def test_a_look_that_shows_nothing_new_is_free():
    assert levels(look(1), look(3), look(3), look(2), look(5, arms=["base"])) == pytest.approx([0.04, 0.005])


def test_planned_looks_share_the_first_budget():
    plan = (3, 6, 9)
    assert levels(*(look(seeds, plan) for seeds in plan)) == pytest.approx([0.04 / 9, 0.12 / 9, 0.2 / 9, 0.005])


@seeded
@given(st.lists(st.tuples(st.integers(1, 12), st.sets(st.integers(2, 12))), max_size=12))
def test_no_history_of_looks_spends_more_than_5_percent(history):
    assert sum(levels(*(look(seeds, tuple(sorted(plan))) for seeds, plan in history))) < 0.05


def test_seeds_added_after_a_look_meet_a_stricter_level_and_so_does_the_advice():
    gains = [1, -0.2, 0.9, 0.8, 1.2, 0.7]
    at_once, peeked = finding(gains, looks=[look(6)]), finding(gains, looks=[look(3), look(6)])
    assert at_once.estimate == peeked.estimate
    assert (at_once.verdict, peeked.verdict) == ("better", "inconclusive")
    assert peeked.p_adjusted == pytest.approx(10 * peeked.estimate.p)
    assert peeked.advice_level == pytest.approx(0.0025)


def test_finished_seeds_that_no_look_covers_suspend_the_verdict():
    assert finding([*CLEAR, None], looks=[look(3)]).verdict == "better"
    found = finding([*CLEAR, -6, -7, None], looks=[look(3)])
    assert (found.verdict, found.obstacle, found.estimate.count) == (None, "unfinished", 5)


def test_deleting_a_seed_that_was_looked_at_gives_no_verdict():
    assert finding([*CLEAR, None], looks=[look(4)]).obstacle == "unfinished"


def test_an_early_verdict_falls_when_later_seeds_contradict_it():
    looks = [look(3), look(6)]
    assert finding([*CLEAR, 1, 0.2, 3], looks=looks).verdict == "better"
    assert finding([*CLEAR, -3, -2, 0], looks=looks).verdict == "inconclusive"


@pytest.mark.parametrize(
    "studies", [pytest.param(500, marks=pytest.mark.integration), pytest.param(10_000, marks=pytest.mark.full)]
)
@pytest.mark.parametrize("name", SCENARIOS)
def test_false_verdicts_stay_at_5_percent_and_would_not_without_the_rule(name, studies):
    limit = 0.05 + 2 * math.sqrt(0.05 * 0.95 / studies)
    share = simulate(SCENARIOS[name], 0, studies).decided
    assert 0.01 < share <= limit if SCENARIOS[name].corrected else share > 0.12


def test_looks_find_a_large_effect_on_fewer_seeds():
    outcome = simulate(SCENARIOS["looks=[3,6,9]"], 4, 200)
    assert outcome.found > 0.98
    assert outcome.seeds < 6
