"""Samplers, the pruner and what is read from a search, on curves that the tests make up."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.search.replay import replay
from benchmarks.search.strategies import Ours, Stock
from benchmarks.search.tables import NAMES, CurveTable
from orchestrator.search.course import Course
from orchestrator.search.influence import Influence, edges
from orchestrator.search.optuna_study import as_trials
from orchestrator.search.point import Point
from orchestrator.search.pruning import is_behind
from orchestrator.search.settings import SearchSettings
from orchestrator.search.standing import Standing
from search_spaces.space import Dimension, Space
from tests.support.properties import seeded
from trainables.digests import digest

SPACE = Space(
    dimensions={
        "lr": Dimension(low=1e-4, high=1.0, log=True),
        "noise": Dimension(low=0.0, high=1.0),
        "on": Dimension(choices=(True, False)),
        "window": Dimension(low=2, high=16, step=2, when={"on": (True,)}),
    }
)
DEFAULTS = {"lr": 1e-4, "noise": 0.5, "on": True, "window": 8}
SAMPLERS = ["tpe", "random", "gp", "qmc", "cmaes", "NSGAIISampler", "nsga3"]


def quality(values):
    return 80 * math.exp(-((math.log10(values["lr"]) + 1.5) ** 2)) + 2 * random.Random(digest(values)).random()


def ask(course):
    point = course.next_point(lambda values: (values, digest(values)))
    course.points += [point] if point else []
    return point


def run(course, score=quality):
    while point := ask(course):
        if (final := score(point.values)) is None:
            point.fate = "diverged"
        for epoch in range(1, course.epochs + 1):
            if point.fate == "open":
                course.observe(point, final * epoch / course.epochs, last=epoch == course.epochs)
        if point.fate == "open":
            point.fate, point.score, point.weights_digest = "finished", final, point.key
    return course


def course_of(points=(), space=SPACE, defaults=DEFAULTS, **settings):
    return Course(space, SearchSettings(**settings), defaults, 8, list(points))


def point(curve=(), number=1, **fields):
    return Point(**{"number": number, "values": {}, "key": str(number), "curve": list(curve)} | fields)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_sampler_goes_on_from_stored_points_as_if_it_had_never_stopped(sampler, recwarn):
    trials = 8 if sampler == "gp" else 24
    whole = run(course_of(sampler=sampler, trials=trials)).points
    stored = [Point.model_validate_json(own.model_dump_json()) for own in whole[: trials - 3]]
    assert run(course_of(stored, sampler=sampler, trials=trials)).points == whole
    assert whole[0].values == DEFAULTS
    assert len({own.key for own in whole}) == trials
    assert all(SPACE.holds(own.values) and ("window" in own.values) == own.values["on"] for own in whole)
    assert [str(warning.message) for warning in recwarn] == []


@pytest.mark.parametrize("sampler", ["tpe", "cmaes", "nsga2"])
@pytest.mark.integration
def test_a_sampler_that_learns_closes_in_on_the_best(sampler):
    def late_misses(name):
        courses = (run(course_of(sampler=name, trials=50, seed=seed, pruner="none")) for seed in range(2))
        return sum(abs(math.log10(own.values["lr"]) + 1.5) for course in courses for own in course.points[30:])

    assert late_misses(sampler) < 0.7 * late_misses("random")


def test_the_sampler_leaves_a_region_where_training_diverges():
    course = run(course_of(trials=50), lambda values: None if values["lr"] > 0.01 else 50 + values["noise"])
    assert sum(own.fate == "diverged" for own in course.points[20:]) < 8  # by chance, 15


@pytest.mark.parametrize("sampler", ["tpe", "grid", "qmc"])
def test_workers_that_ask_at_once_get_different_points_until_the_space_is_used_up(sampler):
    space = Space(dimensions={name: SPACE.dimensions[name] for name in ("on", "window")})
    course = course_of(space=space, defaults={"on": True, "window": 5}, sampler=sampler)
    assert len({own.key for own in iter(lambda: ask(course), None)}) == len(course.points) == 1 + 8 + 1


def test_a_search_whose_points_are_all_over_a_limit_gives_up():
    course = course_of(max_gflops=1, sampler="random")
    while own := ask(course):
        course.observe_costs(own, {"gflops": 2})
    assert (len(course.points), course.standing.trials, course.standing.best) == (30, 0, None)


def test_optuna_gets_no_score_for_a_point_that_did_not_finish():
    fates = ["finished", "pruned", "failed", "diverged", "open", "over_limit"]
    points = [point([1, 3], fate=fate, score=3 if fate == "finished" else None, costs={"gflops": 4}) for fate in fates]
    trials = as_trials(points, SPACE, SearchSettings(max_gflops=2), curves=True)
    assert [own.state.name for own in trials] == ["COMPLETE", "PRUNED", "FAIL", "FAIL", "RUNNING", "PRUNED"]
    assert [own.value for own in trials] == [3, *[None] * 5]
    assert trials[-1].constraints == {"gflops": 1}


@pytest.mark.parametrize(
    ("own", "rivals", "epochs", "cut"),
    [
        ([0, 0, 0], [[0.02, 0.9, 0.9]] * 5, 16, False),  # all about 0
        ([0, 0, 0], [[0, 0, 0], [0, 0, 0], [0, 30, 40]], 16, False),  # one early starter
        ([0, 0, 0], [[0, 0, 30]] * 3, 16, False),  # it may leap next
        ([0, 0, 0], [[0, 5, 30]] * 3, 16, True),
        ([0, 0, 0], [[0, 5, 30]] * 2, 16, False),
        ([0, 0, 46], [[0, 50, 50]] * 3, 16, False),
        ([0, 50, 2], [[0, 50, 50]] * 3, 16, False),  # a dip
        ([0], [[50]] * 3, 4, False),
        ([0] * 10, [[40] * 10] * 3, 150, False),
        ([0] * 19, [[40] * 19] * 3, 150, True),
        ([0] * 20, [[40] * 20] * 3, 150, False),  # between two rungs
    ],
)
def test_a_point_is_cut_only_when_it_is_clearly_behind(own, rivals, epochs, cut):
    assert is_behind(point(own), list(map(point, rivals)), epochs) == cut


@seeded
@given(st.lists(st.tuples(st.integers(2, 9), st.integers(1, 6)), min_size=1, max_size=12))
def test_the_front_is_what_nothing_beats_on_both_objectives(pairs):
    points = [point(number=n, fate="finished", score=s, costs={"gflops": c}) for n, (s, c) in enumerate(pairs)]
    front = Standing(points, SearchSettings(objectives=["map", "gflops"])).front
    unbeaten = {own for own in pairs if not any(s >= own[0] and c <= own[1] and (s, c) != own for s, c in pairs)}
    assert sorted((own.score, own.costs["gflops"]) for own in front) == sorted(unbeaten)


def test_the_setting_that_matters_leads_the_importances_and_is_never_called_idle():
    standings = [run(course_of(trials=40, seed=seed)).standing for seed in range(4)]
    for standing in standings:
        shares = Influence(standing, SPACE).importances
        assert max(shares, key=shares.get) == "lr"
    idle = [name for standing in standings for name in Influence(standing, SPACE).idle]
    assert "lr" not in idle
    assert "noise" in idle


@pytest.mark.parametrize(("readings", "inert"), [((0, 0.004), True), ((0, 0.2), False)])
def test_settings_that_act_through_an_idle_gauge_are_inert(readings, inert):
    gauged = Dimension(low=0.0, high=1.0, gauge="lambda_share")
    space = Space(dimensions={"lambda": gauged, "topk_intra": gauged, "window": Dimension(low=2, high=16)})
    points = [
        point(
            fate="finished",
            score=50,
            gauges={"lambda_share": own},
            weights_digest=str(own),
            values=dict.fromkeys(space.dimensions, own),
        )
        for own in readings
    ]
    assert set(Influence(Standing(points, SearchSettings()), space).idle) == (
        {"lambda", "topk_intra"} if inert else set()
    )


def test_an_edge_is_judged_on_the_ranges_own_scale():
    assert edges(point(values={"lr": 1.3e-4, "noise": 0.97, "on": True, "window": 4}), SPACE) == {
        "lr": "low",
        "noise": "high",
    }
    assert edges(point(values={"lr": 0.01, "window": 16}), SPACE) == {"window": "high"}


@pytest.mark.parametrize("name", NAMES)
def test_on_the_recorded_curves_the_settings_matter_and_the_replay_counts_every_epoch(name):
    table = CurveTable.read(name)
    finals = sorted(map(max, table.curves))
    assert len(finals) > 100
    assert finals[75] - finals[25] > 20
    assert all(table.curve_at(values) is curve for values, curve in zip(table.points, table.curves, strict=True))
    alone = replay(Ours(table, 0), table, 1, 16)
    assert alone == [0] * 15 + [max(table.curves[0])]
    assert replay(Stock(table, 0, grace_period=16), table, 8, 121).count(0) == 120
