"""The files, modules and packages that user code uses: in the key, on the worker and in the store."""

import json
import pickle
import re
import shutil
import tomllib
from importlib.metadata import packages_distributions, version

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from benchmarks.local.processes import wait_until
from orchestrator import api
from orchestrator.execution.workforce import Workforce
from tests.orchestrator.test_refusals import assert_refused
from tests.support.commands import SOURCE
from tests.support.in_process import run_here, without_ray_mlflow_or_figures
from tests.support.user_models import FIRST_LINE, MODEL, read_code_digests, write_user_study
from trainables.worker import Worker

READER = """\
import importlib, importlib.util, numpy as np, yaml
from safetensors import safe_open
from safetensors.torch import load_file
AT_IMPORT = json.loads((HERE / "mine.json").read_text())

def get_values(variant):
    spec = importlib.util.spec_from_file_location("by_path", HERE / "by_path.py")
    spec.loader.exec_module(by_path := importlib.util.module_from_spec(spec))
    with safe_open(HERE / "opened.safetensors", "pt") as file:
        opened = file.get_tensor("x").item()
    return [
        AT_IMPORT,
        yaml.safe_load(open("idea/configs/net.yaml"))["width"],
        importlib.import_module(f"variants.{variant}").VALUE,
        by_path.VALUE,
        np.loadtxt(ABSOLUTE).item(),
        np.load(HERE / "table.npy").item(),
        torch.load(HERE / "state.pt", mmap=True).item(),
        load_file(HERE / "loaded.safetensors")["x"].item(),
        opened,
        sum(int(path.read_text()) for path in HERE.glob("parts/*.txt")),
    ]

def get_score():
    return float((HERE / "score.txt").read_text()) if (HERE / "score.txt").exists() else 0.3
"""
TEXT_FILES = {
    "mine.json": "1",
    "configs/net.yaml": "width: 2",
    "variants/a.py": "VALUE = 3",
    "by_path.py": "VALUE = 4",
    "parts/first.txt": "3",
    "parts/second.txt": "7",
    "score.txt": "0.75",
}
EXPECTED_VALUES = list(range(1, 11))
IMAGES = np.zeros((64, 64, 3), np.uint8), np.zeros((64, 64), np.uint8)


@pytest.fixture(autouse=True)
def _in_process(monkeypatch):
    without_ray_mlflow_or_figures(monkeypatch)


def write_reader(workspace, **options):
    """A model that reads files in every usual way. The study is in idea/, and one file is in shared/."""
    directory, outside = workspace.folder / "idea", workspace.folder / "shared/anchors.txt"
    files = TEXT_FILES | {"variants/b.py": "VALUE = 30", "../shared/anchors.txt": "5"} | options.pop("files", {})
    write_user_study(directory, f"{READER}ABSOLUTE = {str(outside)!r}\n", files, **options)
    np.save(directory / "table.npy", np.array(6))
    torch.save(torch.tensor(7), directory / "state.pt")
    for name, value in (("loaded", 8), ("opened", 9)):
        save_file({"x": torch.tensor(value)}, directory / f"{name}.safetensors")
    return "idea/study.yaml"


def delete_reader(workspace):
    for name in ("idea", "shared"):
        shutil.rmtree(workspace.folder / name)


def get_key(finished):
    return finished.by_trial("key")["mine", 0]


def read_trained_values(workspace, key):
    return load_file(workspace.store / "trials" / key / "weights.safetensors")["values"].round().tolist()


def test_every_file_read_is_keyed_and_an_edit_retrains(command, workspace):
    study = write_reader(workspace)
    first = command("sweep", study)
    assert command("sweep", study, "--plan").counts == {"reused": 1}
    (workspace.folder / "idea/configs/net.yaml").write_text("width: 20")
    second = command("sweep", study)
    assert second.counts == {"trained": 1}
    assert "trained again: configs/net.yaml" in second.out
    assert [read_trained_values(workspace, get_key(run))[1] for run in (first, second)] == [2, 20]
    keyed = {name.removeprefix("user:") for name in read_code_digests(workspace, get_key(first)) if "user:" in name}
    binary = {"table.npy", "state.pt", "loaded.safetensors", "opened.safetensors"}
    others = {"mine.py", "variants/__init__.py", "_external/anchors.txt", "_manifest.json"}
    assert keyed == {*TEXT_FILES, *binary, *others}


def test_training_reads_the_keyed_bytes_and_predict_needs_only_the_store(command, workspace, monkeypatch):
    def edit_files_and_train(*arguments):
        for name in ("configs/net.yaml", "by_path.py", "../shared/anchors.txt", "state.pt", "parts/third.txt"):
            (workspace.folder / "idea" / name).write_text("half an edit")
        (workspace.folder / "idea/loaded.safetensors").unlink()
        run_here(*arguments)

    monkeypatch.setattr(Workforce, "_run_jobs", edit_files_and_train)
    finished = command("sweep", write_reader(workspace))
    assert finished.counts == {"trained": 1}, finished.out
    assert read_trained_values(workspace, get_key(finished)) == EXPECTED_VALUES

    delete_reader(workspace)
    monkeypatch.chdir(workspace.store)
    detector = api.load_detector(get_key(finished))
    assert [box.score for box in detector(*IMAGES)] == [0.75]
    assert detector.card.provenance.changed_code == ()


@pytest.mark.integration
def test_a_search_keys_each_points_files_and_jobs_omit_those_of_templates(command, workspace, monkeypatch):
    job_sizes, run_job = [], Worker.run

    def measure_job(worker, job):
        job_sizes.append(len(pickled := pickle.dumps(job)))
        return run_job(worker, pickle.loads(pickled))

    monkeypatch.setattr(Worker, "run", measure_job)
    source = "def get_values(variant): return [int((HERE / f'{variant}.txt').read_text())]"
    study = write_user_study(workspace.folder, source, {"a.txt": "1" + " " * 10**6, "b.txt": "2"})
    finished = command("sweep", study, "search.model.variant=[a,b]", "search.trials=2", "search.pruner=none")
    assert finished.status == 0, finished.out
    stored = {
        (path.name, *read_trained_values(workspace, path.parents[1].name))
        for path in workspace.store.glob("trials/*/code/*.txt")
    }
    assert stored == {("a.txt", 1), ("b.txt", 2)}
    assert max(job_sizes) < 10**5


@pytest.mark.integration
def test_a_key_has_only_the_files_of_its_own_settings_wherever_they_are(plan, workspace):
    source = "def get_values(variant): return [json.loads((HERE / f'{variant}.json').read_text())]"
    study = write_user_study(workspace.folder / "idea", source, {"a.json": "1", "b.json": "2"})
    study.write_text(study.read_text().replace("arms: {", "arms: {b: {model: {_target_: mine.Model, variant: b}}, "))
    before = plan(study).by_trial("key")
    moved = shutil.move(study.parent, workspace.folder / "moved")
    (moved / "b.json").write_text("3")
    after = plan(moved / study.name).by_trial("key")
    assert [before[arm, 0] == after[arm, 0] for arm in ("mine", "b")] == [True, False]


@pytest.mark.integration
def test_outputs_secrets_and_the_files_of_libraries_are_not_inputs(command, workspace):
    source = """
        import inspect, netrc, platform, tempfile, ultralytics
        def get_values(variant):
            print("built", file=open(HERE / "log.txt", "a"))
            with tempfile.NamedTemporaryFile() as scratch:
                Path(scratch.name).read_text()
            for path in ("/proc/self/status", ultralytics.__file__, HERE / ".env", HERE / "hf_token.txt"):
                Path(path).read_text()
            netrc.netrc(HERE / ".netrc"), platform.libc_ver(sys.executable), inspect.getsource(Model)
            return [0]
    """
    secrets = {".env": "KEY=hunter2", "hf_token.txt": "hunter2", ".netrc": "machine h login u password hunter2"}
    finished = command("sweep", write_user_study(workspace.folder, source, secrets))
    assert finished.counts == {"trained": 1}, finished.out
    assert [path.name for path in workspace.store.glob("trials/*/code/*")] == ["mine.py"]
    assert [name for name in read_code_digests(workspace, get_key(finished)) if "user:" in name] == ["user:mine.py"]


@pytest.mark.integration
def test_a_cache_that_the_model_writes_is_keyed_from_the_first_run(plan, workspace):
    source = """
        def get_values(variant):
            if (HERE / "cache.json").exists():
                return json.loads((HERE / "cache.json").read_text())
            (HERE / "cache.json").write_text("[1]")
            return [1]
    """
    study = write_user_study(workspace.folder, source)
    assert get_key(plan(study)) == get_key(plan(study))


@pytest.mark.integration
@pytest.mark.parametrize(
    ("statement", "words"), [("open(HERE / 'late.py')", "late.py, but"), ("__import__('la' + 'te')", "imports late")]
)
def test_an_untracked_read_fails_the_trial_even_if_it_is_caught(command, workspace, statement, words):
    source = f"""\
        def on_step(is_training):
            try: is_training and {statement}
            except Exception: pass
    """
    finished = command("sweep", write_user_study(workspace.folder, source, {"late.py": ""}))
    assert (finished.status, finished.counts) == (1, {"failed": 1})
    (state,) = workspace.states()
    assert words in state["error"]
    assert state["error"].endswith(f"mine.py, line {FIRST_LINE + 1})")
    assert state["outcome"] is None


@pytest.mark.integration
def test_the_version_of_an_imported_package_is_keyed(command, workspace):
    source = "import importlib, numpy, scipy, pluggy\nimportlib.import_module('ini' + 'config')"
    digests = read_code_digests(workspace, get_key(command("sweep", write_user_study(workspace.folder, source))))
    keyed = {name: digests.get(name) for name in ("pluggy", "iniconfig", "numpy", "scipy")}
    assert keyed == {"pluggy": version("pluggy"), "iniconfig": version("iniconfig"), "numpy": None, "scipy": None}


@pytest.mark.integration
def test_no_dependency_of_the_project_counts_as_another_package():
    from trainables.user_paths import DEPENDENCY_PACKAGES

    requirements = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]["dependencies"]
    installed = packages_distributions()
    known = {name.lower().replace("_", "-") for package in DEPENDENCY_PACKAGES for name in installed.get(package, ())}
    assert {re.match(r"[\w-]+", requirement)[0] for requirement in requirements} <= known


def test_files_over_the_limit_are_refused(command, workspace):
    study = write_user_study(workspace.folder, "def get_values(variant): return [len(open(HERE / 'big').read(1))]")
    with (workspace.folder / "big").open("wb") as file:
        file.truncate(2**32)
    assert_refused(command("sweep", study), workspace, "big", "4096 MiB", "64 MiB", f"line {FIRST_LINE}")


@pytest.mark.full
def test_ray_workers_and_an_export_need_no_user_file_and_a_crash_names_its_line(command, workspace):
    crash = "import ctypes\ndef on_step(is_training): is_training and ctypes.string_at(0)"
    study = write_reader(workspace, modules=("mine", "crashes"), files={"crashes.py": MODEL + crash})
    driver = workspace.start(study, "--json", "out.json")
    wait_until(lambda: list(workspace.store.glob("studies/*")) or driver.poll() is not None, 300)
    delete_reader(workspace)
    output, errors = driver.communicate(timeout=900)
    trials = {trial["arm"]: trial for trial in json.loads((workspace.folder / "out.json").read_text())["trials"]}
    assert [trial["status"] for trial in trials.values()] == ["finished", "failed"], output + errors
    assert read_trained_values(workspace, trials["mine"]["key"]) == EXPECTED_VALUES

    expected = f"Segmentation fault ({workspace.folder}/idea/crashes.py, line {FIRST_LINE + 1})"
    crashed = workspace.store / "trials" / trials["crashes"]["key"]
    assert expected in output
    assert expected in json.loads((crashed / "state.json").read_text())["error"]
    assert "in on_step" in (crashed / "traceback.txt").read_text()

    exported = command("export", trials["mine"]["key"], "--format", "mlflow", "--out", "exported")
    assert exported.status == 0, exported.err  # it has compared the boxes of a new process, in another directory
