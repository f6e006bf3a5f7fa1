"""Users' notes and tags in MLflow survive mirroring, an upgrade of MLflow and the loss of its database."""

import json
import sqlite3
from contextlib import closing

import alembic.command
import pytest
from mlflow import MlflowClient
from mlflow.store.db.utils import _get_alembic_config

from tests.support.commands import mlflow_runs
from tests.support.mirrored_study import copy_store, create_empty_database, create_mirrored_study

NOTE = "mlflow.note.content"
TRIAL_TAGS = {NOTE: "Looks *odd*.\n\nCheck the labels.", "error": "my remark", "stage": "final", "best": ""}
SUMMARY_NOTE = "For table 2."


@pytest.fixture
def sweep(workspace, command, monkeypatch):
    return create_mirrored_study(workspace, command, monkeypatch)


def get_client(finished):
    return MlflowClient(finished.json["mlflow"]["uri"])


def get_summary(finished):
    (summary,) = mlflow_runs(finished, "summary_of")
    return summary


def get_first_trial(finished):
    (run,) = (run for run in mlflow_runs(finished) if run.data.params["seed"] == "0")
    return run


def annotate(finished):
    client, summary, trial = get_client(finished), get_summary(finished), get_first_trial(finished)
    client.set_tag(summary.info.run_id, NOTE, f"{summary.data.tags[NOTE]}\n\n{SUMMARY_NOTE}")
    client.set_experiment_tag(summary.info.experiment_id, NOTE, "Night study")
    for name, value in TRIAL_TAGS.items():
        client.set_tag(trial.info.run_id, name, value)
    return summary, trial


def assert_annotated(finished):
    summary = get_summary(finished)
    assert summary.data.tags[NOTE].count(SUMMARY_NOTE) == 1
    assert get_first_trial(finished).data.tags.items() >= TRIAL_TAGS.items()
    assert get_client(finished).get_experiment(summary.info.experiment_id).tags[NOTE] == "Night study"


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def test_annotations_survive_a_new_seed_deleted_runs_retraining_and_a_new_database(sweep, workspace, monkeypatch):
    monkeypatch.setattr(
        "orchestrator.tracking.experiment_content.headline", lambda study: f"{len(study.trials)} trials"
    )
    first = sweep()
    summary, trial = annotate(first)
    for name in ("obsolete", "draft"):
        get_client(first).set_tag(trial.info.run_id, name, "1")
    assert_annotated(extended := sweep("seeds=2"))
    note = get_summary(extended).data.tags[NOTE]
    assert note.startswith(f"{SUMMARY_NOTE}\n\n2 trials\n")
    assert "1 trials" not in note

    get_client(first).delete_tag(trial.info.run_id, "obsolete")
    get_client(first).set_tag(trial.info.run_id, "draft", "2")
    for run in (summary, trial):
        get_client(first).delete_run(run.info.run_id)
    assert_annotated(restored := sweep("seeds=2"))
    assert get_first_trial(restored).info.run_id == trial.info.run_id

    state_file = workspace.store / "trials" / trial.data.tags["trial_key"] / "state.json"
    state = json.loads(state_file.read_text())
    state_file.write_text(json.dumps(state | {"started": state["started"] + 60, "updated": state["updated"] + 60}))
    assert_annotated(retrained := sweep("seeds=2"))
    assert get_first_trial(retrained).info.run_id != trial.info.run_id

    # A new database has no earlier generated text, so an equal note shows that none was left over.
    (workspace.folder / "new.db").write_bytes(create_empty_database())
    assert_annotated(rebuilt := sweep("seeds=2", f"mlflow.uri=sqlite:///{workspace.folder}/new.db"))
    assert [get_first_trial(rebuilt).data.tags.get(name) for name in ("obsolete", "draft")] == [None, "2"]
    assert get_summary(rebuilt).data.tags[NOTE] == note
    assert json.loads(next(workspace.store.glob("studies/*/annotations/summary.json")).read_text()) == {
        NOTE: SUMMARY_NOTE
    }


@pytest.mark.integration
def test_summary_notes_of_the_previous_release_and_replaced_notes_keep_the_typed_text(sweep, workspace):
    finished = sweep()
    client, summary = get_client(finished), get_summary(finished)
    generated = summary.data.tags[NOTE]
    client.set_tag(get_first_trial(finished).info.run_id, "error", "my remark")
    for note, expected in (
        (generated, generated),
        ("\nMine.\n", "\nMine.\n"),
        (f"Mine.\n\n{generated}", f"*Earlier text, possibly outdated:*\n\nMine.\n\n{generated}"),
    ):
        client.set_tag(summary.info.run_id, NOTE, note)
        execute_sql(workspace.store / "mlflow.db", "DELETE FROM tags WHERE key LIKE 'mlflow.orchestrator.%'")
        next(workspace.store.glob("studies/*/mirrored")).unlink()
        assert get_summary(sweep()).data.tags[NOTE] == expected
        assert get_first_trial(finished).data.tags["error"] == "my remark"


def test_an_older_schema_is_migrated_in_place_with_a_backup(sweep, workspace):
    summary, _ = annotate(sweep())
    database = copy_store(workspace) / "mlflow.db"
    database.chmod(0o600)
    latest_revision = execute_sql(database, "SELECT * FROM alembic_version")
    alembic.command.downgrade(_get_alembic_config(f"sqlite:///{database}"), "-1")
    assert execute_sql(database, "SELECT * FROM alembic_version") != latest_revision
    original = database.read_bytes()

    assert_annotated(migrated := sweep(f"store={database.parent}"))
    assert get_summary(migrated).info.run_id == summary.info.run_id
    assert execute_sql(database, "SELECT * FROM alembic_version") == latest_revision
    (backup,) = database.parent.glob("mlflow.db.*")
    assert (backup.read_bytes(), backup.stat().st_mode) == (original, database.stat().st_mode)
    assert str(backup) in migrated.err


@pytest.mark.integration
def test_annotations_are_copied_out_of_a_database_from_a_newer_mlflow(sweep, workspace):
    annotate(sweep())
    database = copy_store(workspace) / "mlflow.db"
    execute_sql(database, "UPDATE alembic_version SET version_num = 'future'")
    original = database.read_bytes()
    assert_annotated(sweep(f"store={database.parent}"))
    assert [path.read_bytes() for path in database.parent.glob("mlflow.db.*")] == [original]
