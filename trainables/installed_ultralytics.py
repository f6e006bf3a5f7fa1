"""Importing the installed Ultralytics, and refusing an edited one: a trial's key holds only its version."""

import base64
import csv
import hashlib
import json
import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from trainables.errors import InputError

if TYPE_CHECKING:
    from importlib.metadata import Distribution

PACKAGE = "ultralytics"
HEADLESS_DISTRIBUTION = "ultralytics-opencv-headless"
NEW_ENVIRONMENT = "Install rgbt-orchestrator into a new environment (`python -m venv DIRECTORY`)."
USE_OWN_BLOCK = "To train a module of your fork, copy it into a file of its own and name it in model._target_."


class InstalledUltralyticsFinder:
    """`python -m` and Ray's workers put the current directory first on `sys.path`, where a fork may be."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != PACKAGE or not (distributions := _find_distributions()):
            return None
        spec = PathFinder.find_spec(name, [str(_get_site_directory(distributions[0]))])
        default_spec = PathFinder.find_spec(name)
        is_ray_worker = "RAY_JOB_ID" in os.environ
        if spec and default_spec and default_spec.origin not in (spec.origin, None) and not is_ray_worker:
            _print_ignored_copy(Path(str(default_spec.origin)).parent, distributions[0].version)
        return spec


def check_ultralytics() -> None:
    """Raise InputError unless this process has imported, or will import, an unedited release."""
    package_directory = _check_installation()
    imported_file = getattr(sys.modules.get(PACKAGE), "__file__", None)
    if imported_file and Path(imported_file).parent.resolve() != package_directory.resolve():
        raise InputError(
            f"This process has already imported Ultralytics from {Path(imported_file).parent}, and trials need the "
            f"installed one, {package_directory}. Restart Python, and import orchestrator before ultralytics. "
            f"{USE_OWN_BLOCK}"
        )


@cache
def _check_installation() -> Path:
    """Return the installed package's directory."""
    if not (distributions := _find_distributions()):
        raise InputError(f"{HEADLESS_DISTRIBUTION} is not installed in {sys.prefix}. {NEW_ENVIRONMENT}")
    distribution, *others = distributions
    site_directory = _get_site_directory(distribution)
    if any(other.name != distribution.name and _get_site_directory(other) == site_directory for other in others):
        raise InputError(
            f"Both {PACKAGE} and {HEADLESS_DISTRIBUTION} are installed in {site_directory}, and they overwrite each "
            f"other's files. {NEW_ENVIRONMENT} To repair this one, run `pip uninstall rgbt-orchestrator "
            f"{HEADLESS_DISTRIBUTION} opencv-python-headless`, then reinstall your {PACKAGE} and opencv-python."
        )
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if origin.keys() & {"dir_info", "vcs_info"}:
        raise InputError(
            f"The Ultralytics in {site_directory} was installed from a checkout, and trials need an unedited release. "
            f"{NEW_ENVIRONMENT} {USE_OWN_BLOCK}"
        )
    for name, recorded_hash, _ in filter(None, csv.reader(str(distribution.read_text("RECORD")).splitlines())):
        is_source = name.startswith(f"{PACKAGE}/") and name.endswith((".py", ".yaml"))
        if is_source and recorded_hash and not _matches_hash(site_directory / name, recorded_hash):
            raise InputError(
                f"{site_directory / name} was edited or deleted after installation, and trials need an unedited "
                f"Ultralytics. {NEW_ENVIRONMENT} {USE_OWN_BLOCK}"
            )
    return site_directory / PACKAGE


def _find_distributions() -> list["Distribution"]:
    """Return those that an installer recorded, the headless one first. A checkout's egg-info has no RECORD."""
    from importlib.metadata import distributions  # too slow for `--help`

    names = (HEADLESS_DISTRIBUTION, PACKAGE)
    return [found for name in names for found in distributions(name=name) if found.read_text("RECORD")]


def _get_site_directory(distribution: "Distribution") -> Path:
    return Path(str(distribution.locate_file(""))).absolute()


def _matches_hash(path: Path, recorded_hash: str) -> bool:
    algorithm, _, expected = recorded_hash.partition("=")
    if not path.is_file():
        return False
    return base64.urlsafe_b64encode(hashlib.new(algorithm, path.read_bytes()).digest()).decode().rstrip("=") == expected


@cache
def _print_ignored_copy(directory: Path, version: str) -> None:
    print(f"note: Using the installed Ultralytics {version}, not {directory}.", file=sys.stderr)
