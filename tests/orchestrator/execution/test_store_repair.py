"""A store in which files were deleted or truncated."""

import io
import json
import shutil

import pytest
from PIL import Image

from orchestrator.report.figures.examples import example_plots
from orchestrator.report.figures.style import Plot
from orchestrator.store.store import Store

ARMS = {"near": {"aim": 0.8}, "far": {"aim": 0.2}}
ONE_EPOCH = "train.epochs=1"


@pytest.fixture
def always_use_index(monkeypatch):
    """Read two trials through the index, as if there were thousands."""
    for module in ("orchestrator.store.index", "orchestrator.store.glimpse"):
        monkeypatch.setattr(f"{module}.FEW", 0)


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def get_counts(status):
    return {study["name"]: {kind: n for kind, n in study["counts"].items() if n} for study in status.json["studies"]}


def test_missing_weights_are_reported_and_trained_again(root, sweep, command, always_use_index):
    settings = f"store={root}", ONE_EPOCH
    first = sweep(ARMS, *settings)
    weights_file = Store(root).trial(first.by_trial("key")["near", 0]).weights_file
    weights = weights_file.read()
    weights_file.delete()

    plan = sweep(ARMS, *settings, "--plan")
    assert plan.counts == {"reused": 1, "pending": 1}
    assert "train again: its weights are missing" in plan.out
    status = command("status", f"store={root}")
    assert get_counts(status) == {"study": {"done": 1, "pending": 1}}
    assert "weights are missing for near seed 0" in status.out
    report = command("report", f"store={root}")
    assert "weights are missing for near seed 0" in report.report_file().read_text()
    assert report.by_trial("weights")["near", 0] is None
    assert report.by_trial("metrics") == first.by_trial("metrics")

    second = sweep(ARMS, *settings)
    assert (second.status, second.counts) == (0, {"trained": 1, "reused": 1})
    assert weights_file.read() == weights
    assert "weights are missing" not in second.report_file().read_text()
    assert get_counts(command("status", f"store={root}")) == {"study": {"done": 2}}


@pytest.mark.integration
def test_an_older_trial_without_weights_is_not_reused(sweep, command, workspace):
    old_key = sweep({"one": {}}, ONE_EPOCH).by_trial("key")["one", 0]
    workspace.edit("blobs.py", "self.progress - 2", "self.progress - 3")
    arguments = "sweep", "study.yaml", "train.precision=fp32", ONE_EPOCH, "on_code_change=reuse"
    assert command(*arguments, "--plan").by_trial("key") == {("one", 0): old_key}
    (old_weights := workspace.store / "trials" / old_key / "weights.safetensors").unlink()
    second = command(*arguments)
    assert (second.status, second.counts) == (0, {"trained": 1})
    assert second.by_trial("key")["one", 0] != old_key
    assert not old_weights.exists()


@pytest.mark.integration
def test_a_warm_index_notices_each_deleted_or_edited_file(root, sweep, command, always_use_index, monkeypatch):
    settings = f"store={root}", ONE_EPOCH
    first = sweep(ARMS, *settings)
    directory = Store(root).trial(first.by_trial("key")["near", 0]).folder
    evaluation_names = [file.name for file in directory.files() if file.name.endswith("evaluation.json")]
    assert len(evaluation_names) == 2
    for number, name in enumerate(["state.json", "weights.safetensors", *evaluation_names]):
        content = (directory / name).read()
        (directory / name).delete()
        assert get_counts(command("status", f"store={root}")) == {"study": {"done": 1, "pending": 1}}, name
        (directory / name).write(content)
        assert get_counts(command("status", f"store={root}")) == {"study": {"done": 2}}, name
        if number == 0:  # from here on, S3 is listed as it is for a large study
            monkeypatch.setattr("orchestrator.store.file_versions.MAX_TRIAL_LISTINGS", 0)

    state_file = directory / "state.json"
    state_file.write(json.dumps(json.loads(state_file.read()) | {"outcome": "diverged", "error": "edited"}).encode())
    assert get_counts(command("status", f"store={root}")) == {"study": {"done": 1, "failed": 1}}


@pytest.mark.integration
def test_a_sweep_rebuilds_missing_and_truncated_truth(sweep, command, workspace):
    sweep({"one": {}}, ONE_EPOCH)
    directory = workspace.store / "truth"
    expected = {path.name: path.read_bytes() for path in directory.iterdir()}
    assert len(expected) == 3

    def truncate_all():
        for path in directory.iterdir():
            truncate_file(path)

    for damage in (lambda: shutil.rmtree(directory), truncate_all):
        damage()
        refused = command("predict", "study", "--test-split")
        repaired = sweep({"one": {}}, ONE_EPOCH)
        assert (repaired.status, repaired.counts) == (0, {"reused": 1})
        assert {path.name: path.read_bytes() for path in directory.iterdir()} == expected
        assert refused.status == 2
        assert "run the sweep of study again" in refused.err


@pytest.mark.integration
def test_a_report_omits_the_examples_until_truth_is_rebuilt(sweep, command, workspace, monkeypatch):
    sweep({"one": {}}, ONE_EPOCH)
    monkeypatch.setattr("orchestrator.report.page.example_plots", example_plots)
    Image.new("L", (1, 1)).save(png := io.BytesIO(), "PNG")
    monkeypatch.setattr(Plot, "render", lambda _, *kinds: dict.fromkeys(kinds, png.getvalue()))
    shutil.rmtree(workspace.store / "truth")
    report = command("report")
    assert report.status == 0
    assert "matched at IoU 0.5" not in report.report_file().read_text()
    assert "matched at IoU 0.5" in sweep({"one": {}}, ONE_EPOCH).report_file().read_text()


@pytest.mark.integration
def test_truncated_summaries_are_rebuilt(sweep, command, workspace, always_use_index):
    first = sweep({"one": {}}, ONE_EPOCH)
    (study_directory,) = (workspace.store / "studies").iterdir()
    (pace_file,) = (workspace.store / "paces").iterdir()
    for path in (workspace.store / "index.json.gz", study_directory / "report.json", pace_file):
        truncate_file(path)
    (study_directory / "timing.json").write_text('{"trials": {"one"')
    second = sweep({"one": {}}, ONE_EPOCH, seeds=2)
    assert (second.status, second.counts) == (0, {"reused": 1, "trained": 1})
    assert second.by_trial("metrics")["one", 0] == first.by_trial("metrics")["one", 0]
    assert json.loads((study_directory / "report.json").read_text())["files"]
    assert json.loads(pace_file.read_text())


def test_a_truncated_invocation_affects_no_other_study_and_loses_no_trial(sweep, command, workspace):
    first = sweep({"one": {}}, ONE_EPOCH, name="damaged", seeds=2)
    sweep({"one": {}}, ONE_EPOCH, name="healthy")
    (path,) = workspace.store.glob("studies/damaged-*/invocations/*.json")
    truncate_file(path)

    status = command("status")
    assert status.status == 0
    assert get_counts(status) == {"healthy": {"done": 1}}
    assert status.err.count(f"{path} is damaged") == 1
    assert command("report", "healthy").status == 0

    second = sweep({"one": {}}, ONE_EPOCH, name="damaged", seeds=2)
    assert (second.status, second.counts) == (0, {"reused": 2})
    assert command("report", "damaged").by_trial("metrics") == first.by_trial("metrics")


@pytest.mark.integration
def test_a_truncated_look_stops_only_the_study_whose_verdict_counts_it(sweep, command, workspace):
    for name in ("damaged", "healthy"):
        sweep({"one": {}}, ONE_EPOCH, name=name)
    (path,) = workspace.store.glob("studies/damaged-*/looks/*.json")
    truncate_file(path)
    assert command("report", "healthy").status == 0
    for refused in (command("report", "damaged"), sweep({"one": {}}, ONE_EPOCH, name="damaged")):
        assert refused.status == 2
        assert f"{path} is damaged" in refused.err


@pytest.mark.integration
def test_an_unusable_cache_is_refused_only_when_a_trial_needs_a_pack(sweep, workspace, monkeypatch):
    sweep({"one": {}}, ONE_EPOCH)
    (workspace.folder / "file").touch()
    monkeypatch.setenv("ORCHESTRATOR_CACHE", str(cache := workspace.folder / "file" / "cache"))
    assert sweep({"one": {}}, ONE_EPOCH).counts == {"reused": 1}
    assert sweep({"one": {}}, ONE_EPOCH, "--plan", seeds=2).counts == {"reused": 1, "pending": 1}
    refused = sweep({"one": {}}, ONE_EPOCH, seeds=2)
    assert refused.status == 2
    assert f"the cache {cache}: Not a directory. Set ORCHESTRATOR_CACHE" in refused.err
