"""No command stores or shows the secret parts of a URL."""

import json
import shlex
import socket
import sqlite3
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch

from tests.support.blob_studies import write_blob_study
from tests.support.commands import mlflow_runs
from tests.support.mirrored_study import create_mirrored_study

SECRET = "hunter2"
PRETRAINED_DETECTOR = """
from blobs import Blobs
from trainables.detectors.detector import LoadCounts

class Pretrained(Blobs):
    def load_pretrained(self, tensors):
        return LoadCounts({}, 0, 0)
"""


@pytest.fixture
def sweep(workspace, command, monkeypatch):
    return create_mirrored_study(workspace, command, monkeypatch)


@pytest.fixture
def weights_server(tmp_path_factory):
    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            """The request line has the secret, and would end up in the command's captured output."""

    directory = tmp_path_factory.mktemp("served")
    torch.save({"weight": torch.zeros(1)}, directory / "w.pt")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def assert_secret_absent(finished, *directories):
    assert SECRET not in finished.out + finished.err + json.dumps(finished.json)
    paths = [path for directory in directories for path in directory.rglob("*") if path.is_file()]
    assert [path for path in paths if SECRET.encode() in bytes(path) + path.read_bytes()] == []


@pytest.mark.integration
def test_mlflow_credentials_reach_no_output_or_file(sweep, command, workspace):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        for uri, shown in (
            (f"http://{SECRET}@{host}", f"http://{host}"),
            (f"http://{host}/a?passwd={SECRET}", f"http://{host}/a"),
            (f"mssql+absent:///?odbc_connect=DRIVER={{A B}};UID%3Dme%3BPWD%3D{SECRET}", "mssql+absent:///"),
        ):
            finished = sweep(f"mlflow.uri={uri}")
            assert_secret_absent(finished, workspace.store)
            assert "MLflow is behind" in finished.err
            assert finished.json["mlflow"]["uri"] == shown
            printed_command = shlex.split(finished.out.partition("MLflow:  ")[2])
            assert printed_command[3:] == [f"store={workspace.store}"]  # a URI without its credentials cannot log in

            failed = command("ui", f"mlflow.uri={uri}", "--port=0", with_json=False)
            assert_secret_absent(failed)
            assert (failed.status, f"Cannot update MLflow at {shown}" in failed.err) == (2, True)


@pytest.mark.integration
def test_signed_weights_urls_reach_no_output_file_or_arm_name(sweep, workspace, weights_server, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_CACHE", str(cache := workspace.folder / "cache"))
    (workspace.folder / "pretrained.py").write_text(PRETRAINED_DETECTOR)
    urls = [f"http://{SECRET}@{weights_server}/w.pt?Policy={SECRET}&id={number}" for number in (1, 2)]
    workspace.edit("mirrored.yaml", 'arms: {"a": {}}', f"sweep: {json.dumps({'model.weights': urls})}")
    finished = sweep("model._target_=pretrained.Pretrained")
    assert_secret_absent(finished, workspace.store, cache)
    shown = f"http://{weights_server}/w.pt"
    assert [trial["arm"] for trial in finished.json["trials"]] == [f"weights={shown}~1", f"weights={shown}~2"]
    assert {run.data.params["model.weights"] for run in mlflow_runs(finished)} == {shown}

    downloads = {path: path.read_bytes() for path in cache.glob("downloads/*")}
    next(iter(downloads)).write_bytes(b"truncated")
    assert sweep("model._target_=pretrained.Pretrained", "--plan").counts == {"reused": 1}  # equal weights, one trial
    assert {path: path.read_bytes() for path in downloads} == downloads


@pytest.mark.parametrize(
    "setting",
    [
        f"model.weights=ftp://me:{SECRET}@host/w.pt",
        f"mlflow.uri={SECRET}@host:5000",
        f"mlflow.uri=host:5000/?passwd={SECRET}",
        f"mlflow.uri=http:/{SECRET}@host",
        f"store=s3://KEY:{SECRET}@bucket/results",
        f"http://{SECRET}@host",
    ],
)
def test_an_error_about_a_url_omits_its_secret(workspace, command, setting):
    finished = command("sweep", write_blob_study(workspace, "study", {"a": {}}), "--plan", setting)
    assert finished.status == 2
    assert_secret_absent(finished)


@pytest.mark.integration
def test_secrets_that_the_previous_release_stored_are_not_shown_again(sweep, command, workspace):
    sweep()
    url, description = f"https://host/w.pt?Policy={SECRET}", "See https://papers.example/view?id=1"
    for path in workspace.store.glob("studies/*/invocations/*.json"):
        invocation = json.loads(path.read_text())
        invocation["command"] += [f"mlflow.uri=http://{SECRET}@host"]
        invocation["study"]["arms"]["a"]["settings"]["model.weights"] = url
        invocation["study"]["description"] = description
        path.write_text(json.dumps(invocation).replace('"a"', json.dumps(f"weights={url}")))
    with closing(sqlite3.connect(workspace.store / "mlflow.db")) as database, database:
        database.execute("UPDATE params SET value = ? WHERE key = 'model.weights'", [url])

    reported = command("report")
    assert_secret_absent(reported, reported.report_file().parent)
    page = reported.report_file().read_text()
    assert all(text in page for text in ("mlflow.uri=http://host", "weights=https://host/w.pt", description))
    finished = sweep("margin=3")
    assert_secret_absent(finished, finished.report_file().parent)
    assert [run.data.params["model.weights"] for run in mlflow_runs(finished)] == ["https://host/w.pt"]
