"""`ray job submit` against a head started with `ray start --head`, which has two simulated GPUs."""

import json
import re
import shutil
from pathlib import Path

import psutil
import pytest
from filelock import FileLock
from mlflow import MlflowClient

from benchmarks.local.cluster import LocalCluster
from benchmarks.local.processes import family, wait_until
from tests.support.commands import SOURCE, Finished, is_alive, mlflow_runs

pytestmark = pytest.mark.full
SWEEP = ["python", "-m", "orchestrator.sweep", "position_ablation", "seeds=1"]
SWEEP += ["data.train_pairs=20", "data.test_pairs=6", "train.epochs=2"]


@pytest.fixture(scope="module")
def head():
    with LocalCluster("--num-cpus=2", "--num-gpus=2", jobs=True) as cluster:
        yield cluster


def test_a_job_uses_every_gpu_and_its_results_outlive_it(head, tmp_path):
    job = head.submit("--", *SWEEP, "--json", str(tmp_path / "plain.json"))
    assert job.returncode == 0, job.stdout + job.stderr
    assert re.search(r"2 at a time, each on 1 CPU and 1 GPU", job.stdout)
    plain = json.loads((tmp_path / "plain.json").read_text())
    assert plain["counts"]["trained"] == 4

    job = head.submit("--working-dir", ".", "--", *SWEEP, "seeds=2", "--json", str(tmp_path / "sent.json"), cwd=SOURCE)
    assert job.returncode == 0, job.stdout + job.stderr
    sent = json.loads((tmp_path / "sent.json").read_text())
    assert (sent["counts"]["reused"], sent["counts"]["trained"]) == (4, 4)
    for path in (sent["report"], *(trial["weights"] for trial in sent["trials"])):
        assert Path(path).is_file()
        assert Path(path).is_relative_to(head.home.resolve() / "orchestrator_results")


def test_the_users_block_reaches_the_workers_of_a_job(head, tmp_path):
    shutil.copytree(SOURCE / "examples", tmp_path / "mine/idea")
    (fork := tmp_path / "mine/ultralytics").mkdir()  # neither the driver nor a worker may import it
    (fork / "__init__.py").write_text("raise RuntimeError('the fork was imported')")
    study = [*SWEEP[:3], "idea/gated_fusion.yaml", *SWEEP[4:], "arms=[gated]", "evaluate.latency=true"]
    job = head.submit("--working-dir", ".", "--", *study, "--json", str(tmp_path / "out.json"), cwd=tmp_path / "mine")
    assert job.returncode == 0, job.stdout + job.stderr
    summary = json.loads((tmp_path / "out.json").read_text())
    assert summary["counts"]["trained"] == 1
    assert summary["timing"]["milliseconds"].keys() == {"gated"}


@pytest.mark.parametrize(
    ("override", "message"), [("resources.cpus=3", "No node can ever offer"), ("store=results", "which Ray deletes")]
)
def test_what_a_cluster_cannot_do_is_refused(head, override, message):
    job = head.submit("--working-dir", ".", "--", *SWEEP, override, cwd=SOURCE)
    assert job.returncode != 0
    assert message in job.stdout
    assert "exit code 2" in job.stdout + job.stderr


def test_a_stopped_job_leaves_no_process_and_any_next_study_corrects_mlflow(head, tmp_path):
    store = tmp_path / "store"
    endless = [*SWEEP, "train.epochs=5000", "train.patience=0", f"store={store}"]
    planned = head.submit("--", *endless, "--plan", "--json", str(tmp_path / "plan.json"))
    assert planned.returncode == 0, planned.stdout
    study = Finished(0, "", "", json.loads((tmp_path / "plan.json").read_text()))
    head.submit("--no-wait", "--submission-id=endless", "--", *endless)
    wait_until(lambda: len(list(store.glob("trials/*/checkpoint-0009-*"))) and (store / "mlflow.db").exists())
    with FileLock(store / "mlflow.lock"):  # which is held while the database is made
        pass
    wait_until(lambda: [run.info.status for run in mlflow_runs(study)] == ["RUNNING"] * 2, pause=0.5)
    workers = [psutil.Process(json.loads(path.read_text())["process"]) for path in store.glob("leases/*.json")]
    (driver,) = [own for own in family(head.nodes[0].pid) if "train.epochs=5000" in own.cmdline()]

    assert head.ray("job", "stop", f"--address={head.dashboard}", "endless").returncode == 0
    wait_until(lambda: not any(map(is_alive, [driver, *workers])), 30)
    # Whether the driver got to it in its three seconds is luck.
    for run in mlflow_runs(study):
        MlflowClient(study.json["mlflow"]["uri"]).update_run(run.info.run_id, "RUNNING")
    assert head.submit("--", *SWEEP, "arms=[baseline]", f"store={store}").returncode == 0
    assert [run.info.status for run in mlflow_runs(study)] == ["KILLED"] * 2
