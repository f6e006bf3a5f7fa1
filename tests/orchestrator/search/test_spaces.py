"""Spaces as users write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.planning.space_entries import built_in_spaces
from orchestrator.planning.study import resolve_study
from search_spaces.space import Dimension
from tests.orchestrator.test_refusals import assert_refused
from tests.support.properties import seeded

SIM_PCSR = {f"model.{name}" for name in ("topk_intra", "topk_inter", "topk_final", "lambda", "window")}
OPTIMISER = {"train.lr", "train.weight_decay"}


def spaces(study, *overrides):
    search = resolve_study(study, overrides).search
    return {arm: space.dimensions for arm, space in search.spaces.items()}


def test_each_tuned_arm_has_the_shared_space_and_its_own_with_a_reason_for_every_range():
    found = spaces("tuned_comparison")
    assert {arm: set(own) for arm, own in found.items()} == {
        "baseline": OPTIMISER,
        "sim_pcsr": OPTIMISER | SIM_PCSR,
        "cefd_daf": OPTIMISER | {"model.temperature", "model.edge_weight"},
    }
    assert set(built_in_spaces()) == {"optimiser", "sim_pcsr", "cefd_daf"}
    assert all(dimension.reason for own in found.values() for dimension in own.values())


@pytest.mark.parametrize(
    ("overrides", "names"),
    [
        ("model.wr=false", SIM_PCSR - {"model.window"}),
        ("model.window=4", SIM_PCSR - {"model.window"}),
        ("model.ti=false", {"model.window"}),
        ("model.lambda=0", {"model.window", "model.topk_final"}),
        ("search.space=[sim_pcsr,optimiser]", SIM_PCSR | OPTIMISER),
        ("search.space=Optimiser", OPTIMISER),
        ("search.model.sim_level=[p3,p4]", SIM_PCSR | {"model.sim_level"}),
    ],
)
def test_the_command_line_combines_spaces_and_fixes_settings(overrides, names):
    assert set(spaces("search_sim_pcsr", overrides)["sim_pcsr"]) == names


def test_the_command_line_narrows_a_range_field_by_field():
    overrides = "search.model.lambda.high=1e-1", "search.model.window=[8,4]", "search.model.topk_final={low: 0.5}"
    found = spaces("search_sim_pcsr", *overrides)["sim_pcsr"]
    assert (found["model.lambda"].low, found["model.lambda"].high, found["model.lambda"].log) == (0.001, 0.1, True)
    assert found["model.window"].choices == (4, 8)
    assert [found["model.topk_final"].level(index) for index in range(6)] == [0.5, 0.55, 0.6, 0.65, 0.7, 0.75]


def test_one_models_range_can_be_narrowed_beside_other_arms():
    found = spaces("tuned_comparison", "search.model.window.high=8")
    assert (found["sim_pcsr"]["model.window"].high, found["sim_pcsr"]["model.window"].limits) == (8, ("low",))
    assert set(found["baseline"]) == OPTIMISER


def test_what_makes_an_arm_that_arm_is_not_searched():
    found = spaces("edge_weight_sweep", "search.space=cefd_daf")
    assert all(set(own) == {"model.temperature"} for own in found.values())


def test_a_setting_that_only_two_switches_together_turn_on_is_searched(tmp_path):
    switches = "model.cefd: [true, false], model.edge_loss: [false, true]"
    study = tmp_path / "study.yaml"
    study.write_text(
        f"model: {{name: cefd_daf, cefd: false, edge_loss: false}}\nsearch: {{{switches}, model.edge_weight: [1, 2]}}"
    )
    assert "model.edge_weight" in spaces(str(study))["cefd_daf"]


def test_a_setting_is_drawn_only_where_its_condition_holds():
    overrides = ["search.model.cefd=[on,off]", "search.model.edge_weight=[1,2]", "model.temperature=1"]
    search = resolve_study("search_cefd_daf", overrides).search
    assert list(search.spaces["cefd_daf"].grid()) == [
        {"model.cefd": True, "model.edge_weight": 1},
        {"model.cefd": True, "model.edge_weight": 2},
        {"model.cefd": False},
    ]


def test_how_a_space_is_written_does_not_make_it_another_search(plan, workspace):
    (workspace.folder / "a.yaml").write_text("model.window: {low: 2, high: 8}\ntrain.lr: [0.01, 0.001]\n")
    untidy = "\ufefftrain:\r\n  lr: {choices: [1e-3, 1E-2], reason: Why not.}\r\n\r\nmodel.window: {high: 8.0, low: 2}"
    (workspace.folder / "b.yaml").write_bytes(untidy.encode())
    studies = [
        plan("search_sim_pcsr", f"search.space={name}").json["study"] for name in ("a.yaml", "b.yaml", "sim_pcsr")
    ]
    assert studies[0] == studies[1] != studies[2]


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("model.window: {low: 8, high: 4}", ["model.window", "mine.yaml", "empty"]),
        ("model.window: {low: 4, high: 4}", ["model.window", "empty", "set model.window=4"]),
        ("model.window: []", ["model.window", "empty"]),
        ("model.window: {}", ["model.window", "needs a list of choices"]),
        ("model.lambda: {low: 0, high: 1, log: true}", ["model.lambda", "log range cannot hold 0"]),
        ("model.lambda: {low: -1, high: 1, log: true}", ["model.lambda", "log range cannot hold 0"]),
        ("model.windw: [2, 4]", ["model.windw", "Did you mean model.window?"]),
        ("window: [2, 4]", ["window", "start with model. or train."]),
        ("data.seed: [2, 4]", ["data.seed", "start with model. or train."]),
        ("train.epochs: [2, 4]", ["train.epochs", "cannot be searched"]),
        (
            "model.wr: {choices: [on, off], when: model.ti}\nmodel.ti: {choices: [on, off], when: model.wr}",
            ["circular", "model.wr", "model.ti"],
        ),
        ("model.wr: {choices: [on, off], when: model.wr}", ["circular", "model.wr needs model.wr"]),
        ("model.window: {choices: [2, 4], when: model.wrr}", ["model.window", "model.wrr", "Did you mean model.wr?"]),
        ("model.window: {low: 2, high: 64}", ["model.window=64", "less than or equal to 32"]),
        ("model.window: {low: 2, high: 9, step: 2}", ["model.window", "miss 9"]),
        ("model.window: {low: 2, high: 4, step: 0.5}", ["model.window=2.5", "integer"]),
        ("train.imgsz: {low: 64, high: 128}", ["train.imgsz=65", "multiple of 32"]),
        ("model.window: {low: 2, hihg: 4}", ["model.window", "'hihg'"]),
        ("model.window: {low: 2, high: 4, choices: [2, 3]}", ["model.window", "both"]),
        ("model.lambda: {low: '0,1', high: 1}", ["model.lambda", "low=0,1 is not a number"]),
        ("model.lambda: {low: 0, high: inf}", ["model.lambda", "finite"]),
        ("model.sim_level: [p3, p9]", ["model.sim_level=p9"]),
        ("- model.window", ["mine.yaml", "holds no entry"]),
    ],
)
def test_a_faulty_space_is_refused_by_its_entry(command, workspace, written, words):
    (workspace.folder / "mine.yaml").write_text(written)
    assert_refused(command("sweep", "search_sim_pcsr", "search.space=mine.yaml"), workspace, *words)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("search_sim_pcsr search.trails=3", ["Did you mean search.trials?"]),
        ("search_sim_pcsr search.trials=0", ["search.trials=0"]),
        ("search_sim_pcsr search.trials=null", ["needs a budget"]),
        ("search_sim_pcsr search.sampler=best", ["search.sampler=best", "tpe"]),
        ("search_sim_pcsr search.sampler=grid", ["model.lambda", "Give it choices"]),
        ("search_sim_pcsr search.objectives=[gflops,latency]", ["search.objectives"]),
        ("search_sim_pcsr search.space=sim_pcrs", ["Did you mean sim_pcsr?"]),
        ("search_sim_pcsr search.space=cefd_daf", ["model.temperature", "no such setting"]),
        ("search_sim_pcsr search.model.lambda.low=0", ["model.lambda", "the command line", "cannot hold 0"]),
        ("search_sim_pcsr search.model.window=[2,4] model.wr=false", ["model.window", "switch off"]),
        ("search_sim_pcsr search.model.window={}", ["model.window", "needs a list of choices"]),
        ("search_sim_pcsr search.sampler=cmaes search.objectives=[map,gflops]", ["one objective"]),
        ("search_sim_pcsr search.sampler=nsga2 search.trials=501", ["up to 500"]),
        ("search_sim_pcsr metric=map_large", ["metric=map_large is undefined"]),
        ("tuned_comparison arms=[baseline] search.model.rt=[on,off]", ["model.rt", "no chosen arm"]),
        ("search_sim_pcsr data.val_fraction=0", ["data.val_fraction"]),
        ("search_sim_pcsr seeds=[1,1000]", ["fresh seeds"]),
        ("search_sim_pcsr reference=tuned", ["reference"]),
        ("search_sim_pcsr reference=tuned data=[demo,two] data.two.name=demo data.two.seed=1", ["reference"]),
        ("search_cefd_daf model.temperature=1 model.edge_weight=1", ["Nothing is left to search"]),
        ("position_ablation search.trials=3", ["search.trials", "nothing is searched"]),
        ("position_ablation include=absent.yaml", ["absent.yaml", "not a file"]),
    ],
)
def test_a_faulty_search_is_refused(command, workspace, overrides, words):
    assert_refused(command("sweep", *overrides.split()), workspace, *words)


@seeded
@given(st.floats(1e-9, 1e3), st.floats(1.001, 1e6), st.booleans(), st.floats(0, 1))
def test_a_tidied_number_stays_in_its_range_and_close_to_where_it_was(low, ratio, log, share):
    dimension = Dimension(low=low, high=low * ratio, log=log)
    value = min(max(low * ratio**share, low), dimension.high)
    assert dimension.holds(dimension.tidy(value))
    assert dimension.position(dimension.tidy(value)) == pytest.approx(dimension.position(value), abs=0.01)
