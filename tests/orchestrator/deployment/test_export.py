"""`orchestrator export`."""

import base64
import io
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import psutil
import pytest
import requests
import yaml
from PIL import Image

from benchmarks.local.processes import wait_until
from orchestrator.deployment.loading import load_detector
from orchestrator.deployment.requirements import requirements_of
from tests.orchestrator.deployment.conftest import refused, write_cells
from tests.support.manual import block_with

STUDY = """
seeds: 1
data: {train_pairs: 10, test_pairs: 6}
train.epochs: 1
resources.gpus: 0
arms:
  steady: {model: {_target_: cells.Cells, kernel: [16, 8]}}
  noisy: {model: {_target_: cells.Cells, noise: 2.0}}
"""


@pytest.fixture
def cells(workspace, sweep):
    """Its source files are gone once it is trained."""
    (workspace.folder / "cells.yaml").write_text(STUDY)
    files = write_cells(workspace)
    sweep("cells.yaml")
    for path in files:
        path.unlink()


@pytest.mark.integration
def test_an_export_is_kept_only_if_it_passes_its_check(cells, command, workspace):
    failed = command("export", "cells", "--arm", "noisy")
    assert failed.status == 1
    assert "onnx export failed its check" in failed.err
    assert not (workspace.folder / "export").exists()

    finished = command("export", "cells", "--arm", "steady", "--format", "onnx", "--canvas", 64, 32)
    assert finished.status == 0, finished.err
    assert "synthetic" in finished.out
    assert finished.json["checks"]["onnx"]["confident_boxes"] > 20
    assert sorted(path.name for path in (workspace.folder / "export").glob("[!.]*")) == ["detector.onnx", "export.json"]
    refused(command("export", "cells", "--arm", "steady"), "--overwrite")


@pytest.mark.integration
def test_the_docs_code_gives_the_detectors_boxes_from_the_onnx_file_alone(cells, command, workspace):
    assert command("export", "cells", "--arm", "steady", "--format", "onnx").status == 0
    detector = load_detector("cells", "steady")
    for name, picture in (("visible.jpg", detector.examples[0].rgb), ("thermal.jpg", detector.examples[0].ir)):
        Image.open(io.BytesIO(picture.source)).resize((200, 120)).save(name)
    exec(block_with("onnxruntime", "docs/using-a-detector.md", "python"), names := {})
    expected = detector("visible.jpg", "thermal.jpg")
    assert len(expected) > 1
    assert np.array(names["found"]) == pytest.approx(np.array([box[:6] for box in expected]), abs=0.02)


def test_what_cannot_be_exported_is_refused(study, command, workspace):
    refused(command("export", "quick"), "Blobs cannot be exported to ONNX", "--format mlflow")
    refused(command("export", "quick", "--canvas", 640, 512), "640×512", "train.imgsz, 64")
    refused(command("export", "quick", "--canvas", 64, 64, "--format", "mlflow"), "no effect")
    assert not (workspace.folder / "export").exists()


def test_requirements_cover_the_users_imports_and_leave_out_the_clusters():
    def names(modules, files):
        return {
            line.partition("==")[0] for line in requirements_of(["orchestrator.deployment.served", *modules], files)
        }

    plain = names([], {})
    assert plain >= {"mlflow", "torch", "torchvision", "pillow", "safetensors"}
    assert plain.isdisjoint({"ray", "optuna", "boto3", "hydra-core", "onnxruntime", "rgbt-orchestrator"})
    assert names(["trainables.detectors.se"], {}) - plain == {"timm"}
    assert names([], {"own.py": b"import os, own\nfrom scipy import ndimage"}) - plain == {"scipy"}


@pytest.mark.integration
def test_the_mlflow_model_is_registered_and_served_without_the_store(cells, command, workspace):
    finished = command("export", "cells", "--arm", "steady", "--format", "mlflow", "--out", "my export")
    assert finished.status == 0, finished.err
    folder, detector = Path(finished.json["mlflow"]), load_detector("cells", "steady")
    metadata = yaml.safe_load((folder / "MLmodel").read_text())["metadata"]
    assert (metadata["classes"], metadata["synthetic"]) == (["car", "person"], True)
    assert metadata["provenance"]["key"] == detector.card.provenance.key
    workspace.store.rename(workspace.folder / "gone")

    pair = detector.examples[0]
    by_default = pd.DataFrame(detector(pair.rgb.source, pair.ir.source))
    confidence = by_default["score"].mean()

    registry = f"sqlite:///{workspace.folder}/registry.db"
    client = mlflow.MlflowClient(registry, registry)
    client.create_registered_model("night")
    client.create_model_version("night", folder.as_uri())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = f"-m mlflow models serve -m models:/night/1 --env-manager local --host 127.0.0.1 --port {port}"
    path = f"{Path(sys.executable).parent}:{workspace.environment['PATH']}"
    environment = workspace.environment | {"MLFLOW_TRACKING_URI": registry, "PATH": path}
    server = psutil.Popen([sys.executable, *arguments.split()], env=environment, stdout=subprocess.DEVNULL)

    def ask(rgb, ir):
        row = {"rgb": base64.b64encode(rgb).decode(), "ir": base64.b64encode(ir).decode()}
        assert server.poll() is None
        with suppress(requests.ConnectionError):
            body = {"dataframe_records": [row], "params": {"confidence": confidence}}
            return [requests.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=60)]

    try:
        (answer,) = wait_until(lambda: ask(pair.rgb.source, pair.ir.source))
        (broken,) = ask(pair.rgb.source, b"not an image")
    finally:
        for process in (*server.children(recursive=True), server):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()
    (prediction,) = answer.json()["predictions"]
    expected = pd.DataFrame(detector(pair.rgb.source, pair.ir.source, confidence=confidence))
    assert 0 < len(expected) < len(by_default)
    assert prediction["synthetic"]
    pd.testing.assert_frame_equal(pd.DataFrame(prediction["boxes"]), expected, atol=0.011)
    assert broken.status_code == 400
    assert "thermal image of row 0 is unreadable" in broken.text
