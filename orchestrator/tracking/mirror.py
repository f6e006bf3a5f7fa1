"""Bringing a study's MLflow experiment in line with the store. Doing it twice, or after a crash, repeats nothing."""

import logging
import os
import time
from collections.abc import Iterable
from functools import partial

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Param, Run, RunTag, ViewType

from orchestrator.store.results import TrialResult, read_result, read_results
from orchestrator.store.store import Store
from orchestrator.store.study_record import StudyRecord
from orchestrator.store.study_results import StudyResults
from orchestrator.tracking.address import ARTIFACTS, is_server, own_database_uri
from orchestrator.tracking.annotations import (
    EXPERIMENT,
    KEY_TAG,
    NOTE_TAG,
    SUMMARY,
    SUMMARY_TAG,
    AnnotationFiles,
    get_tag_updates,
)
from orchestrator.tracking.database import prepare_database
from orchestrator.tracking.experiment_content import experiment_tags, summary_note
from orchestrator.tracking.run_content import (
    RUN_STATUS,
    epoch_metrics,
    final_metrics,
    milliseconds,
    point_metrics,
    run_name,
    run_params,
    run_tags,
    trial_status,
)
from orchestrator.tracking.subjects import Subject, subjects

MOST_RESULTS = 1000


class Mirror:
    def __init__(self, uri: str, store: Store, record: StudyRecord) -> None:
        # The next command fills in whatever is missing, so a dead server is not worth MLflow's minutes of retries.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        for name in ("mlflow", "urllib3.connectionpool"):  # they log errors that may quote the URI's secrets
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._uri, self._store, self._record = uri, store, record
        self._read_log()
        artifacts = (store.local / ARTIFACTS).as_uri()
        # Two commands must not create the database, an experiment or a run at the same time.
        self._lock = FileLock(store.local / "mlflow.lock")
        with self._lock:
            if uri == own_database_uri(store.local):
                prepare_database(store.local, store.root, artifacts)
            self._annotations = AnnotationFiles(store.root, record.id)
            self._client = MlflowClient(uri)
            self.experiment_id = self._open_experiment(None if is_server(uri) else artifacts)

    def sync_trials(self) -> None:
        self._read_log()
        self._annotations.reload()
        with self._lock:
            runs = self._find_runs(KEY_TAG, "%")
            results = read_results(self._store, (own.entry for own in self._subjects.values()), curves=True)
            latencies = self._record.read_latencies()
            for (key, subject), result in zip(self._subjects.items(), results, strict=True):
                self._sync(subject, result, runs.get(key), latencies.get(key))

    def sync(self, keys: Iterable[str]) -> None:
        self._annotations.reload()
        for key in keys:
            if key not in self._subjects:  # a later look has asked for it, or a search
                self._read_log()
            if key in self._subjects:
                subject = self._subjects[key].now()
                result = read_result(self._store, subject.entry)
                latency = self._record.read_latencies().get(key) if result.status == "finished" else None
                with self._lock:
                    self._sync(subject, result, self._find_runs(KEY_TAG, key).get(key), latency)

    def sync_abandoned(self) -> None:
        """The runs that other studies' commands left running, if they were killed."""
        studies = {own.experiment_id: own.name for own in self._client.search_experiments(max_results=MOST_RESULTS)}
        studies.pop(self.experiment_id, None)
        condition = f"attributes.status = 'RUNNING' and tags.{KEY_TAG} LIKE '%'"
        keys: dict[str, list[str]] = {}
        for run in self._client.search_runs(list(studies), condition) if studies else ():
            keys.setdefault(studies[run.info.experiment_id], []).append(run.data.tags[KEY_TAG])
        for study_id, own in keys.items():
            if (record := self._store.study(study_id)).read_log().invocations:  # a server may mirror other stores too
                Mirror(self._uri, self._store, record).sync(own)

    def sync_summary(self) -> None:
        """The run that holds the report. Its digest is set last, so that an upload that was cut short is repeated."""
        if (digest := self._record.reported()) is None:
            return
        with self._lock:
            run = self._find_runs(SUMMARY_TAG, "%").get(self._study.id)
            run = run or self._client.create_run(self.experiment_id, None, {SUMMARY_TAG: self._study.id}, SUMMARY)
            run_id, folder, tags = run.info.run_id, self._record.report_path.parent, run.data.tags
            if run.info.lifecycle_stage == "deleted":
                self._client.restore_run(run_id)
            if tags.get("report_digest") != digest or not self._client.list_artifacts(run_id):
                for path in self._record.report_files():
                    self._client.log_artifact(run_id, path, None if path.parent == folder else path.parent.name)
                self._client.set_terminated(run_id)
            self._update_summary_tags(run_id, digest)

    def _update_summary_tags(self, run_id: str, report_digest: str) -> None:
        summary = summary_note(StudyResults.read(self._store, self._log))
        self._annotations.reload()
        tags = self._client.get_run(run_id).data.tags  # a user may have edited them during the upload
        user_tags = self._annotations.merge(SUMMARY, tags, summary)
        if updates := get_tag_updates(tags, {NOTE_TAG: summary, "report_digest": report_digest}, user_tags):
            self._client.log_batch(run_id, tags=[RunTag(*item) for item in updates.items()])

    def _read_log(self) -> None:
        self._log = log = self._record.read_log()
        self._study = log.study
        self._subjects = subjects(self._store, log)

    def _open_experiment(self, artifact_location: str | None) -> str:
        experiment = self._client.get_experiment_by_name(self._study.id)
        current = experiment.tags if experiment else {}
        tags = get_tag_updates(current, experiment_tags(self._study), self._annotations.merge(EXPERIMENT, current))
        if experiment is None:
            return self._client.create_experiment(self._study.id, artifact_location, tags)
        if experiment.lifecycle_stage == "deleted":  # its name can never be used again
            self._client.restore_experiment(experiment.experiment_id)
        for name, value in tags.items():
            self._client.set_experiment_tag(experiment.experiment_id, name, value)
        return experiment.experiment_id

    def _find_runs(self, tag: str, pattern: str) -> dict[str, Run]:
        """By the tag's value, the latest active run, or else the latest deleted one, which may have a user's note.

        Restoring an experiment also restores deleted runs that were replaced: those go again.
        """
        search = partial(self._client.search_runs, [self.experiment_id], f"tags.{tag} LIKE '{pattern}'", ViewType.ALL)
        page = search()
        found = list(page)
        while page.token:
            page = search(page_token=page.token)
            found += page
        runs: dict[str, Run] = {}
        for run in sorted(found, key=lambda run: run.info.lifecycle_stage == "deleted"):
            if runs.setdefault(run.data.tags[tag], run) is not run:
                self._delete_run(run)
        return runs

    def _delete_run(self, run: Run) -> None:
        if run.info.lifecycle_stage != "deleted":
            self._client.delete_run(run.info.run_id)

    def _sync(self, subject: Subject, stored: TrialResult, run: Run | None, latency: float | None) -> None:
        result = subject.seen(stored)
        state = result.state
        if state.started is None:
            return
        user_tags = self._annotations.merge(result.entry.key, run.data.tags if run else {})
        if run is not None and run.info.start_time != milliseconds(state.started):  # deleted, and trained again
            self._delete_run(run)
            run = None
        if run is None:
            run = self._client.create_run(
                self.experiment_id, milliseconds(state.started), {KEY_TAG: result.entry.key}, run_name(subject)
            )
        elif run.info.lifecycle_stage == "deleted":
            self._client.restore_run(run.info.run_id)
        run_id, have = run.info.run_id, run.data
        updated = state.updated or state.started

        tags = get_tag_updates(have.tags, run_tags(self._study.name, subject, result), user_tags)
        params = {name: value for name, value in run_params(subject).items() if name not in have.params}
        metrics = epoch_metrics(result, after_epoch=int(have.metrics.get("epoch", 0)))
        # Of two values at one step, MLflow shows the later.
        finals = final_metrics(result, time.time(), latency)
        finals += point_metrics(subject, time.time())
        metrics += [metric for metric in finals if have.metrics.get(metric.key) != metric.value]
        if metrics or params or tags:
            self._client.log_batch(
                run_id, metrics, [Param(*item) for item in params.items()], [RunTag(*item) for item in tags.items()]
            )

        status = RUN_STATUS[trial_status(subject, result)]
        if status != run.info.status and status == "RUNNING":
            self._client.update_run(run_id, status)
        elif status != run.info.status:
            self._client.set_terminated(run_id, status, milliseconds(updated))
