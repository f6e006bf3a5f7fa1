"""The study in the real MLflow."""

import json
import secrets
import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from mlflow import MlflowClient

from benchmarks.local.mlflow_server import run_mlflow_server
from tests.orchestrator.report.conftest import STUDY
from tests.support.commands import TINY, Workspace, mlflow_runs, mlflow_ui, search_ui_runs

pytestmark = pytest.mark.integration


@pytest.fixture
def moved(reported, tmp_path):
    shutil.copytree(reported[0].folder, tmp_path / "moved")
    workspace = Workspace(tmp_path / "moved")
    workspace.environment["PYTHONPATH"] = str(workspace.folder)
    return workspace


def attached(finished):
    (summary,) = mlflow_runs(finished, "summary_of")
    client = MlflowClient(finished.json["mlflow"]["uri"])
    return Path(client.download_artifacts(summary.info.run_id, "", finished.report_file().parents[4]))


def test_the_summary_run_holds_the_answer_and_the_report(reported):
    (summary,) = mlflow_runs(reported[1], "summary_of")
    assert (summary.info.run_name, summary.info.status) == ("summary", "FINISHED")
    assert r"\<b\>=1+1\_\&% is better than baseline" in summary.data.tags["mlflow.note.content"]
    for name in ("report.html", "tables/results.tex", "figures/differences.pdf"):
        assert (attached(reported[1]) / name).read_bytes() == reported[1].report_file(name).read_bytes()


def test_a_moved_store_keeps_its_notes_and_writes_nothing_in_its_old_place(reported, moved):
    before = {path: path.stat().st_mtime_ns for path in reported[0].store.rglob("*")}
    finished = moved.sweep(*STUDY, "margin=1")
    assert "margin of ±1" in (attached(finished) / "report.html").read_text()
    assert before == {path: path.stat().st_mtime_ns for path in reported[0].store.rglob("*")}
    assert {run.info.run_id for run in mlflow_runs(finished)} == {run.info.run_id for run in mlflow_runs(reported[1])}


def test_mlflow_follows_a_retrained_trial_and_lost_artifacts(moved):
    path = next(moved.store.glob("trials/*/state.json"))
    state = json.loads(path.read_text())
    again = {"started": state["started"] + 60, "updated": state["updated"] + 60, "epochs": state["epochs"][:2]}
    path.write_text(json.dumps(state | again))
    finished = moved.sweep(*STUDY)
    assert sorted(run.data.metrics["epoch"] for run in mlflow_runs(finished)) == [2] + [4] * 8
    shutil.rmtree(moved.store / "artifacts")
    assert (attached(moved.sweep(*STUDY)) / "report.html").exists()


@pytest.mark.parametrize("fault", ["outdated", "damaged"])
def test_ui_sets_a_bad_database_aside_and_rebuilds_it(reported, moved, fault):
    database = moved.store / "mlflow.db"
    if fault == "outdated":
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.execute("UPDATE alembic_version SET version_num = '451aebb31d03'")
    else:
        database.write_bytes(b"not a database" * 100)
    bad = database.read_bytes()
    with mlflow_ui(moved) as (link, _):
        assert len(search_ui_runs(link)) == 9 + 1
    assert [path.read_bytes() for path in moved.store.glob("mlflow.db.*.old")] == [bad]


@pytest.mark.full
def test_a_server_that_was_down_for_a_whole_study_is_filled_in_once(workspace, command, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        study = ["modality", *TINY, "arms=[rgb]", "seeds=2", f"mlflow.uri=http://127.0.0.1:{port}"]
        down = workspace.sweep(*study)
    assert (down.status, down.counts, down.err.count("MLflow is behind")) == (0, {"trained": 2}, 1)
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", token := secrets.token_hex())
    with run_mlflow_server(workspace.folder / "server", port, token):
        for _ in range(2):
            finished = command("sweep", *study)
            runs, client = mlflow_runs(finished), MlflowClient(finished.json["mlflow"]["uri"])
            assert [run.info.status for run in runs] == ["FINISHED"] * 2
            assert [point.step for point in client.get_metric_history(runs[0].info.run_id, "val/map")] == [1, 2]
            assert (attached(finished) / "report.html").read_bytes() == finished.report_file().read_bytes()
