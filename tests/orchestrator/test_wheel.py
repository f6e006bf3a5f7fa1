"""What a wheel brings, apart from the checkout. Its dependencies are this environment's."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.commands import SOURCE

PACKAGES = ("orchestrator", "trainables", "search_spaces")


def test_the_packages_contain_no_symbolic_link():
    """`ray up` copies links as links, so one that leaves its package is dangling on the node."""
    assert [path for name in PACKAGES for path in (SOURCE / name).rglob("*") if path.is_symlink()] == []


@pytest.mark.parametrize("name", ["gated_fusion.py", "gated_fusion.yaml"])
def test_the_packaged_example_equals_the_example_in_the_checkout(name):
    assert (SOURCE / "orchestrator/examples" / name).read_bytes() == (SOURCE / "examples" / name).read_bytes()


@pytest.mark.integration
def test_the_wheel_has_every_file_of_the_packages_and_plans_a_study(tmp_path, workspace):
    for name in PACKAGES:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(SOURCE / name, tmp_path / "source" / name, symlinks=True, ignore=ignore)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(SOURCE / name, tmp_path / "source")
    files = {str(path.relative_to(tmp_path / "source")) for path in tmp_path.glob("source/*/**/*") if not path.is_dir()}
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path / "source", check=True, capture_output=True)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files
        wheel.extractall(tmp_path)  # the folder in which commands run comes first on Python's path
    subprocess.run([sys.executable, "-m", "orchestrator", "copy", "gated_fusion"], cwd=tmp_path, check=True)
    assert (tmp_path / "gated_fusion.py").read_bytes() == (SOURCE / "examples/gated_fusion.py").read_bytes()
    assert workspace.sweep("search_sim_pcsr", "--plan").status == 0
