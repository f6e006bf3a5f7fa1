"""The Python interface, and copying what is built in."""

import re

import pytest

from orchestrator import api
from tests.support.blob_studies import write_blob_study
from tests.support.commands import SOURCE, TINY
from tests.support.in_process import without_ray_mlflow_or_figures
from tests.support.manual import block_with


def test_a_plan_a_run_and_a_report_give_frames(workspace, command, monkeypatch):
    without_ray_mlflow_or_figures(monkeypatch)
    study = write_blob_study(workspace, "study", {"near": {"aim": 0.8}, "far": {}, "bug": {"fault": "crash"}}, seeds=2)
    planned = api.plan(study, "resources.gpus=0")
    assert (list(planned.trials["status"]), planned.report, len(planned.contrasts)) == (["pending"] * 6, None, 0)

    outcome = api.run(study, "resources.gpus=0")
    means = outcome.trials.groupby("arm")["metrics.map"].mean()
    far = outcome.contrasts.set_index("arm").loc["far"]
    assert not outcome.succeeded
    assert "metrics" not in outcome.trials
    assert far["ci_low"] < far["difference"] == pytest.approx(means["far"] - means["near"])
    assert far["synthetic"]
    assert api.report("study").trials.equals(outcome.trials)

    workspace.edit("blobs.py", "aim - 0.8", "aim - 0.7")
    assert set(api.plan(study, "resources.gpus=0").trials["key"]).isdisjoint(outcome.trials["key"])


@pytest.mark.full
def test_the_manuals_example_runs_twice_over_in_one_process(workspace):
    (workspace.folder / "site.yaml").write_text("\n".join(own.replace("=", ": ") for own in TINY))
    workspace.environment["ORCHESTRATOR_SITE"] = str(workspace.folder / "site.yaml")
    example = block_with("api.run", "docs/python.md", "python")
    again = "print(api.run('modality', 'seeds=[2]', 'arms=[rgb]').summary['counts'], detector.card.provenance.arm)"
    (workspace.folder / "notebook.py").write_text(example + again)
    out, err = workspace.start(module="notebook").communicate(timeout=600)
    assert re.search(r"'trained': 1, .*} baseline$", out), out + err


@pytest.mark.parametrize("name", ["position_ablation", "search_sim_pcsr"])
def test_a_copied_study_is_the_same_study_and_is_not_overwritten(command, plan, workspace, name):
    assert command("copy", name, with_json=False).status == 0
    assert plan(f"{name}.yaml").json["study"] == plan(name).json["study"]
    (workspace.folder / f"{name}.yaml").write_text("mine")
    assert "File exists" in command("copy", name, with_json=False).err
    assert (workspace.folder / f"{name}.yaml").read_text() == "mine"


def test_spaces_and_cluster_files_are_copied_too(command, workspace):
    for name, source in {"sim_pcsr": "search_spaces", "lab": "cluster", "box": "cluster"}.items():
        command("copy", name, "mine.yaml", with_json=False)
        assert (workspace.folder / "mine.yaml").read_text() == (SOURCE / source / f"{name}.yaml").read_text()
        (workspace.folder / "mine.yaml").unlink()
    assert "Did you mean modality?" in command("copy", "modalty", with_json=False).err


def test_the_example_block_is_copied_with_its_study_or_not_at_all(command, plan, workspace):
    assert command("copy", "gated_fusion", with_json=False).status == 0
    assert plan("gated_fusion.yaml").counts == {"pending": 9}
    (workspace.folder / "gated_fusion.py").write_text("mine")
    assert "gated_fusion.py: File exists" in command("copy", "gated_fusion", "other.yaml", with_json=False).err
    assert (workspace.folder / "gated_fusion.py").read_text() == "mine"
    assert not (workspace.folder / "other.yaml").exists()


def test_a_plan_shows_the_spaces_of_the_chosen_arms_alone(plan):
    shown = plan(SOURCE / "examples/gated_fusion.yaml", "arms=[gated]", "search.model.reduction=[2,4]").out
    assert re.findall(r"(\w+) +model.reduction", shown) == ["gated"]
