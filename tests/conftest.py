"""Imports nothing that the CUDA tests could lack on a bare GPU machine."""

import gc
import uuid

import pytest
import torch

# Importing the two packages switches off the libraries' outbound calls, before any test module imports those.
import orchestrator  # noqa: F401
from trainables.data.loading import load_dataset
from trainables.data.readers.demo import Demo
from trainables.storage.disk import DiskPlace
from trainables.storage.s3 import S3Place

pytest_plugins = ["tests.support.tiers"]


def pytest_runtest_setup():
    """Hide the libraries' objects from the `gc.collect()` after each trial, which would take half a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _scratch_machine(tmp_path_factory):
    """No test reads or writes the user's home, store, cache or cluster."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "ORCHESTRATOR_STORE", "ORCHESTRATOR_SITE"):
            patch.delenv(name, raising=False)
        patch.setenv("ORCHESTRATOR_CACHE", str(home / "cache"))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        torch.set_num_threads(1)
        yield


@pytest.fixture(scope="session")
def tiny_dataset():
    return load_dataset(Demo(train_pairs=24, test_pairs=6, val_fraction=0.17))


@pytest.fixture(scope="session")
def _s3_server():
    from benchmarks.local.s3 import LocalS3

    with LocalS3() as server:
        yield server


@pytest.fixture
def s3(_s3_server, monkeypatch):
    """A local S3 server, which boto3 is pointed at. Its faults are switched off afterwards."""
    for name, value in _s3_server.environment.items():
        monkeypatch.setenv(name, value)
    yield _s3_server
    _s3_server.recover()


@pytest.fixture
def s3_root(s3):
    s3.client.create_bucket(Bucket=(bucket := f"b{uuid.uuid4().hex}"))
    return S3Place(bucket, "my results/année 1")


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.integration)])
def root(request, tmp_path):
    """An empty store, of each kind."""
    return DiskPlace(tmp_path / "my store") if request.param == "disk" else request.getfixturevalue("s3_root")
