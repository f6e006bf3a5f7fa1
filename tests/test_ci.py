"""When CI runs the full tier, and when the record of its last pass is rewritten."""

import os
import shutil
import subprocess

import pytest

from tests import full_tier
from tests.support.commands import SOURCE

PYPROJECT = """
[project]
dependencies = ["torch>=2.14", "ray>=2.61"]
optional-dependencies.dev = ["ruff"]
"""
# Logs its arguments in place of a tool of .venv/bin.
LOGGING_TOOL = """#!/bin/sh
echo "$(basename "$0") $* [$PYTEST_ADDOPTS]" >> calls.log
case "$*" in *"full_tier changes") printf %s "$CHANGES" ;; esac
case "$(basename "$0") $*" in *"${FAILING_CALL:-nothing}"*) exit 1 ;; esac
"""


@pytest.fixture
def versions(tmp_path, monkeypatch):
    """The numerics versions of a project whose full tier has just passed."""
    versions = {"loop": 1, "sim_pcsr": 2}
    monkeypatch.setattr(full_tier, "NUMERICS_VERSIONS", versions)
    monkeypatch.setattr(full_tier, "PYPROJECT", tmp_path / "pyproject.toml")
    monkeypatch.setattr(full_tier, "RECORD", tmp_path / "record.json")
    full_tier.PYPROJECT.write_text(PYPROJECT)
    full_tier.write_record()
    return versions


def test_a_raised_numerics_version_requires_the_full_tier_until_it_passes(versions):
    versions |= {"loop": 2, "sim_pcsr": 3}
    assert full_tier.list_changes() == ["numerics version of loop: 1 -> 2", "numerics version of sim_pcsr: 2 -> 3"]
    full_tier.write_record()
    assert full_tier.list_changes() == []


def test_a_changed_pin_requires_the_full_tier(versions):
    full_tier.PYPROJECT.write_text(PYPROJECT.replace("2.14", "2.15"))
    assert full_tier.list_changes() == ["removed pin: torch>=2.14", "added pin: torch>=2.15"]


def test_a_new_component_a_dev_dependency_or_a_reordering_does_not_require_the_full_tier(versions):
    versions["new_detector"] = 1
    reordered = PYPROJECT.replace('"torch>=2.14", "ray>=2.61"', '"ray>=2.61", "torch>=2.14"')
    full_tier.PYPROJECT.write_text(reordered.replace("ruff", "mypy"))
    assert full_tier.list_changes() == []


@pytest.fixture
def run_ci(tmp_path):
    """Run the real .ci/run and Makefile in a plain clone whose tools only log their arguments."""
    clone = tmp_path / "clone"
    shutil.copytree(SOURCE / ".ci", clone / ".ci")
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy2(SOURCE / name, clone)
    (tools := clone / ".venv/bin").mkdir(parents=True)
    (clone / ".venv/installed").touch()
    for name in ("python", "ruff", "mypy", "lint-imports", "apt-get", "sudo"):
        (tools / name).write_text(LOGGING_TOOL)
        (tools / name).chmod(0o755)

    def run(**variables):
        environment = {"PATH": f"{tools}:{os.environ['PATH']}", **variables}
        status = subprocess.run([clone / ".ci/run"], env=environment, capture_output=True).returncode
        return status, (clone / "calls.log").read_text()

    return run


@pytest.mark.integration
def test_ci_runs_lint_and_two_tiers_and_fails_skips(run_ci):
    status, calls = run_ci()
    assert status == 0
    expected = ["ruff check", "mypy", "lint-imports", "unit [--fail-on-skip]", "integration [--fail-on-skip]"]
    assert [call for call in expected if call not in calls] == []
    assert "--tier full" not in calls
    assert "full_tier record" not in calls


@pytest.mark.integration
@pytest.mark.parametrize("passes", [True, False])
def test_ci_runs_the_full_tier_after_a_change_and_records_only_a_pass(run_ci, passes):
    status, calls = run_ci(CHANGES="added pin: torch>=3", FAILING_CALL="" if passes else "--tier full")
    assert "--tier full --tier accuracy" in calls
    assert (status == 0, "full_tier record" in calls) == (passes, passes)


@pytest.mark.integration
@pytest.mark.parametrize("failing_call", ["mypy", "--tier unit", "--tier integration", "full_tier changes"])
def test_ci_fails_if_any_step_fails(run_ci, failing_call):
    status, calls = run_ci(FAILING_CALL=failing_call)
    assert failing_call in calls
    assert status != 0
