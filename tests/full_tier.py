"""Decide whether the full tier must run: it must if a numerics version or a pin differs from when it last passed."""

import argparse
import json
import tomllib
from pathlib import Path

from trainables.numerics.versions import NUMERICS_VERSIONS

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"
RECORD = Path(__file__).with_name("full_tier_passed.json")


def read_current_state():
    """Versions at 1 are left out, so that adding a component does not require the full tier."""
    return {
        "numerics_versions": {name: version for name, version in sorted(NUMERICS_VERSIONS.items()) if version > 1},
        "dependencies": sorted(tomllib.loads(PYPROJECT.read_text())["project"]["dependencies"]),
    }


def list_changes():
    """Return one line for each numerics version and each pin that differs from the record."""
    recorded, current = json.loads(RECORD.read_text()), read_current_state()
    old_versions, new_versions = recorded["numerics_versions"], current["numerics_versions"]
    old_pins, new_pins = set(recorded["dependencies"]), set(current["dependencies"])
    changes = [
        f"numerics version of {name}: {old_versions.get(name, 1)} -> {new_versions.get(name, 1)}"
        for name in sorted(old_versions | new_versions)
        if old_versions.get(name) != new_versions.get(name)
    ]
    changes += [f"removed pin: {pin}" for pin in sorted(old_pins - new_pins)]
    return changes + [f"added pin: {pin}" for pin in sorted(new_pins - old_pins)]


def write_record():
    RECORD.write_text(json.dumps(read_current_state(), indent=2) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["changes", "record"], help="`record` is the last step of `make test-full`")
    if parser.parse_args().action == "record":
        write_record()
    else:
        print(*list_changes(), sep="\n")
