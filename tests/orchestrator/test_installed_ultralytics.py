"""Forks and edited copies of Ultralytics, whose code no trial key would cover."""

import base64
import hashlib
import json
import subprocess
import sys

import pytest
import ultralytics

from orchestrator import api
from tests.support.trials import epochs_told, make_trial
from trainables.errors import InputError

HEADLESS = "ultralytics-opencv-headless"
SOURCE_FILE, SOURCE = "ultralytics/layers.py", b"WIDTH = 1\n"
PRINT_ORIGIN = (
    "from orchestrator import api; import importlib.util as util; print(util.find_spec('ultralytics').origin)"
)


@pytest.fixture
def install(workspace):
    """Install a distribution of one file as `pip install --target` does. It is no package, so it shadows nothing."""
    site_directory = workspace.folder / "site"
    (site_directory / SOURCE_FILE).parent.mkdir(parents=True)
    (site_directory / SOURCE_FILE).write_bytes(SOURCE)
    workspace.environment["PYTHONPATH"] = str(site_directory)

    def write_metadata(name, origin=None):
        (metadata := site_directory / f"{name.replace('-', '_')}-8.4.190.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 8.4.190\n")
        digest = base64.urlsafe_b64encode(hashlib.sha256(SOURCE).digest()).decode().rstrip("=")
        (metadata / "RECORD").write_text(f"{SOURCE_FILE},sha256={digest},{len(SOURCE)}\n")
        if origin:
            (metadata / "direct_url.json").write_text(json.dumps({"url": "file:///fork", origin: {}}))
        return site_directory

    return write_metadata


def run_copy_command(workspace):
    process = workspace.start("copy", "--help", module="orchestrator")
    _, err = process.communicate(timeout=300)
    return process.returncode, err


def test_environment_with_both_distributions_is_refused(workspace, install):
    install(HEADLESS), install("ultralytics")
    status, err = run_copy_command(workspace)
    assert status == 2
    assert err.startswith(f"error: Both ultralytics and {HEADLESS} are installed")
    assert "python -m venv" in err


@pytest.mark.parametrize("origin", ["dir_info", "vcs_info"])
def test_installed_fork_is_refused(workspace, install, origin):
    install(HEADLESS, origin)
    status, err = run_copy_command(workspace)
    assert status == 2
    assert "installed from a checkout" in err


def test_edited_installation_is_refused(workspace, install):
    path = install(HEADLESS) / SOURCE_FILE
    path.write_text("WIDTH = 2\n")
    status, err = run_copy_command(workspace)
    assert status == 2
    assert f"{path} was edited" in err


def test_wheel_in_a_target_directory_is_accepted(workspace, install):
    install(HEADLESS, "archive_info")
    script = "from orchestrator import api; api.check_ultralytics()"
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=workspace.folder, env=workspace.environment).returncode == 0
    )


def test_fork_in_the_current_directory_is_skipped_with_a_note(tmp_path):
    (fork := tmp_path / "ultralytics").mkdir()
    (fork / "__init__.py").touch()
    (tmp_path / "ultralytics.egg-info").mkdir()  # left by an editable install into another environment
    (tmp_path / "ultralytics.egg-info/PKG-INFO").write_text("Name: ultralytics\nVersion: 8.0.1\n")
    finished = subprocess.run([sys.executable, "-c", PRINT_ORIGIN], cwd=tmp_path, capture_output=True, text=True)
    assert finished.stdout.strip() == ultralytics.__file__
    assert finished.stderr == f"note: Using the installed Ultralytics {ultralytics.__version__}, not {fork}.\n"


def test_fork_that_is_already_imported_is_refused_by_driver_and_worker(command, tmp_path, tiny_dataset, monkeypatch):
    monkeypatch.setattr(ultralytics, "__file__", "/fork/ultralytics/__init__.py")
    with pytest.raises(InputError, match="already imported Ultralytics from /fork/ultralytics"):
        api.plan("modality")
    with pytest.raises(InputError, match="already imported Ultralytics"):
        epochs_told(make_trial(tmp_path / "store", tiny_dataset))
