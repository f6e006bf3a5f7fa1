"""The user's own block, from a folder outside the checkout."""

import json
import shutil
import textwrap

import pytest

from benchmarks.local.processes import wait_until
from tests.orchestrator.test_refusals import SMALL, assert_refused
from tests.support.commands import SOURCE, TINY, mlflow_runs
from tests.support.datasets import make_llvip

STUDY = "seeds: 1\narms:\n  baseline: {model: concat}\n  mine: {model: {_target_: mine.Block}}\n"
BLOCK = """\
import torch
from torch import nn
from trainables.detectors.block import Fused
{top}

class Block(nn.Module):
    def __init__(self, {arguments}):
        super().__init__()
        {init}

    def forward(self, {inputs}):
        {forward}
"""
DETECTOR = """
import torch
from trainables.detectors.early import EarlyDetector

class Block(EarlyDetector):
    def __init__(self, classes, scale, gain=1.0):
        super().__init__(scale, classes)
        self.gain = torch.nn.Parameter(torch.tensor(gain))

    def levels(self, images, targets):
        return super().levels(images * self.gain, targets)
"""
WHOLE_DETECTOR = pytest.mark.integration  # each check builds and runs a whole YOLO several times


@pytest.fixture(autouse=True)
def _check_without_forking(monkeypatch):
    """A fork costs more than most of these checks. test_user_imports.py and the integration tests cover forking."""
    monkeypatch.setattr("orchestrator.planning.forking._is_child", True)


@pytest.fixture
def write(workspace):
    def files(forward="return rgb + ir", init="", arguments="channels", inputs="rgb, ir", top="", **others):
        block = BLOCK.format(top=top, arguments=arguments, init=init, inputs=inputs, forward=forward)
        for name, text in ({"mine": block} | others).items():
            path = workspace.folder / f"{name.replace('__in__', '/')}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text(textwrap.dedent(text))
        (workspace.folder / "study.yaml").write_text(STUDY)

    return files


def own_key(plan, *overrides):
    return plan("study.yaml", *SMALL, *overrides).by_trial("key")["mine", 0]


@pytest.mark.full
def test_the_example_reuses_the_baseline_and_after_an_edit_retrains_alone(workspace):
    shutil.copytree(SOURCE / "examples", workspace.folder / "idea")
    assert len((workspace.folder / "idea/gated_fusion.py").read_text().splitlines()) < 30
    assert workspace.sweep("modality", *TINY, "seeds=1", "arms=[baseline]").counts == {"trained": 1}
    study = ["idea/gated_fusion.yaml", *TINY, "seeds=1", "arms=[baseline,gated]"]

    # The file is broken as soon as the study has read it, before any worker exists.
    block = workspace.folder / "idea/gated_fusion.py"
    source, driver = block.read_text(), workspace.start(*study, "--json", "first.json")
    wait_until(lambda: len(list(workspace.store.glob("studies/*"))) == 2)
    block.write_text("half an edit")
    assert driver.communicate(timeout=300)[1] == ""
    first = json.loads((workspace.folder / "first.json").read_text())
    assert (first["counts"]["reused"], first["counts"]["trained"]) == (1, 1)
    assert (workspace.store / "trials" / first["trials"][1]["key"] / "code/gated_fusion.py").read_text() == source

    for path in workspace.store.glob("trials/*/state.json"):  # so that only the exemption lets it retrain unasked
        path.write_text(json.dumps(json.loads(path.read_text()) | {"seconds": 7200}))
    block.write_text(source.replace("nn.SiLU", "nn.GELU"))
    edited = workspace.sweep(*study)
    assert (edited.status, edited.counts) == (0, {"reused": 1, "trained": 1})
    assert "trained again: gated_fusion.py" in edited.out
    assert edited.json["trials"][1]["weights_digest"] != first["trials"][1]["weights_digest"]
    assert {run.data.params.get("model.reduction") for run in mlflow_runs(edited)} == {None, "4"}


@pytest.mark.full
def test_a_whole_detector_and_a_block_that_asks_for_everything_train(workspace, write):
    write(
        top="import enum, random\nfrom trainables.detectors.probes import Gauge\n"
        "Mode = enum.Enum('Mode', {'a': 'a', 'b': 'b'})",
        arguments="dim, stride, mode: Mode = Mode.a",
        init="self.gain, self.log = nn.Parameter(torch.tensor(random.random())), Gauge(f'gain_{stride}_{mode.value}')",
        inputs="rgb, ir, images, targets",
        forward="from parts.late import mix; self.log(self.gain); "
        "return Fused(mix(rgb, self.gain * ir), losses={'own': self.gain ** 2} if targets else {})",
        parts__in__late="def mix(a, b): return a + b",
        whole=DETECTOR,
    )
    with (workspace.folder / "study.yaml").open("a") as study:
        study.write("  whole: {model: {_target_: whole.Block, gain: 2}}\n")
    finished = workspace.sweep("study.yaml", *TINY, "arms=[mine,whole]", "model.mode=b", "model.levels=[p4]")
    assert (finished.status, finished.counts) == (0, {"trained": 2}), finished.out + finished.err
    logged = {name for run in mlflow_runs(finished) for name in run.data.metrics}
    assert {name for name in logged if "gain" in name or "own" in name} == {"train/gain_16_b", "train/own_loss"}


def test_the_key_holds_the_users_modules_and_no_others(plan, write, workspace):
    others = {
        "helper": "from kit.deep import DEPTH",
        "kit__in____init__": "SETUP = 1",
        "kit__in__deep": "from . import deeper\nDEPTH = 1",
        "kit__in__deeper": "X = 1",
        "kit__in__unused": "X = 1",
        "lazy": "X = 1",
        "named": "X = 1",
        "unrelated": "X = 1",
    }
    top = "import importlib, helper, numpy\nimportlib.import_module('named')"
    write(top=top, forward="import lazy; return rgb + ir", **others)
    before = own_key(plan)
    noticed = set()
    for name, text in others.items():
        path = workspace.folder / f"{name.replace('__in__', '/')}.py"
        path.write_text(f"# A comment.\n{text}")
        assert own_key(plan) == before
        path.write_text(f"{text}\nMORE = 2")
        noticed |= {name} if own_key(plan) != before else set()
        path.write_text(text)
    assert others.keys() - noticed == {"kit__in__unused", "unrelated"}


def test_moving_the_users_folder_changes_no_key(plan, write, workspace):
    write()
    before = own_key(plan)
    (workspace.folder / "elsewhere").mkdir()
    for name in ("mine.py", "study.yaml"):
        shutil.move(workspace.folder / name, workspace.folder / "elsewhere")
    assert plan("elsewhere/study.yaml", *SMALL).by_trial("key")["mine", 0] == before


@pytest.mark.parametrize(
    ("argument", "text", "value"),
    [
        ("x: int = 1", "010", 10),
        ("x: float = 1", "1e-3", 0.001),
        ("x=1", "2", 2),
        ("x=1", "0.5", 0.5),
        ("x=True", "off", False),
        ("x='a'", "no", "no"),
        ("x=None", "3", 3),
        ("x: int = None", "3", 3),
        ("x: 'int | None' = 1", "null", None),
        ("x=(1, 2)", "[3,4.5]", (3, 4.5)),
        ("x: list[int] = [1]", "[3]", [3]),
        ("x", "true", True),
        ("*, x: str", "1", "1"),
        ("act=nn.SiLU, x=1, **rest", "2", 2),
    ],
)
def test_arguments_are_typed_by_their_annotation_or_default(plan, write, argument, text, value):
    write(arguments=f"channels, {argument}", init=f"assert repr(x) == {repr(value)!r}, repr(x)")
    assert plan("study.yaml", *SMALL, f"model.x={text}").counts == {"pending": 2}


def test_an_argument_touches_its_own_arm_and_its_default_changes_nothing(plan, write):
    write(arguments="channels, width=4")
    usual, wider = (plan("study.yaml", *SMALL, *more).by_trial("key") for more in ([], ["model.width=8"]))
    assert (usual["baseline", 0], usual["mine", 0]) == (wider["baseline", 0], own_key(plan, "model.width=4"))
    keys = {own_key(plan, override) for override in ("model.width=8", "model.c2f=false", "model.levels=p3,p5")}
    assert len(keys | {usual["mine", 0]}) == 4


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"forward": "return torch.cat([rgb, ir], 1)"}, ["wrong shape", "(2, 128, 8, 8)", "P3"]),
        ({"forward": "return rgb, ir"}, ["returns a tuple"]),
        ({"forward": "return rgb.log() + ir"}, ["NaN"]),
        (
            {"init": "self.g = nn.Parameter(torch.zeros(1))", "forward": "return rgb + self.g.sqrt() * ir"},
            ["NaN", " g "],
        ),
        ({"forward": "return rgb + rgb"}, ["ignores its thermal input"]),
        ({"forward": "return 0 * rgb + ir"}, ["ignores its visible input"]),
        ({"forward": "return rgb + ir * (rgb.shape[1] < 256)"}, ["ignores its thermal input", "P5"]),
        ({"init": "self.spare = nn.Conv2d(1, 1, 1)"}, ["no gradient", "spare.weight"]),
        (
            {"init": "self.g = nn.Parameter(torch.ones(1))", "forward": "return rgb + self.g.round() * ir"},
            ["no gradient: g"],
        ),
        ({"forward": "rgb += ir; return rgb"}, ["in place"]),
        ({"forward": "return rgb + missing"}, ["NameError", "line 12"]),
        ({"forward": "return (rgb + ir).view(2, -1).view(rgb.shape)"}, ["RuntimeError", "reshape", "line 12"]),
        ({"forward": "return Fused(rgb + ir, losses={'box': ir.mean()})"}, ["'box'"]),
        ({"forward": "return Fused(rgb + ir, losses={'own': ir})"}, ["'own'", "scalar"]),
        ({"init": "self.register_buffer('mask', torch.tensor(-torch.inf))"}, ["persistent=False"]),
        ({"forward": "return rgb +"}, ["SyntaxError", "line 12"]),
        ({"top": "import no_such_library"}, ["no_such_library", "line 4"]),
        ({"arguments": "channels, scale=2"}, ["`scale`", "Rename"]),
        ({"arguments": "channels, layer: nn.Module"}, ["`layer`", "default"]),
        pytest.param(
            {"mine": DETECTOR.replace("images * self.gain", "images")}, ["no gradient: gain"], marks=WHOLE_DETECTOR
        ),
        pytest.param(
            {"mine": DETECTOR.replace("* self.gain", "* self.gain * (torch.arange(4) < 3)[:, None, None]")},
            ["thermal"],
            marks=WHOLE_DETECTOR,
        ),
        pytest.param({"mine": DETECTOR.replace("* self.gain", "* self.gain / 0")}, ["NaN"], marks=WHOLE_DETECTOR),
        pytest.param({"mine": DETECTOR + "    def detect(self, *_): return []"}, ["wrong shape"], marks=WHOLE_DETECTOR),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_fault_is_caught_before_launch_and_names_the_file(command, workspace, write, parts, words):
    write(**parts)
    assert_refused(command("sweep", "study.yaml", *SMALL), workspace, str(workspace.folder / "mine.py"), *words)


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        ("return rgb + ir * ir.std().item()", "wait for the GPU (item)"),
        ("return rgb + ir if torch.rand(()) < 2 else rgb", "wait for the GPU (item)"),
        ("return rgb + ir * ir[ir > 0].mean()", "wait for the GPU (index)"),
        ("return rgb + ir * torch.tensor([2.0], device=ir.device)", "wait for the GPU (tensor)"),
        ("return rgb + ir if random.random() < 0.999 else rgb", "random numbers"),
        ("self.steps += 1; return rgb + ir * (1 + (self.steps > 1000))", "attribute steps"),
        ("self.mean = 0.9 * self.mean + ir.detach().mean(); return rgb + ir - self.mean", "attribute mean"),
        ("return rgb + ir * next(COUNT)", "other operations"),
        ("return rgb + ir * torch.rand(())", "on the CPU (rand)"),
        ("return rgb + ir * CLOCK.add_(1)", "on the CPU (add_)"),
        ("return rgb + ir * torch.ones(1).to(ir.device)", "wait for the GPU (to)"),
        ("return rgb + ir * torch.as_tensor([2.0], device=ir.device)", "wait for the GPU (as_tensor)"),
        ("return rgb + ir[:, list(range(ir.shape[1]))]", "wait for the GPU (index)"),
    ],
)
def test_a_block_that_cannot_be_replayed_is_refused_if_it_asks_to_be(command, workspace, plan, write, forward, words):
    top = "import itertools, random\nCOUNT, CLOCK = itertools.count(1), torch.zeros(())"
    write(forward, "self.steps = 0; self.register_buffer('mean', torch.zeros(()))", top=top)
    assert plan("study.yaml", *SMALL).counts == {"pending": 2}
    with (workspace.folder / "mine.py").open("a") as file:
        file.write("    replayable = True\n")
    assert_refused(command("sweep", "study.yaml", *SMALL), workspace, "mine.py", words, "replayable")


@pytest.mark.parametrize("space", ["[0,0.5]", "{low: 0.0, high: 0.5}"])
def test_a_search_is_refused_if_some_of_its_points_could_not_be_replayed(command, workspace, plan, write, space):
    forward = "return rgb + ir * (2 if self.chance and random.random() < self.chance else 1)\n    replayable = True"
    write(forward, "self.chance = chance", "chance=0.0", top="import random")
    assert plan("study.yaml", *SMALL).counts == {"pending": 2}
    finished = command("sweep", "study.yaml", *SMALL, f"search.model.chance={space}")
    assert_refused(finished, workspace, "mine.py", "model.chance=0.5", "random numbers")


@pytest.mark.parametrize(("allowed", "settings"), [(True, []), (False, ["train.compile=true"])])
def test_a_block_that_counts_the_padding_is_refused_if_it_would_get_any(
    command, workspace, plan, write, allowed, settings
):
    def block(objects, replayable):
        losses = f"{{'own': self.gain * ir.mean() / {objects}}} if targets else {{}}"
        forward = f"return Fused(rgb + ir, losses={losses})\n    replayable = {replayable}"
        write(forward, "self.gain = nn.Parameter(torch.zeros(()))", inputs="rgb, ir, targets")

    block("len(targets.boxes)", replayable=False)
    assert plan("study.yaml", *SMALL).counts == {"pending": 2}
    block("(targets.boxes[:, 2] > targets.boxes[:, 0]).sum()", allowed)
    assert plan("study.yaml", *SMALL, *settings).counts == {"pending": 2}
    block("len(targets.boxes)", allowed)
    assert_refused(command("sweep", "study.yaml", *SMALL, *settings), workspace, "mine.py", "empty boxes")


@pytest.mark.parametrize(
    "parts",
    [
        {
            "init": "self.norm = nn.Sequential(nn.BatchNorm2d(channels), nn.Dropout())",
            "forward": "return rgb + self.norm(ir)\n    replayable = True",
        },
        pytest.param({"mine": DETECTOR + "    replayable = True"}, marks=WHOLE_DETECTOR),
        {
            "init": "self.table, self.half = None, torch.tensor(0.5)",
            "forward": "self.table = torch.ones(1).to(ir.device) if self.table is None else self.table; "
            "return rgb * self.half + ir * self.table * torch.rand((), device=ir.device)\n    replayable = True",
        },
        {
            "init": "self.g, self.c = nn.Parameter(torch.zeros(1)), nn.Conv2d(channels, channels, 1)",
            "forward": "return rgb + self.g * self.c(ir)",
        },
        {"init": "self.g = nn.Parameter(torch.zeros(1))", "forward": "return rgb + self.g.relu() * ir"},
        {"init": "self.t = nn.Parameter(torch.tensor(1e-3))", "forward": "return rgb + self.t.log() * ir"},
        {"init": "self.spare = nn.Conv2d(1, 1, 1).requires_grad_(False)"},
        {"arguments": "", "init": "self.act = nn.ReLU()", "forward": "return self.act(rgb) + ir"},
    ],
    ids=[
        "replayable_block",
        "replayable_detector",
        "replayable_with_a_cache",
        "zero_gate",
        "shut_relu",
        "positive_parameter",
        "frozen",
        "no_arguments",
    ],
)
def test_what_only_looks_like_a_fault_passes(plan, write, parts):
    write(**parts)
    assert plan("study.yaml", *SMALL).counts == {"pending": 2}


def test_a_block_that_needs_a_square_is_caught_if_evaluation_is_not(command, workspace, write):
    make_llvip(workspace.folder / "llvip")
    write(forward="return rgb + ir.mT")
    real = ["data=llvip", "data.root=llvip", "model.weights=none", "model.scale=n", "train.imgsz=160"]
    assert_refused(command("sweep", "study.yaml", *real), workspace, "mine.py", "RuntimeError")


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("model.widht=2", ["model.widht", "Did you mean model.width?"]),
        ("model.width=wide", ["model.width=wide", "integer"]),
        ("model.user_class=1", ["model.user_class"]),
        ("model.levels=[p2]", ["model.levels"]),
        ("model._target_=mine.Blok", ["mine.py has no Blok", "Did you mean Block?"]),
        ("model._target_=nine.Block", ["there is no nine.py"]),
        ("model._target_=mine.py:Block", ["dotted name"]),
        ("model._target_=mine.Block", ["'baseline' and 'mine' the same"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_typo_is_refused(command, workspace, write, override, words):
    write(arguments="channels, width: int = 4, **rest")
    assert_refused(command("sweep", "study.yaml", *SMALL, override), workspace, *words)


def test_an_argument_without_a_default_must_be_set(command, workspace, write):
    write(arguments="channels, width")
    assert_refused(command("sweep", "study.yaml", *SMALL), workspace, "model.width", "no default")


def test_inspect_takes_a_block(command, write):
    write(init="self.g = nn.Parameter(torch.ones(channels))", forward="return rgb + self.g[:, None, None] * ir")
    small = ["model.scale=n", "train.imgsz=64"]
    own = command("inspect", "model._target_=mine.Block", "model.c2f=false", *small).json
    assert own["parameters"] - command("inspect", "model=add", *small).json["parameters"] == 64 + 128 + 256
