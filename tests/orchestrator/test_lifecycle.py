"""A study's life on a real private Ray cluster, through the real command."""

import json
import re
import shutil
import signal
import socket

import psutil
import pytest
import torch
from filelock import FileLock
from mlflow import MlflowClient

from benchmarks.local.processes import family, wait_until
from tests.support.commands import (
    TINY,
    Workspace,
    is_alive,
    listening_addresses,
    mlflow_runs,
    mlflow_ui,
    search_ui_runs,
)
from tests.support.datasets import make_llvip, voc_xml
from tests.support.in_process import without_ray_mlflow_or_figures
from tests.support.peer import write_checkpoint

pytestmark = pytest.mark.integration
STUDY = ["seed_stability", *TINY, "train.epochs=5", "seeds=2", "resources.concurrent=2"]
SIM_PCSR = "trainables/detectors/sim_pcsr.py"


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("calm"))
    finished = workspace.sweep(*STUDY)
    assert finished.status == 0, finished.err
    return workspace, finished


@pytest.fixture
def stored(calm, workspace):
    """A workspace whose store holds the calm study."""
    shutil.copytree(calm[0].store, workspace.store)
    return workspace


def start_until_midway(workspace):
    """One trial is finished, and another has stored some of its epochs."""
    driver = workspace.start(*STUDY)

    def midway():
        assert driver.poll() is None, driver.communicate()
        states = workspace.states()
        return any(s["outcome"] for s in states) and any(
            not s["outcome"] and 1 <= len(s["epochs"]) <= 3 for s in states
        )

    wait_until(midway)
    return driver, psutil.Process(driver.pid).children(recursive=True)


def test_a_first_run_trains_everything_and_says_where_it_is(calm):
    workspace, finished = calm
    assert finished.counts == {"trained": 4}
    assert finished.err == ""
    assert len(set(finished.by_trial("weights_digest").values())) == 4
    assert re.search(r"^full † +2 of 2 +[\d.]+ ± [\d.]+ .* 4\.77 +0\.149", finished.out, re.MULTILINE)
    assert re.search(r"\[\d/4 trials, about \d+ s left\] full seed 1: epoch 2/5", finished.out)
    assert "\x1b" not in finished.out
    assert finished.json["report"] in finished.out
    assert "synthetic" in finished.out
    assert "synthetic" in finished.report_file().read_text()
    assert {path.name for path in workspace.folder.iterdir()} == {"out.json", workspace.store.name}


def test_the_first_seed_starts_before_the_second(calm):
    starts = sorted((run.info.start_time, run.data.params["seed"]) for run in mlflow_runs(calm[1]))
    assert [seed for _, seed in starts] == ["0", "0", "1", "1"]


def test_mlflow_has_each_trials_settings_curves_and_scores(calm):
    _, finished = calm
    runs = {run.data.tags["trial_key"]: run for run in mlflow_runs(finished)}
    client = MlflowClient(finished.json["mlflow"]["uri"])
    for trial in finished.json["trials"]:
        run = runs[trial["key"]]
        assert (run.info.status, run.info.run_name) == ("FINISHED", f"{trial['arm']}-seed{trial['seed']}")
        assert run.data.params["train.epochs"] == "5"
        assert run.data.metrics["test/map"] == trial["metrics"]["map"]
        assert [point.step for point in client.get_metric_history(run.info.run_id, "val/map")] == [1, 2, 3, 4, 5]


def test_the_same_command_again_trains_nothing(calm, stored, command):
    states = stored.states()
    again = command("sweep", *STUDY)
    assert (again.status, again.counts) == (0, {"reused": 4})
    assert again.by_trial("metrics") == calm[1].by_trial("metrics")
    assert stored.states() == states
    assert len(mlflow_runs(again)) == 4
    assert command("sweep", "module_ablation", *STUDY[1:], "--plan").counts == {"reused": 4, "pending": 8}


def test_robustness_tests_and_timing_are_added_without_training(calm, stored, command):
    epochs = sorted(str(state["epochs"]) for state in stored.states())
    more = [*STUDY, "evaluate.robustness=[night,thermal_dropout]", "evaluate.latency=true"]
    tested = stored.sweep(*more)
    assert (tested.status, tested.counts, tested.err) == (0, {"reused": 4}, "")
    assert sorted(str(state["epochs"]) for state in stored.states()) == epochs
    assert all(
        list(own) == ["night_1", "night_2", "night_3", "thermal_dropout"]
        for own in tested.by_trial("robustness").values()
    )
    times = tested.json["timing"]["milliseconds"]
    assert re.search(rf"^full † .* {times['full']:.2f} +{1000 / times['full']:.1f}$", tested.out, re.MULTILINE)
    runs = mlflow_runs(tested)
    assert len(runs) == 4
    assert all("robustness/night_2_map50" in run.data.metrics for run in runs)
    assert {run.data.metrics.get("latency_ms") for run in runs} >= set(times.values())
    assert "night_3" in command("sweep", *STUDY).report_file().read_text()


def test_mlflow_is_rebuilt_from_the_store(stored, command):
    finished = command("sweep", *STUDY)
    client, runs = MlflowClient(finished.json["mlflow"]["uri"]), mlflow_runs(finished)
    client.delete_run(runs[0].info.run_id)
    assert len(mlflow_runs(command("sweep", *STUDY))) == 4
    client.delete_experiment(runs[0].info.experiment_id)
    assert [run.info.status for run in mlflow_runs(command("sweep", *STUDY))] == ["FINISHED"] * 4
    elsewhere = command("sweep", *STUDY, f"mlflow.uri=sqlite:///{stored.folder}/new.db")
    assert [run.data.metrics["epoch"] for run in mlflow_runs(elsewhere)] == [5] * 4


def test_a_dead_mlflow_server_costs_a_warning_and_shows_no_password(stored, command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        finished = command("sweep", *STUDY, f"mlflow.uri=http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}")
    assert finished.status == 0
    assert "MLflow is behind" in finished.err
    written = [path.read_text(errors="replace") for path in stored.store.glob("studies/**/*.*")]
    assert "hunter2" not in "".join([finished.out, finished.err, json.dumps(finished.json), *written])


def test_ui_serves_the_study_on_loopback_and_stops_cleanly(calm, stored):
    (stored.store / "mlflow.db").unlink()
    with mlflow_ui(stored, "seed_stability") as (link, ui):
        processes = family(ui.pid)
        assert listening_addresses(processes) == {"127.0.0.1"}
        assert len(search_ui_runs(link)) == 4 + 1
    assert ui.returncode == 0
    wait_until(lambda: not any(map(is_alive, processes)), 30)


def test_after_kill_9_the_same_command_ends_with_the_same_weights(calm, workspace):
    driver, cluster = start_until_midway(workspace)
    addresses = listening_addresses([psutil.Process(driver.pid), *cluster])
    driver.kill()
    driver.wait()
    stored_epochs = {epoch["ended"] for state in workspace.states() for epoch in state["epochs"]}
    assert len(stored_epochs) < 20

    resumed = workspace.sweep(*STUDY)  # at once, while the old workers may still be alive
    for process in filter(is_alive, cluster):
        assert "Agent" in process.name()  # Ray's two idle agents take a minute to notice
        process.kill()
    assert resumed.status == 0
    assert resumed.by_trial("weights_digest") == calm[1].by_trial("weights_digest")
    assert stored_epochs < {epoch["ended"] for state in workspace.states() for epoch in state["epochs"]}
    assert [run.info.status for run in mlflow_runs(resumed)] == ["FINISHED"] * 4
    assert addresses == {"127.0.0.1"}


def test_trials_show_in_mlflow_while_they_run_and_as_killed_after_ctrl_c(workspace, plan, command):
    study = [*STUDY, "train.epochs=5000", "train.patience=0"]
    planned, driver = plan(*study), workspace.start(*study)
    try:
        wait_until(lambda: sum(len(state["epochs"]) > 8 for state in workspace.states()) == 2)
        wait_until((workspace.store / "mlflow.db").exists)
        with FileLock(workspace.store / "mlflow.lock"):  # which is held while the database is made
            pass
        wait_until(lambda: sum("train/box_loss" in run.data.metrics for run in mlflow_runs(planned)) == 2)
        assert [run.info.status for run in mlflow_runs(planned)] == ["RUNNING"] * 2
        meanwhile = command("report")
        assert "running" in meanwhile.report_file("tables/seeds.md").read_text()
        assert meanwhile.report_file("figures/learning.pdf").exists()
        assert meanwhile.verdicts == {"full": None}
        cluster = psutil.Process(driver.pid).children(recursive=True)
    finally:
        driver.send_signal(signal.SIGINT)
    out, err = driver.communicate(timeout=60)
    assert (driver.returncode, err) == (1, "")
    assert "4 of 4 trials are unfinished" in out
    assert [run.info.status for run in mlflow_runs(planned)] == ["KILLED"] * 2
    wait_until(lambda: not any(map(is_alive, cluster)), 30)


def test_trials_that_raise_die_or_diverge_do_not_stop_the_others(workspace):
    workspace.copy_source()
    faults = "1 / 0 if settings.window == 3 else __import__('os')._exit(1) if settings.window == 5 else None"
    workspace.edit(SIM_PCSR, "sim = settings.ti", f"{faults}\n        sim = settings.ti")
    (workspace.folder / "faults.yaml").write_text(
        "seeds: 1\narms:\n"
        "  raises: {model: {name: sim_pcsr, window: 3}}\n"
        "  dies: {model: {name: sim_pcsr, window: 5}}\n"
        "  diverges: {model: rgb, train.lr: 1e30}\n"
        '  "<b>|=1+1": {model: rgb}\n'
        "  twin: {model: rgb}\n"
    )
    finished = workspace.sweep("faults.yaml", *TINY)
    assert (finished.status, finished.counts) == (1, {"trained": 1, "failed": 3})
    assert list(finished.by_trial("status").values()) == ["failed", "failed", "diverged", "finished", "finished"]
    assert "raises seed 0 failed: ZeroDivisionError" in finished.out
    assert "dies seed 0 failed: its worker died" in finished.out
    assert "Traceback" not in finished.out + finished.err
    assert any("1 / 0" in path.read_text() for path in workspace.store.glob("trials/*/traceback.txt"))
    assert sorted(run.info.status for run in mlflow_runs(finished)) == ["FAILED"] * 3 + ["FINISHED"]
    assert r"| \<b\>\|=1+1 | 1 of 1 |" in finished.report_file("tables/results.md").read_text()


@pytest.mark.full
def test_a_change_of_code_touches_its_own_arm_and_asks_before_it_costs_much(calm, stored):
    stored.copy_source()
    stored.edit(SIM_PCSR, "HEADS = 4", "# A comment.\nHEADS = 4")
    assert stored.sweep(*STUDY, "--plan").counts == {"reused": 4}
    stored.edit(SIM_PCSR, "INITIAL_GAIN = 0.1", "INITIAL_GAIN = 0.2")
    # As an upgrade would, this also adds a setting.
    stored.edit(SIM_PCSR, "    ti: bool = True", "    novel: int = 1\n    ti: bool = True")
    assert stored.sweep(*STUDY, "--plan").counts == {"reused": 2, "pending": 2}

    for path in stored.store.glob("trials/*/state.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"seconds": 7200}))
    stopped = stored.sweep(*STUDY)
    assert stopped.status == 2
    assert all(words in stopped.err for words in (SIM_PCSR, "4.0 h", "on_code_change"))

    reused = stored.sweep(*STUDY, "on_code_change=reuse")
    assert reused.by_trial("weights_digest") == calm[1].by_trial("weights_digest")
    assert f"trained before changes to {SIM_PCSR}" in reused.report_file().read_text()

    retrained = stored.sweep(*STUDY, "on_code_change=retrain", "seeds=1")
    assert retrained.counts == {"reused": 1, "trained": 1}
    assert "| full † | 1 of 1 |" in retrained.report_file("tables/results.md").read_text()  # not the old code's seed 1
    superseded = [run.info.run_name for run in mlflow_runs(retrained) if run.data.tags["superseded"] == "true"]
    assert sorted(superseded) == ["full-seed0", "full-seed1"]


def test_from_pretrained_weights_a_mended_test_label_retrains_nothing(workspace, command, monkeypatch):
    without_ray_mlflow_or_figures(monkeypatch)
    root, weights = make_llvip(workspace.folder / "llvip"), write_checkpoint(workspace.folder / "w.pt")
    study = ["modality", "arms=[baseline]", "seeds=1", "data=llvip", "data.root=llvip", "model.weights=w.pt"]
    study += ["model.scale=n", "train.imgsz=64", "train.epochs=1", "train.lr=1e-9", "resources.gpus=0"]
    first = command("sweep", *study)
    assert first.counts == {"trained": 1}
    stem = torch.load(weights, weights_only=False)["model"].model[0].conv.weight.float()
    trained = torch.load(first.json["trials"][0]["weights"], weights_only=True)
    for backbone in ("rgb", "ir"):
        torch.testing.assert_close(trained[f"{backbone}.0.conv.weight"], stem)

    (root / "Annotations/190000.xml").write_text(voc_xml((0, 0, 80, 64)))
    mended = command("sweep", *study)
    assert (mended.status, mended.counts) == (0, {"reused": 1})
    assert mended.by_trial("weights_digest") == first.by_trial("weights_digest")
    assert first.json["trials"][0]["metrics"]["map_medium"] is None
    assert mended.json["trials"][0]["metrics"]["map_medium"] is not None
