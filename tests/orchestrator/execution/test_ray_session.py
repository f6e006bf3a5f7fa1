"""A process that uses Ray itself before, during or after a study."""

import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import ray

from benchmarks.local.processes import wait_until
from orchestrator import api
from orchestrator.execution.cluster import running_cluster
from orchestrator.execution.planned_feed import PlannedFeed
from orchestrator.execution.workforce import Workforce
from tests.support.blob_studies import write_blob_study
from tests.support.in_process import without_ray_mlflow_or_figures


def get_process_settings():
    variables = {name: value for name, value in os.environ.items() if name.startswith(("RAY_", "TUNE_", "PYTHON"))}
    levels = [logging.getLogger(name).level for name in ("ray", "ray.tune")]
    return variables, levels, signal.getsignal(signal.SIGTERM)


def test_import_changes_no_ray_variable():
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    script = "import os, orchestrator.api; print([name for name in os.environ if name.startswith('RAY_')])"
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "[]\n"


@pytest.fixture
def start_caller_session(monkeypatch):
    """Yield a function that starts one on loopback, with a simulated GPU that is named as Ray names a GTX 1660."""
    Path.home().joinpath("ray_bootstrap_config.yaml").write_text("{}")  # no call to the cloud metadata address
    monkeypatch.setattr("ray._private.utils.set_sigterm_handler", lambda _: None)
    monkeypatch.setenv("PYTHONBREAKPOINT", "0")

    def start():
        monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        resources = {"accelerator_type:GeForce-GTX-1660": 1}
        ray.init("local", num_cpus=1, num_gpus=1, resources=resources, include_dashboard=False)

    yield start
    ray.shutdown()


@pytest.mark.integration
def test_run_uses_the_callers_session_and_leaves_it_as_it_was(workspace, command, start_caller_session, monkeypatch):
    start_caller_session()
    run_jobs, moved = Workforce._run_jobs, PlannedFeed.moved
    without_ray_mlflow_or_figures(monkeypatch)
    monkeypatch.setattr(Workforce, "_run_jobs", run_jobs)

    def interrupt_after_an_epoch(feed, job, word):
        if word.state and word.state.epochs:
            signal.raise_signal(signal.SIGINT)
        return moved(feed, job, word)

    monkeypatch.setattr(PlannedFeed, "moved", interrupt_after_an_epoch)
    study, stored_object = write_blob_study(workspace, "study", {"only": {}}), ray.put("mine")
    settings = get_process_settings()
    with pytest.raises(KeyboardInterrupt) as raised:  # its traceback keeps Tune's actor handles alive
        api.run(study, "train.precision=auto")
    (trial,) = raised.value.outcome.summary["trials"]
    assert '"train.precision": "fp32"' in (workspace.store / "trials" / trial["key"] / "spec.json").read_text()
    assert ray.get(stored_object) == "mine"
    assert get_process_settings() == settings
    wait_until(lambda: ray.available_resources().get("GPU") == 1, 60)


@pytest.mark.integration
def test_private_cluster_with_a_long_tmpdir_is_on_loopback_and_leaves_no_setting_behind(
    workspace, command, start_caller_session, monkeypatch, request
):
    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", True)  # as after a plain `import ray`
    monkeypatch.setattr("ray._private.services.node_ip_address_from_perspective", lambda *_: "127.0.0.2")
    monkeypatch.delenv("RAY_USAGE_STATS_ENABLED", raising=False)
    received = []
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
    request.addfinalizer(lambda: signal.signal(signal.SIGTERM, previous_handler))
    settings = get_process_settings()
    long_directory = workspace.folder / ("scratch" * 12)
    with monkeypatch.context() as patch:
        patch.setenv("RAY_TMPDIR", str(long_directory))
        with running_cluster():
            assert list(long_directory.glob("ray/session_*/sockets/raylet"))
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
            signal.raise_signal(signal.SIGTERM)
            assert (received, signal.alarm(0)) == ([signal.SIGTERM], 0)  # Ray's C++ handler would set an alarm
    assert not ray.is_initialized()
    assert get_process_settings() == settings

    api.plan(write_blob_study(workspace, "study", {"only": {}}))  # the end of a call resets Ray's token
    start_caller_session()
    assert ray.get(ray.put("mine")) == "mine"
