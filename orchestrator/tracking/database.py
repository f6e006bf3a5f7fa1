"""The store's own MLflow database as a file, for what MLflow has no call for, or no quick one."""

import shutil
import sqlite3
import sys
import tempfile
from collections import defaultdict
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from orchestrator.passwords import without_password
from orchestrator.tracking.address import DATABASE, VIEW_TAG, own_database_uri
from orchestrator.tracking.annotations import AnnotationFiles, get_annotation_name, is_study_experiment
from trainables.storage.place import Place

# Any other error, such as a lock or a full disk, says nothing against the database itself.
UNUSABLE_CODES = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CONSTRAINT)


def prepare_database(directory: Path, store_root: Place, artifacts: str | None = None) -> None:
    """Make `directory`/mlflow.db usable by the installed MLflow, and point its experiments at the URI `artifacts`.

    An older schema is migrated in place. A database that is damaged or cannot be migrated is renamed, after its
    readable notes and tags have been copied to the store, from which the mirror restores them.
    """
    from mlflow.store.db.utils import _get_latest_schema_revision  # slow to import

    if not (path := directory / DATABASE).exists():
        return
    try:
        with closing(sqlite3.connect(path)) as database:
            revisions = database.execute("SELECT version_num FROM alembic_version").fetchall()
            if revisions != [(_get_latest_schema_revision(),)]:
                _migrate_database(database, path)
            _redact_weights_urls(database)
            if artifacts:
                _follow_store(database, artifacts)
    except Exception as error:  # Alembic and the migration scripts raise many types
        cause = getattr(error, "orig", error)  # SQLAlchemy wraps the driver's error
        code = getattr(cause, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if isinstance(cause, OSError) or code not in UNUSABLE_CODES:
            raise
        _salvage_annotations(path, store_root)
        renamed = path.rename(_make_backup_path(path, "old"))
        print(
            f"MLflow's database is damaged or cannot be migrated ({str(cause)[:100]}), so it is rebuilt from the "
            f"store, with your notes and tags. The old file is {renamed}",
            file=sys.stderr,
        )


def glance(database: Path, experiment: str) -> list[tuple[str, ...]]:
    """The experiment's live runs with their statuses, and the schema's version.

    Empty if they cannot be read, or if any study has a run that is running, since its command may have been killed.
    """
    query = """SELECT run_uuid, status, version_num FROM runs JOIN experiments USING (experiment_id), alembic_version
        WHERE experiments.name = ? AND runs.lifecycle_stage = 'active' AND experiments.lifecycle_stage = 'active'
        AND NOT EXISTS (SELECT 1 FROM runs WHERE status = 'RUNNING' AND lifecycle_stage = 'active')"""
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
            return sorted(connection.execute(query, [experiment]))
    except sqlite3.DatabaseError:
        return []


def _follow_store(database: sqlite3.Connection, artifacts: str) -> None:
    """MLflow keeps absolute paths, and has no call to change them. In a moved store they lead to the old place."""
    query = """SELECT experiment_id, artifact_location FROM experiments JOIN experiment_tags USING (experiment_id)
        WHERE key = ? AND artifact_location != ?"""
    with database:
        for experiment, old in database.execute(query, [VIEW_TAG, artifacts]).fetchall():
            database.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", [artifacts, experiment]
            )
            database.execute(
                "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) WHERE experiment_id = ?",
                [old, artifacts, experiment],
            )


def _migrate_database(database: sqlite3.Connection, path: Path) -> None:
    """MLflow's migrations are not transactional, so they run on a copy, which is written back in one transaction."""
    from mlflow.store.db.utils import _upgrade_db
    from sqlalchemy import NullPool, create_engine

    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        with closing(sqlite3.connect(Path(scratch, DATABASE))) as copy:
            database.backup(copy)
        _upgrade_db(create_engine(own_database_uri(Path(scratch)), poolclass=NullPool))
        backup = shutil.copy(path, _make_backup_path(path, "backup"))
        with closing(sqlite3.connect(Path(scratch, DATABASE))) as migrated:
            migrated.backup(database)
    print(f"Migrated MLflow's database to the installed version. The backup is {backup}", file=sys.stderr)


def _make_backup_path(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}.{datetime.now():%Y%m%dT%H%M%S.%f}.{suffix}")


def _redact_weights_urls(database: sqlite3.Connection) -> None:
    """Version 0.1.0 logged some credentials in this parameter, and MLflow has no call to change a parameter."""
    query = "SELECT DISTINCT value FROM params WHERE key = 'model.weights' AND value LIKE '%://%'"
    database.execute("PRAGMA secure_delete = ON")
    with database:
        for (url,) in database.execute(query).fetchall():
            if (redacted := without_password(url)) != url:
                database.execute(
                    "UPDATE params SET value = ? WHERE key = 'model.weights' AND value = ?", [redacted, url]
                )


def _salvage_annotations(path: Path, store_root: Place) -> None:
    run_query = """SELECT experiments.name, run_uuid, key, value FROM runs JOIN tags USING (run_uuid)
        JOIN experiments USING (experiment_id) ORDER BY runs.lifecycle_stage = 'active', start_time"""
    experiment_query = "SELECT name, NULL, key, value FROM experiment_tags JOIN experiments USING (experiment_id)"
    tags_by_owner: dict[tuple[str, str | None], dict[str, str]] = defaultdict(dict)
    with closing(sqlite3.connect(path)) as database:
        for query in (run_query, experiment_query):
            with suppress(sqlite3.DatabaseError):  # the tables may be damaged too
                for study_id, run_id, key, value in database.execute(query):
                    tags_by_owner[study_id, run_id][key] = value or ""
    files = {
        study_id: AnnotationFiles(store_root, study_id)
        for (study_id, _), tags in tags_by_owner.items()
        if is_study_experiment(study_id, tags)
    }
    latest = {(study_id, get_annotation_name(tags)): tags for (study_id, _), tags in tags_by_owner.items()}
    for (study_id, name), tags in latest.items():
        if name and study_id in files:
            files[study_id].merge(name, tags)
