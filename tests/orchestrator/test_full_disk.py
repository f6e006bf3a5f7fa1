"""A disk that is full. The kernel's limit on file sizes makes writes fail as a quota does."""

import resource
from contextlib import contextmanager

import pytest

from orchestrator.commands.options import write_json
from orchestrator.execution.cluster import running_cluster
from orchestrator.report import page
from tests.support.blob_studies import write_blob_study
from tests.support.in_process import without_ray_mlflow_or_figures
from trainables.errors import InputError
from trainables.storage.patience import StoreError


@contextmanager
def limit_file_size(byte_count):
    previous = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_report_that_does_not_fit_gives_one_message_and_keeps_the_previous_one(workspace, command, monkeypatch):
    without_ray_mlflow_or_figures(monkeypatch)
    study = write_blob_study(workspace, "study", {"only": {}})
    directory = command("sweep", study, "resources.gpus=0", "train.epochs=1").report_file().parent
    previous_files = read_files(directory)
    monkeypatch.setattr(page, "render_report", lambda *_: ("x" * 2_000_000, {"tables/seeds.md": b"changed"}))
    with limit_file_size(1_000_000):
        finished = command("report")
    assert (finished.status, finished.err.count("\n")) == (1, 1)
    assert finished.err.startswith(f"error: Cannot write the report in {directory}: File too large.")
    assert read_files(directory) == previous_files


def test_json_on_a_full_disk_gives_one_message(workspace, command):
    study = write_blob_study(workspace, "study", {"only": {}})
    finished = command("sweep", study, "--plan", "--json", "/dev/full", with_json=False)
    assert (finished.status, finished.err.count("\n")) == (1, 1)
    assert finished.err.startswith("error: Cannot write --json /dev/full: No space left on device.")


@pytest.mark.parametrize("previous_content", [None, b"[]"])
def test_json_that_does_not_fit_leaves_no_truncated_file(tmp_path, previous_content):
    path = tmp_path / "out.json"
    if previous_content:
        path.write_bytes(previous_content)
    with pytest.raises(StoreError, match="--json"), limit_file_size(100):
        write_json(path, list(range(100)))
    assert read_files(tmp_path) == ({path: previous_content} if previous_content else {})


def test_ray_is_not_started_on_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    expected = f"Cannot start Ray in the temporary directory {tmp_path}/ray: File too large. Set RAY_TMPDIR"
    with pytest.raises(InputError, match=expected), limit_file_size(1), running_cluster():
        pass
