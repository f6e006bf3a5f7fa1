import itertools

import numpy as np
import pytest

from orchestrator.analysis.estimates import Replicate
from orchestrator.planning.plan import TrialMaker, make_plan
from orchestrator.planning.study import resolve_study
from orchestrator.store.store import Store
from tests.support.commands import TINY
from trainables.storage.disk import DiskPlace

SIM = "model: sim_pcsr\n"


@pytest.fixture
def design(tmp_path):
    def make(text, *overrides):
        (tmp_path / "mine.yaml").write_text(text)
        return planned(tmp_path / "mine.yaml", tmp_path, *overrides)

    return make


def planned(study, folder, *overrides):
    resolved = resolve_study(str(study), [*TINY, *overrides])
    return make_plan(resolved, TrialMaker(Store(DiskPlace(folder / "store")), gpu=False))


def pairs(plan):
    return [(contrast.arm, contrast.reference) for contrast in plan.study.question.contrasts]


def setting(plan, name):
    return {arm: entry.settings.get(name) for arm, entry in plan.study.arms.items()}


def test_listed_arms_are_compared_with_the_first_or_with_the_named_ones(design):
    text = "arms: {a: {model: rgb}, b: {model: ir}, c: {model: concat}}"
    assert pairs(design(text)) == [("b", "a"), ("c", "a")]
    assert pairs(design(text, "reference=c")) == [("a", "c"), ("b", "c")]
    assert pairs(design(text, "reference=[a,b]")) == [("c", "a"), ("c", "b")]


def test_references_may_be_separated_by_commas_unless_an_arm_has_that_name(design):
    text = "arms: {a: {model: rgb}, b: {model: ir}, c: {model: concat}}"
    assert pairs(design(text, "reference=a,b")) == [("c", "a"), ("c", "b")]
    assert pairs(design(text.replace("c:", "'a,b':"), "reference=a,b")) == [("a", "a,b"), ("b", "a,b")]


def test_the_question_and_the_seeds_are_no_part_of_a_studys_identity(design):
    text = "arms: {a: {model: rgb}, b: {model: ir}}"
    other = design(text, "reference=b", "metric=Miss rate", "margin=1", "looks=[2,4]").study
    assert other.id == design(text).study.id
    assert (other.question.metric, other.question.lower_is_better, other.question.margin) == ("miss_rate", True, 1)


@pytest.mark.parametrize("parts", ["[model.rsp, model.wr]", "{rsp: {model.rsp: false}, wr: {model: {wr: off}}}"])
def test_leave_one_out(design, parts):
    plan = design(f"{SIM}leave_one_out: {parts}")
    assert setting(plan, "model.rsp") == {"full": True, "no_rsp": False, "no_wr": True}
    assert pairs(plan) == [("no_rsp", "full"), ("no_wr", "full")]


def test_cumulative_steps_keep_what_came_before_and_are_compared_with_it(tmp_path):
    plan = planned("cefd_ablation", tmp_path)
    switches = {
        arm: [name for name in ("sobel", "cefd", "daf", "edge_loss") if entry.settings.get(f"model.{name}")]
        for arm, entry in plan.study.arms.items()
    }
    whole = ["cefd", "daf", "edge_loss"]
    assert list(switches.values()) == [[], ["sobel"], ["cefd"], ["cefd", "daf"], whole, whole]
    assert pairs(plan) == [(arm, before) for before, arm in itertools.pairwise(switches)]
    assert len(pairs(planned("cefd_ablation", tmp_path, "reference=baseline"))) == 5 + 4


def test_a_sweep_beside_a_listed_baseline(design):
    plan = design(f"{SIM}arms: {{baseline: {{model: concat}}}}\nsweep: {{model.window: [4, 16]}}")
    assert setting(plan, "model.window") == {"baseline": None, "window=4": 4, "window=16": 16}
    assert pairs(plan) == [("window=4", "baseline"), ("window=16", "baseline")]
    assert (plan.study.swept, plan.study.arms["window=16"].swept_value) == ("model.window", "16")


def test_a_factorials_contrasts_are_the_coefficients_of_its_linear_model(design):
    plan = design(f"{SIM}factorial: {{model.rsp: [false, true], model.ti: [false, true], model.window: [4, 8, 16]}}")
    rsp, ti, window = (setting(plan, f"model.{name}") for name in ("rsp", "ti", "window"))
    scores = {
        arm: {Replicate(0): 50 + 2 * rsp[arm] + 3 * ti[arm] + 4 * rsp[arm] * ti[arm] + (window[arm] == 16)}
        for arm in plan.study.arms
    }
    found = {own.arm: own.differences(scores)[Replicate(0)] for own in plan.study.question.contrasts}
    expected = {"rsp=true": 2 + 4 / 2, "ti=true": 3 + 4 / 2, "window=16": 1, "rsp=true × ti=true": 4}
    assert (len(scores), len(found)) == (12, 4 + 5)
    assert found == pytest.approx(dict.fromkeys(found, 0) | expected)


def test_arms_that_come_out_identical_are_one_trial_and_no_contrast(design):
    plan = design(f"{SIM}factorial: {{model.ti: [false, true], model.rt: [false, true]}}", "seeds=1")
    assert (len(plan.trials), len({entry.key for entry in plan.trials})) == (4, 3)
    assert pairs(design("arms: {a: {model: rgb}, twin: {model: rgb}, b: {model: ir}}")) == [("b", "a")]


def test_arms_are_compared_only_on_one_test_set(design, tmp_path):
    assert pairs(planned("cross_dataset", tmp_path)) == [(f"{d}/cefd_daf", f"{d}/baseline") for d in ("demo", "demo2")]
    assert pairs(design("arms: {a: , other_test: {data.seed: 1}, less_val: {data.val_fraction: 0.2}}")) == [
        ("less_val", "a")
    ]


@pytest.mark.parametrize(
    ("written", "given", "seeds", "looks"),
    [
        ("seeds: 5", ["looks=[2,4]"], (0, 1, 2, 3), (2, 4)),
        ("looks: [2, 4]", ["seeds=1"], (0,), ()),
        ("", ["looks=2,3", "seeds=[7,8,9]"], (7, 8, 9), (2, 3)),
    ],
)
def test_of_seeds_and_looks_the_stronger_decides(tmp_path, written, given, seeds, looks):
    (tmp_path / "mine.yaml").write_text(f"{written}\narms: {{a: }}")
    run = resolve_study(str(tmp_path / "mine.yaml"), given).run
    assert (run.seeds, run.looks) == (seeds, looks)


def test_vedais_folds_as_replicates(real_data, tmp_path):
    given = ["data=vedai", f"data.root={real_data / 'vedai'}", "model.weights=none", "seeds=1", "data.val_fraction=0"]

    def plan(fold):
        study = resolve_study("seed_stability", [*given, f"data.fold={fold}"])
        return make_plan(study, TrialMaker(Store(DiskPlace(tmp_path)), gpu=False))

    both = plan("[4,1]")
    assert [(entry.fold, entry.arm) for entry in both.trials] == list(itertools.product((1, 4), ("baseline", "full")))
    assert [entry.key for entry in both.trials][2:] == [entry.key for entry in plan(4).trials]
    assert both.study.arms["full"].data.test_share == pytest.approx(np.mean([8 / 85, 15 / 78]))


@pytest.mark.parametrize(
    ("text", "overrides", "words"),
    [
        ("sweep: {model.windwo: [4, 8]}\n" + SIM, [], "Did you mean model.window?"),
        ("sweep: {model.window: [4, 8]}\nmodel: {name: sim_pcsr, wr: false}", [], "used by no arm"),
        ("sweep: {model.window: [4, 99]}\n" + SIM, [], "model.window=99 in window=99 of mine.yaml"),
        ("sweep: {model.window: [4, 8]}\n" + SIM, ["model.window=2"], "makes the arms 'window=4' and 'window=8' the"),
        ("sweep: {model.window: [4, 4]}", [], "lists 4 twice"),
        ("sweep: {model.window: 4}", [], "two values or more"),
        ("sweep: {seeds: [1, 2]}", [], "seeds in seeds=1 of mine.yaml is not a setting there"),
        ("sweep: {train.lr: [1, 2], train.batch: [1, 2]}", [], "use `factorial:`"),
        (f"factorial: {{train.batch: {list(range(1, 30))}, train.epochs: {list(range(1, 30))}}}", [], "841 arms"),
        ("sweep: {model: {}}", [], "two values or more"),
        ("cumulative: [a, b]", [], "Expected steps in order"),
        ("leave_one_out: []", [], "Expected switches"),
        ("leave_one_out: [model.wr]\nsweep: {train.lr: [1, 2]}", [], "Keep one"),
        ("leave_one_out: [model.wr]\narms: {full: }", [], "its design also makes"),
        ("arms: {baseline: , b: {model: ir}}", ["reference=baselin"], "Did you mean baseline?"),
        ("arms: {a: }", ["metric=f1"], "no such metric"),
        ("arms: {a: }", ["metric=map_large"], "has no large object"),
        ("arms: {a: }", ["margin=0"], "margin=0"),
        ("arms: {a: }", ["looks=[6,3]"], "more seeds than the one before"),
        ("arms: {a: }", ["looks=[1,3]"], "looks=[1,3]"),
        ("arms: {a: }", ["looks=[3,6]", "seeds=5"], "its last look is at 6"),
        ("arms: {a: }", ["data=vedai", "data.fold=all", "looks=[3,6]"], "the folds are the replicates"),
        ("arms: {a: }", ["data=vedai", "data.fold=[1,1]"], "repeats a fold"),
        ("arms: {a: }", ["data=vedai", "data.fold=[1,11]"], "data.fold=11"),
        ("arms: {a: }", ["data=vedai", "data.fold=[]"], "data.fold=[]"),
        ("arms: {a: }", ["data=vedai", "data.fold=null"], "data.fold=null"),
        ("arms: {a: }", ["data.fold=[1,2]"], "has no such setting"),
    ],
)
def test_refusals(command, tmp_path, text, overrides, words):
    (tmp_path / "mine.yaml").write_text(text)
    finished = command("sweep", "mine.yaml", "--plan", *overrides)
    assert finished.status == 2
    assert words in finished.err
