"""A search's life on a real private Ray cluster, through the real command."""

import json
import shutil
import signal
from functools import partial

import optuna
import psutil
import pytest
import yaml
from mlflow import MlflowClient
from optuna.storages.journal import JournalFileBackend, JournalStorage

from benchmarks.local.processes import wait_until
from tests.orchestrator.search.conftest import points, write_study
from tests.support.commands import TINY, Workspace, is_alive, mlflow_runs
from tests.support.in_process import disable_figures, disable_mlflow, disable_ray

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("calm"))
    write_study(workspace)
    finished = workspace.sweep("blobs.yaml")
    assert (finished.status, finished.err) == (0, "")
    return workspace, finished


def stored_points(workspace):
    return [json.loads(path.read_text()) for path in sorted(workspace.store.glob("searches/*/points/*.json"))]


def test_a_search_prunes_finds_a_gain_and_confirms_it_on_fresh_seeds(calm):
    finished = calm[1]
    searched, (summary,) = points(finished), finished.json["searches"]
    assert searched[0]["values"] == {"model.aim": 0.3}
    assert finished.counts["pruned"] + finished.counts["trained"] == 10 + 6
    assert all(own["epochs"] < 8 for own in searched if own["status"] == "pruned")
    assert all(own["metrics"] is None for own in searched)
    assert abs(summary["best"]["values"]["model.aim"] - 0.8) < 0.2
    assert yaml.safe_load(finished.report_file("best.yaml").read_text()) == summary["best"]["values"]
    confirming = {(own["arm"], own["seed"]) for own in finished.json["trials"][10:]}
    assert confirming == {(arm, seed) for arm in ("default", "tuned") for seed in range(3)}
    assert {own["seed"] for own in searched} == {1000}
    assert finished.verdicts == {"tuned": "better"}


def test_mlflow_has_numeric_columns_and_can_leave_out_pruned_runs(calm):
    finished = calm[1]
    runs = {run.data.tags["trial_key"]: run for run in mlflow_runs(finished)}
    assert len(runs) == 16
    for point in points(finished):
        run = runs[point["key"]]
        assert run.data.metrics["search/model_aim"] == point["values"]["model.aim"]
        assert run.data.params["model.aim"] == str(point["values"]["model.aim"])
        assert run.data.metrics["epoch"] == point["epochs"]
        assert run.info.status == {"pruned": "KILLED", "finished": "FINISHED"}[point["status"]]
    wanted = "tags.stage = 'search' and tags.trial_status != 'pruned' and metrics.`search/model_aim` > 0.5"
    found = MlflowClient(finished.json["mlflow"]["uri"]).search_runs([run.info.experiment_id], wanted)
    expected = [own for own in points(finished) if own["status"] == "finished" and own["values"]["model.aim"] > 0.5]
    assert {run.data.tags["trial_key"] for run in found} == {own["key"] for own in expected} != set()


def test_optuna_opens_the_study_with_true_states(calm):
    finished = calm[1]
    storage = JournalStorage(JournalFileBackend(finished.json["searches"][0]["optuna"]))
    study = optuna.load_study(study_name="Blobs", storage=storage)
    states = {"finished": "COMPLETE", "pruned": "PRUNED"}
    assert [(own.state.name, own.params, len(own.intermediate_values)) for own in study.trials] == [
        (states[own["status"]], own["values"], own["epochs"]) for own in points(finished)
    ]
    assert study.best_params == finished.json["searches"][0]["best"]["values"]


def test_the_report_shows_the_search_and_keeps_a_reason_as_text(calm, page):
    page.goto(calm[1].report_file().as_uri())
    assert "tuned is better than default" in page.inner_text("#answer")
    assert "It is best at <b>0.8</b>." in page.inner_text("#table-space")
    assert page.locator("#table-points tbody tr").count() == 10
    for name in ("progress", "slices"):
        assert page.locator(f"#figure-{name} img").evaluate("image => image.naturalWidth") > 500
    assert page.errors == []


@pytest.mark.full
def test_after_kill_9_the_search_equals_an_uninterrupted_one(calm, workspace):
    write_study(workspace)
    driver = workspace.start("blobs.yaml", "seeds=1")

    def midway():
        assert driver.poll() is None, driver.communicate()
        stored = stored_points(workspace)
        return len(stored) >= 4 and stored[-1]["fate"] == "open" and stored[-1]["curve"]

    wait_until(midway)
    children = psutil.Process(driver.pid).children(recursive=True)
    driver.send_signal(signal.SIGKILL)
    driver.wait()
    ended = [own for own in stored_points(workspace) if own["fate"] != "open"]
    epochs = [epoch for state in workspace.states() for epoch in state["epochs"]]
    assert 3 <= len(ended) < 8

    resumed = workspace.sweep("blobs.yaml", "seeds=1")
    for process in filter(is_alive, children):  # Ray's idle agents take a minute to notice
        process.kill()
    assert resumed.status == 0, resumed.err
    assert stored_points(workspace)[: len(ended)] == ended
    kept = [epoch for state in workspace.states() for epoch in state["epochs"]]
    assert all(epoch in kept for epoch in epochs)  # each has its time, so none was trained again
    facts = ("values", "key", "fate", "curve", "weights_digest")
    after, undisturbed = ([[own[name] for name in facts] for own in stored_points(w)] for w in (workspace, calm[0]))
    assert after == undisturbed
    assert "pruned" in [fate for _, _, fate, _, _ in after[len(ended) :]]


def test_a_study_that_needs_a_pruned_trial_whole_goes_on_from_its_checkpoint(calm, workspace, search):
    shutil.copytree(calm[0].store, workspace.store)
    pruned = next(own for own in points(calm[1]) if own["status"] == "pruned")
    state = workspace.store / "trials" / pruned["key"] / "state.json"
    before = json.loads(state.read_text())["epochs"]
    whole = (workspace.folder / "blobs.yaml").read_text().partition("search:")[0]
    (workspace.folder / "whole.yaml").write_text(f"{whole}arms: {{one: {json.dumps(pruned['values'])}}}")

    assert f"resume after epoch {len(before)}" in search("seeds=[1000]", "--plan", study="whole.yaml").out
    resumed = search("seeds=[1000]", study="whole.yaml")
    assert json.loads(state.read_text())["epochs"][: len(before)] == before
    assert resumed.by_trial("epochs") == {("one", 1000): 8}
    assert points(search())[pruned["point"]] == pruned


@pytest.mark.full
def test_a_larger_budget_keeps_the_first_points_and_adds_the_rest(command, monkeypatch):
    disable_ray(monkeypatch)
    disable_figures(monkeypatch)
    first = command("sweep", "search_cefd_daf", *TINY, "search.trials=4")
    assert (first.status, first.counts) == (0, {"trained": 4})
    assert len({own["key"] for own in points(first)}) == 4
    assert first.json["searches"][0]["best"] is None
    assert "No best point is named: nothing learned" in first.out
    assert not first.report_file("best.yaml").exists()

    second = command("sweep", "search_cefd_daf", *TINY, "search.trials=6")
    assert (second.status, second.counts) == (0, {"reused": 4, "trained": 2})
    assert points(second)[:4] == points(first)
    assert (second.json["report"], len(mlflow_runs(second))) == (first.json["report"], 6)


@pytest.mark.parametrize("on_ray", [False, pytest.param(True, marks=pytest.mark.full)], ids=["in_process", "on_ray"])
def test_workers_measure_costs_and_report_faults(workspace, command, monkeypatch, on_ray):
    disable_ray(monkeypatch)
    disable_mlflow(monkeypatch)
    sweep = workspace.sweep if on_ray else partial(command, "sweep")
    write_study(workspace)
    (workspace.folder / "aim.yaml").write_text("model.width: [2, 8, 64]\nmodel.fault: [none, crash, nan]")
    settings = "search.objectives=[map,latency]", "search.max_gflops=0.001", "search.sampler=grid", "train.epochs=4"
    finished = sweep("blobs.yaml", *settings, "resources.concurrent=2")
    fates = {tuple(own["values"].values()): own["fate"] for own in stored_points(workspace)}
    outcomes = {"none": "finished", "crash": "failed", "nan": "diverged"}
    assert fates == {
        (fault, width): "over_limit" if width == 64 else fate
        for fault, fate in outcomes.items()
        for width in (2, 8, 64)
    }
    assert (finished.status, finished.counts["failed"], finished.counts["pruned"]) == (1, 2, 5)
    assert all(own["costs"]["latency"] > 0 for own in points(finished))
    assert "and 1 more failed: RuntimeError: a bug of the user's" in finished.out
    assert 0 in finished.json["searches"][0]["front"]
    assert finished.report_file("figures/front.pdf").exists()
