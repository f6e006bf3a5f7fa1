"""Several studies in one process, as in a notebook, and user code that ends its process or raises."""

import json
import os
import py_compile
import sys

import pytest
from safetensors.torch import load_file

from orchestrator import api
from orchestrator.cli import main
from tests.orchestrator.test_refusals import assert_refused
from tests.support.in_process import without_ray_mlflow_or_figures
from tests.support.user_models import FIRST_LINE, MODEL, write_user_study


@pytest.fixture(autouse=True)
def _notebook(workspace, monkeypatch):
    without_ray_mlflow_or_figures(monkeypatch)
    monkeypatch.setenv("ORCHESTRATOR_STORE", str(workspace.store))
    monkeypatch.chdir(workspace.folder)


def train_value(workspace, study):
    """The value that the model's constructor stored."""
    (trial,) = api.run(study).summary["trials"]
    return round(load_file(workspace.store / "trials" / trial["key"] / "weights.safetensors")["values"].item())


def test_studies_with_modules_of_the_same_names_each_run_their_own(workspace, monkeypatch):
    source = "import helper\ndef get_values(variant): return [helper.VALUE]"
    studies = [write_user_study(workspace.folder / str(n), source, {"helper.py": f"VALUE = {n}"}) for n in (1, 2)]
    monkeypatch.syspath_prepend(workspace.folder / "1")
    monkeypatch.delitem(sys.modules, "helper", raising=False)
    notebook_helper = __import__("helper")
    try:
        assert [train_value(workspace, study) for study in studies] == [1, 2]
        (workspace.folder / "2/helper.py").write_text("VALUE = 3")
        assert train_value(workspace, studies[1]) == 3
        assert "mine" not in sys.modules
    finally:
        assert sys.modules.pop("helper") is notebook_helper


def test_a_failed_import_leaves_no_module_for_the_next_call(workspace, monkeypatch):
    files = {"kit/__init__.py": "from kit.part import VALUE\nassert VALUE", "kit/part.py": "VALUE = 0"}
    study = write_user_study(workspace.folder, "import kit", files)
    monkeypatch.setattr("orchestrator.planning.forking._is_child", True)  # so that it fails in this process
    with pytest.raises(api.InputError, match="AssertionError"):
        api.plan(study)
    (workspace.folder / "kit/part.py").write_text("VALUE = 1")
    assert api.plan(study).summary["counts"]["pending"] == 1


def test_stale_bytecode_is_not_run(workspace):
    study, path = write_user_study(workspace.folder, modules=("cached",)), workspace.folder / "cached.py"
    path.write_text(f"{MODEL}def get_values(variant): return [1]")
    py_compile.compile(path, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    before = path.stat()
    path.write_text(path.read_text().replace("[1]", "[2]").replace('variant="a"', 'variant="b"'))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert train_value(workspace, study) == 2
    (spec,) = workspace.store.glob("trials/*/spec.json")
    assert json.loads(spec.read_text())["settings"]["model.variant"] == "b"


@pytest.mark.integration
def test_a_constructor_imports_a_package_beside_the_study(workspace):
    source = "def get_values(variant): return [__import__('layers' + '.gate', fromlist=['']).VALUE]"
    files = {"layers/__init__.py": "", "layers/gate.py": "VALUE = 4", "late.py": MODEL + source}
    assert train_value(workspace, write_user_study(workspace.folder / "idea", files=files, modules=("late",))) == 4


@pytest.mark.integration
def test_a_module_that_cannot_run_twice_serves_a_second_call(workspace, monkeypatch):
    monkeypatch.setattr(json, "registry", [], raising=False)
    source = "assert not json.registry\njson.registry.append(Model)"
    study = write_user_study(workspace.folder, files={"registers.py": MODEL + source}, modules=("registers",))
    assert api.plan(study).summary["trials"] == api.plan(study).summary["trials"]


@pytest.mark.integration
def test_what_a_fork_cannot_run_is_checked_in_the_planning_process(workspace):
    error = "Cannot re-initialize CUDA in forked subprocess"  # torch's message, once the parent has used a GPU
    source = f"""
        def get_values(variant):
            if os.getpid() != {os.getpid()}: raise RuntimeError({error!r})
            return [int((HERE / "value.txt").read_text())]
    """
    assert train_value(workspace, write_user_study(workspace.folder, source, {"value.txt": "5"})) == 5


@pytest.mark.parametrize(
    ("statement", "words"), [("1 / 0", "ZeroDivisionError: division by zero"), ("sys.exit(0)", "sys.exit(0)")]
)
def test_a_failure_in_training_names_its_line(workspace, capsys, statement, words):
    module = f"fails_{len(statement)}"
    files = {f"{module}.py": f"{MODEL}def on_step(is_training): is_training and {statement}"}
    assert main(["sweep", str(write_user_study(workspace.folder, files=files, modules=(module,)))]) == 1
    expected = f"{words} ({workspace.folder / module}.py, line {FIRST_LINE})"
    assert expected in capsys.readouterr().out
    main(["status", "study"])
    assert expected in capsys.readouterr().out
    assert expected in next(workspace.store.rglob("report.html")).read_text()
    (state,) = workspace.states()
    assert (state["error"].endswith(expected), state["traceback"]) == (True, None)
    (traceback,) = workspace.store.glob("trials/*/traceback.txt")
    assert f"\n    def on_step(is_training): is_training and {statement}\n" in traceback.read_text()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def on_step(is_training): sys.exit()", "sys.exit(None)"),
        ("def on_step(is_training): __import__('ctypes').string_at(0)", "Segmentation fault"),
        ("def get_values(variant): os._exit(0)", "os._exit(0)"),
        ("os.abort()", "Aborted"),
    ],
    ids=["exit", "segfault", "os_exit", "abort_at_import"],
)
def test_code_that_ends_its_process_is_refused_before_launch(command, workspace, source, words):
    study = write_user_study(workspace.folder / "idée", source)
    assert_refused(command("sweep", study), workspace, words, f"({study.parent / 'mine.py'}, line {FIRST_LINE})")
