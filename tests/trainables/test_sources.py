import itertools
import sys

import pytest

from trainables.data.pack import _path
from trainables.detectors.concat import Concat
from trainables.detectors.se import Se
from trainables.detectors.sim_pcsr import SimPcsr
from trainables.evaluation.keys import evaluation_keys
from trainables.numerics import fingerprint
from trainables.numerics.versions import NUMERICS_VERSIONS
from trainables.sources import source_digests
from trainables.spec import code_fingerprint
from trainables.training.settings import TrainSettings

CODE = 'def f(x, n=2):\n    return f"{x:>{n}}" + "a"\n'
_numbers = itertools.count()


@pytest.fixture
def digests_of(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def digests(**modules):
        package = tmp_path / f"package{next(_numbers)}"
        package.mkdir()
        for name, code in {"__init__": "", **modules}.items():
            (package / f"{name}.py").write_bytes(code.encode())
        sys.path_importer_cache.pop(str(tmp_path), None)
        return {name.partition(".")[2]: value for name, value in source_digests(f"{package.name}.main").items()}

    return digests


@pytest.mark.parametrize(
    "same",
    [
        "# why\n" + CODE,
        '"""About."""\n' + CODE.replace(":\n", ':\n    """Does."""\n'),
        CODE.replace("\n", "\r\n"),
        CODE.replace('"a"', "(\n        'a'\n    )"),
    ],
)
def test_comments_docstrings_and_layout_do_not_count(digests_of, same):
    assert digests_of(main=same) == digests_of(main=CODE)


@pytest.mark.parametrize(
    ("old", "new"), [("2", "3"), ("2", "2.0"), ("2", "None"), ('"a"', '""'), ("+", "%"), (">", "<")]
)
def test_any_change_of_meaning_counts(digests_of, old, new):
    assert digests_of(main=CODE.replace(old, new)) != digests_of(main=CODE)


def test_imports_are_followed_within_the_package(digests_of):
    main = "import json\nfrom . import first\ndef f():\n    from .second import name\n"
    assert digests_of(main=main, first="from . import main", second="name = 1", other="").keys() == {
        "",
        "main",
        "first",
        "second",
    }


def test_a_trial_depends_on_the_code_that_it_runs_and_no_other():
    baseline, full = (code_fingerprint(model, TrainSettings()) for model in (Concat(), SimPcsr()))
    assert full.keys() - baseline.keys() == {"trainables.detectors.sim_pcsr", "trainables.detectors.attention"}
    assert {"torch", "ultralytics", "trainables.data.colour", "trainables.training.optimiser"} <= baseline.keys()
    assert not [name for name in full if name.endswith(("miss_rate", "scores", "llvip", "tune", "single_stream"))]
    assert not [name for name in full if name.endswith(("cefd_daf", "edge_targets", "robust", "timm"))]
    robust = code_fingerprint(Concat(), TrainSettings(robust=True))
    assert robust.keys() - baseline.keys() == {"trainables.data.robust", "trainables.data.degradation"}
    assert "timm" in code_fingerprint(Se(), TrainSettings())


def compute_keys(dataset):
    trials = {
        "concat": (Concat(), TrainSettings()),
        "sim_pcsr": (SimPcsr(), TrainSettings()),
        "robust": (Concat(), TrainSettings(robust=True)),
    }
    return (
        {name: code_fingerprint(*settings) for name, settings in trials.items()}
        | evaluation_keys(dataset, ["night_1"])
        | {"pack": _path(dataset.train, 64), "dataset": fingerprint.get_reader_scope().compute_fingerprint()}
    )


TRIALS, EVALUATIONS = {"concat", "sim_pcsr", "robust"}, {"val", "test", "night_1"}


@pytest.mark.parametrize(
    ("component", "module", "expected"),
    [
        ("sim_pcsr", "detectors.sim_pcsr", {"sim_pcsr"}),
        ("cft", "detectors.cft", set()),
        ("yolo", "detectors.yolo_loss", TRIALS),
        ("training", "training.optimiser", TRIALS),
        ("corruptions", "data.degradation", {"robust", "night_1"}),
        ("validation", "evaluation.matching", TRIALS | EVALUATIONS),
        ("evaluation", "evaluation.miss_rate", EVALUATIONS),
        ("robustness", "evaluation.robustness", {"night_1"}),
        ("readers", "data.splitting", {"dataset"}),
        ("image_decoding", "data.images", TRIALS | EVALUATIONS | {"pack", "dataset"}),
    ],
)
@pytest.mark.parametrize("change", ["raised_version", "local_edit"])
def test_a_change_affects_exactly_the_keys_of_the_results_that_use_it(
    tiny_dataset, monkeypatch, change, component, module, expected
):
    before = compute_keys(tiny_dataset)
    if change == "raised_version":
        monkeypatch.setitem(NUMERICS_VERSIONS, component, NUMERICS_VERSIONS[component] + 1)
    else:
        monkeypatch.setitem(fingerprint._read_released_sources(), f"trainables.{module}", "another hash")
        if component == "corruptions":  # edits follow imports, and the detector interface imports the batches
            expected = expected | EVALUATIONS
    after = compute_keys(tiny_dataset)
    assert {name for name in before if before[name] != after[name]} == expected


def test_a_borrowed_layer_counts_by_its_source_and_the_public_interface_does_not(monkeypatch):
    imports = ("trainables.detectors.attention", "trainables.detectors.block")
    before = fingerprint.fingerprint_imports(imports)
    monkeypatch.setattr(
        fingerprint, "source_digests", lambda *args, **kwargs: dict.fromkeys(source_digests(*args, **kwargs), "edited")
    )
    after = fingerprint.fingerprint_imports(imports)
    assert {name for name in before if before[name] != after[name]} == {"trainables.detectors.attention"}
