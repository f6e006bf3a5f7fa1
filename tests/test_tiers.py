"""The tier plugin, in real pytest runs on small test files."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.commands import SOURCE

MARKED_TESTS = """
import pytest

@pytest.fixture
def _s3_server(): pass

@pytest.fixture
def s3(_s3_server): pass

def test_unmarked(): pass
def test_with_s3(s3): pass

@pytest.mark.integration
def test_integration(): pass

@pytest.mark.full
def test_full_with_s3(s3): pass

@pytest.mark.accuracy
def test_accuracy(): pass

@pytest.mark.skipif(True, reason="needs a GPU")
def test_without_gpu(): pass

@pytest.mark.skipif(False, reason="needs a GPU")
def test_with_gpu(): pass
"""
SKIPPED_TESTS = """
import pytest

def test_missing_tool(): pytest.skip("Chromium is not installed")
def test_missing_data(): pytest.skip("ORCHESTRATOR_TEST_DATA is not set")

@pytest.mark.skipif(True, reason="LaTeX is not installed")
def test_marked_missing_tool(): pass

@pytest.mark.skipif(True, reason="needs a GPU")
def test_missing_gpu(): pass
"""
SERVER_TESTS = """
import socket, pytest

@pytest.fixture(scope="module")
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()

@pytest.fixture
def client(server): socket.create_connection(server).close()

def test_unmarked(server): socket.create_connection(server).close()
def test_unmarked_fixture(client): pass

@pytest.mark.integration
def test_marked(client): pass

def test_closed_port():
    with socket.socket() as closed, pytest.raises(ConnectionError):
        closed.bind(("127.0.0.1", 0))
        socket.create_connection(closed.getsockname())
"""
RAY_TEST = """
import subprocess, sys

def test_unmarked():
    script = "from orchestrator.execution.private_cluster import private_cluster\\nwith private_cluster(0, 0): pass"
    subprocess.run([sys.executable, "-c", script], check=True)
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run(source, *options):
        """Return each test's outcome by name, and pytest's output."""
        (tmp_path / "test_sample.py").write_text(source)
        environment = os.environ | {"PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, "-m", "pytest", "-v", "-c", SOURCE / "pyproject.toml", "--rootdir", tmp_path]
        command += ["-p", "tests.support.tiers"]
        output = subprocess.run([*command, *options, tmp_path], env=environment, capture_output=True, text=True).stdout
        return dict(re.findall(r"::test_(\w+) ([A-Z]+)\b", output)), output

    return run


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--tier unit", {"unmarked", "with_gpu"}),
        ("--tier integration", {"with_s3", "integration"}),
        ("--tier full --tier accuracy", {"full_with_s3", "accuracy"}),
    ],
)
def test_each_test_belongs_to_one_tier(run_pytest, options, expected):
    assert run_pytest(MARKED_TESTS, *options.split())[0] == dict.fromkeys(expected, "PASSED")


def test_fail_on_skip_allows_only_a_missing_gpu_or_missing_data(run_pytest):
    assert set(run_pytest(SKIPPED_TESTS)[0].values()) == {"SKIPPED"}
    outcomes, output = run_pytest(SKIPPED_TESTS, "--fail-on-skip")
    allowed = {"missing_data": "SKIPPED", "missing_gpu": "SKIPPED"}
    assert outcomes == allowed | {"missing_tool": "FAILED", "marked_missing_tool": "ERROR"}
    assert "Chromium is not installed" in output


def test_fail_on_skip_fails_a_skipped_module(run_pytest):
    _, output = run_pytest("import pytest; pytest.importorskip('absent_library')", "--fail-on-skip")
    assert "Skipped under --fail-on-skip: could not import 'absent_library'" in output
    assert "1 error" in output


def test_a_unit_test_that_uses_a_server_fails(run_pytest):
    outcomes, _ = run_pytest(SERVER_TESTS)
    assert outcomes == {"unmarked": "FAILED", "unmarked_fixture": "ERROR", "marked": "PASSED", "closed_port": "PASSED"}


@pytest.mark.integration
def test_a_unit_test_whose_subprocess_starts_ray_fails(run_pytest):
    outcomes, output = run_pytest(RAY_TEST)
    assert outcomes == {"unmarked": "FAILED"}
    assert "This unit test started Ray" in output
