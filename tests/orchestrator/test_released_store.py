"""A store that release 0.1.0 wrote is used as it is, with no flag. tests/stores/write_release_store.py made it."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from orchestrator import __version__, api
from tests.support.in_process import without_ray_mlflow_or_figures
from trainables import spec
from trainables.files import cache_folder
from trainables.numerics.versions import NUMERICS_VERSIONS

STORES = Path(__file__).parents[1] / "stores"
RELEASE = json.loads((STORES / "release_0.1.0.json").read_text())
FINISHED = RELEASE["studies"]["finished"]["trials"]
VISIBLE, THERMAL = "data/images/test/test0.png", "data/imagesIR/test/test0.png"

pytestmark = pytest.mark.filterwarnings("error::orchestrator.deployment.loading.CodeChangedWarning")


@pytest.fixture(autouse=True)
def _released_library_versions(monkeypatch):
    """A library's minor version is in the keys, and a fresh installation may have a later one."""
    released = RELEASE["libraries"] | {"ultralytics": RELEASE["libraries"]["ultralytics-opencv-headless"]}
    get_installed = spec.library_versions
    monkeypatch.setattr(spec, "library_versions", lambda model: {name: released[name] for name in get_installed(model)})


@pytest.fixture(scope="module")
def extracted_release(tmp_path_factory):
    with tarfile.open(STORES / "release_0.1.0.tar.xz") as archive:
        archive.extractall(directory := tmp_path_factory.mktemp("release"), filter="data")
    yield directory
    shutil.rmtree(directory)


@pytest.fixture
def store(extracted_release, workspace, command, monkeypatch):
    without_ray_mlflow_or_figures(monkeypatch)
    shutil.copytree(extracted_release, workspace.folder, dirs_exist_ok=True)
    yield (workspace.folder / "store").rename(workspace.store)
    shutil.rmtree(workspace.store)  # 200 MB


def read_trial_files(store):
    return {path: path.stat().st_mtime_ns for path in store.glob("trials/**/*") if path.is_file()}


def read_state(store, key):
    return json.loads((store / "trials" / key / "state.json").read_text())


def test_finished_trials_and_their_evaluations_are_reused(store, command):
    files = read_trial_files(store)
    finished = command("sweep", "finished.yaml")
    assert (finished.status, finished.counts) == (0, {"reused": 4})
    assert finished.json["study"] == RELEASE["studies"]["finished"]["id"]
    assert [{name: trial[name] for name in FINISHED[0]} for trial in finished.json["trials"]] == FINISHED
    assert all(trial["robustness"].keys() == {"night_1"} for trial in finished.json["trials"])
    assert read_trial_files(store) == files


def test_the_unfinished_trial_resumes_with_the_same_image_cache(store, command):
    (trial,) = RELEASE["studies"]["unfinished"]["trials"]
    (first_epoch,) = read_state(store, trial["key"])["epochs"]
    finished = command("sweep", "unfinished.yaml")
    assert (finished.status, finished.counts) == (0, {"trained": 1})
    state = read_state(store, trial["key"])
    assert (state["outcome"], len(state["epochs"])) == ("trained", 3)
    assert state["epochs"][0].items() >= first_epoch.items()
    assert state["versions"]["orchestrator"] == __version__ != "0.1.0"
    assert set(RELEASE["packs"]) <= {path.name for path in (cache_folder() / "packs").iterdir()}


def test_the_search_extends(store, command):
    files, points = read_trial_files(store), RELEASE["studies"]["search"]["trials"]
    finished = command("sweep", "search.yaml", "search.trials=3")
    assert finished.status == 0
    assert finished.json["study"] == RELEASE["studies"]["search"]["id"]
    keys = [trial["key"] for trial in finished.json["trials"] if trial["point"] is not None]
    assert (keys[:2], len(keys)) == ([point["key"] for point in points], 3)
    assert len(list(store.glob("searches/*"))) == 1
    assert read_trial_files(store).items() > files.items()


def test_every_trial_predicts_as_it_did_without_the_users_files(store, command):
    Path("gate.py").unlink()
    for key, expected_scores in RELEASE["top_scores"].items():
        detector = api.load_detector(key, device="cpu")
        assert detector.card.preprocessing.thermal_range == (7000, 7915)
        scores = [box.score for box in detector(VISIBLE, THERMAL, confidence=0.001)[:3]]
        assert scores == pytest.approx(expected_scores, rel=1e-3, abs=2e-6)
    finished = command("predict", "finished", "--arm", "gated", "--rgb", VISIBLE, "--ir", THERMAL, "--out", "boxes")
    assert (finished.status, finished.err) == (0, "")


@pytest.mark.integration
def test_a_trial_exports(store, command):
    finished = command("export", "finished", "--arm", "gated", "--out", "exported")
    assert finished.status == 0, finished.err
    assert list(Path("exported").rglob("*.onnx"))
    assert list(Path("exported").rglob("MLmodel"))


def test_a_raised_numerics_version_makes_only_its_trials_stale(store, command, monkeypatch):
    monkeypatch.setitem(NUMERICS_VERSIONS, "sim_pcsr", NUMERICS_VERSIONS["sim_pcsr"] + 1)
    planned = command("sweep", "finished.yaml", "--plan")
    assert [arm for (arm, _), status in planned.by_trial("status").items() if status != "finished"] == ["sim_pcsr"]
    assert command("sweep", "finished.yaml", "--plan", "on_code_change=reuse").counts == {"reused": 4}
    monkeypatch.setattr("orchestrator.planning.code_change.CHEAP_SECONDS", 1)
    stopped = command("sweep", "finished.yaml")
    assert stopped.status == 2
    assert "1 stored trials differ from the planned ones by code alone: the numerics of sim_pcsr. " in stopped.err


def test_an_explicit_stop_holds_for_an_edit_of_the_users_block(store, command, workspace):
    workspace.edit("gate.py", "weight.mean()", "weight.square().mean()")
    assert command("sweep", "finished.yaml", "--plan").counts == {"reused": 3, "pending": 1}
    files = read_trial_files(store)
    stopped = command("sweep", "finished.yaml", "on_code_change=stop")
    assert stopped.status == 2
    assert "by code alone: gate.py" in stopped.err
    assert read_trial_files(store) == files


@pytest.mark.integration
def test_the_built_in_studies_keep_their_ids_and_keys(plan):
    assert len(RELEASE["built_in_studies"]) == 14
    for name, expected in RELEASE["built_in_studies"].items():
        summary = plan(name, "resources.gpus=0").json
        assert {"id": summary["study"], "keys": [trial["key"] for trial in summary["trials"]]} == expected
