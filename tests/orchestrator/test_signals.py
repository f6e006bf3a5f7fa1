"""SIGINT, SIGTERM and SIGHUP in each phase of a run."""

import importlib
import io
import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path

import psutil
import pytest

from benchmarks.local.processes import kill_family, wait_until
from orchestrator import api
from orchestrator.execution import sweep
from orchestrator.execution.planned_feed import PlannedFeed
from orchestrator.report import page
from tests.support.blob_studies import write_blob_study
from tests.support.commands import is_alive
from tests.support.in_process import without_ray_mlflow_or_figures

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SETTINGS = ("resources.gpus=0", "train.epochs=1")


def ignore_signal(*_):
    """The caller's own handler, so that a signal that the run misses does not end pytest."""


@pytest.fixture
def study(workspace, command, monkeypatch):
    without_ray_mlflow_or_figures(monkeypatch)
    previous_handlers = {number: signal.signal(number, ignore_signal) for number in SIGNALS}
    yield write_blob_study(workspace, "study", {"only": {}})
    for number, handler in previous_handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def call_before(monkeypatch):
    def patch_function(owner, name, action):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **kwargs: (action(), function(*args, **kwargs))[1])

    return patch_function


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_signal_during_planning_exits_1_with_a_message(study, command, call_before, number):
    call_before(sweep, "make_plan", lambda: signal.raise_signal(number))
    finished = command("sweep", study, *SETTINGS)
    assert (finished.status, finished.err) == (1, "Interrupted.\n")
    assert [signal.getsignal(number) for number in SIGNALS] == [ignore_signal] * 3


def test_signal_during_an_import_is_raised_after_it(study, command, call_before, monkeypatch, tmp_path_factory):
    directory = tmp_path_factory.mktemp("library")
    (directory / "slow_library.py").write_text("import signal\nsignal.raise_signal(signal.SIGTERM)\n")
    monkeypatch.syspath_prepend(directory)
    call_before(sweep, "make_plan", lambda: (importlib.import_module("slow_library"), time.sleep(5)))
    finished = command("sweep", study, *SETTINGS)
    assert (finished.status, finished.err) == (1, "Interrupted.\n")
    assert sys.modules.pop("slow_library", None)  # Python removes a module whose import raised


def test_signal_during_a_finalizer_is_not_lost(study, command, call_before):
    class Finalized:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    call_before(sweep, "make_plan", lambda: (bool(Finalized()), time.sleep(5)))
    finished = command("sweep", study, "--plan", *SETTINGS)
    assert (finished.status, finished.err) == (1, "Interrupted.\n")


def test_repeated_signal_during_training_still_gives_the_report(study, command, call_before):
    call_before(PlannedFeed, "moved", lambda: signal.raise_signal(signal.SIGHUP))
    call_before(page, "render_report", lambda: signal.raise_signal(signal.SIGHUP))
    finished = command("sweep", study, *SETTINGS)
    assert (finished.status, finished.counts) == (1, {"pending": 1})
    assert "Interrupted" in finished.out
    assert finished.report_file().exists()


def test_signal_during_the_report_lets_it_finish(study, command, call_before):
    call_before(page, "render_report", lambda: signal.raise_signal(signal.SIGTERM))
    finished = command("sweep", study, *SETTINGS)
    assert (finished.status, finished.counts) == (1, {"trained": 1})
    assert "Interrupted" in finished.out
    assert finished.report_file().exists()


def test_second_ctrl_c_aborts_the_report(study, command, call_before, workspace):
    call_before(PlannedFeed, "moved", lambda: signal.raise_signal(signal.SIGINT))
    call_before(page, "render_report", lambda: signal.raise_signal(signal.SIGINT))
    finished = command("sweep", study, *SETTINGS)
    assert (finished.status, finished.err) == (1, "Interrupted.\n")
    assert not list(workspace.store.rglob("report.html"))


def test_sighup_stays_ignored_under_nohup(study, command, call_before):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    call_before(PlannedFeed, "moved", lambda: signal.raise_signal(signal.SIGHUP))
    finished = command("sweep", study, *SETTINGS)
    assert (finished.status, finished.counts) == (0, {"trained": 1})


def test_ctrl_c_that_also_ends_the_pipes_reader_still_gives_the_report(study, command, call_before):
    reader, writer = os.pipe()
    call_before(PlannedFeed, "moved", lambda: (os.close(reader), signal.raise_signal(signal.SIGINT)))
    with io.TextIOWrapper(io.FileIO(writer, "w"), write_through=True) as pipe, redirect_stdout(pipe):
        finished = command("sweep", study, *SETTINGS)
    assert finished.status == 1
    assert finished.json
    assert finished.report_file().exists()


def test_api_raises_the_interrupt_after_writing_the_report(study, call_before, workspace):
    call_before(PlannedFeed, "moved", lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt) as raised:
        api.run(study, *SETTINGS)
    assert [raised.value.outcome.report] == list(workspace.store.rglob("report.html"))
    assert not raised.value.outcome.succeeded


@pytest.mark.integration
def test_sweep_in_a_fork_with_a_long_tmpdir_trains_until_its_terminal_is_closed(workspace):
    study = write_blob_study(workspace, "study", {"only": {}})
    (fork := workspace.folder / "ultralytics").mkdir()
    (fork / "__init__.py").write_text("raise RuntimeError('the fork was imported')")
    (temp_directory := workspace.folder / ("scratch" * 12)).mkdir()
    environment = workspace.environment | {"TMPDIR": str(temp_directory)}
    environment.pop("RAY_TMPDIR", None)
    terminal, device = pty.openpty()
    os.set_blocking(terminal, False)
    arguments = [study, "resources.gpus=0", "resources.concurrent=1", "train.epochs=9000", "train.patience=0"]
    on_terminal = ["setsid", "--ctty", "env", "--default-signal=HUP"]  # the tests may run under nohup
    driver = subprocess.Popen(
        [*on_terminal, sys.executable, "-m", "orchestrator.sweep", *arguments, "--json", "out.json"],
        cwd=workspace.folder,
        env=environment,
        **dict.fromkeys(("stdin", "stdout", "stderr"), device),
    )
    os.close(device)
    output = bytearray()

    def has_trained():
        with suppress(OSError):
            while data := os.read(terminal, 65536):
                output.extend(data)
        assert driver.poll() is None, output.decode()
        return any(state["epochs"] for state in workspace.states())

    try:
        wait_until(has_trained)
        cluster = psutil.Process(driver.pid).children(recursive=True)
        os.close(terminal)
        os.killpg(driver.pid, signal.SIGHUP)  # as the shell does
        assert driver.wait(300) == 1
    finally:
        if driver.poll() is None:
            kill_family(driver.pid)
    assert Path(json.loads((workspace.folder / "out.json").read_text())["report"]).exists()
    assert output.count(b"Using the installed Ultralytics") == 1
    assert list(temp_directory.glob("ray/session_*/logs"))
    wait_until(lambda: not any(map(is_alive, cluster)), 60)
