"""`make lock`: check the golden values, and then mark today's sources as released, so that their edits change no key.

A probe's values are recorded again only after one of its numerics versions has been raised.
"""

import json
import math
import os
import sys
import tempfile
from pathlib import Path

import torch

from orchestrator.planning.groups import options, settings_class
from tests.golden.probes import PROBES
from trainables.numerics import fingerprint
from trainables.numerics.identifiers import BUILT_IN_DETECTORS, get_identifier, get_import_path

VALUES_DIRECTORY = Path(__file__).with_name("values")


def read_golden(name):
    path = VALUES_DIRECTORY / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else None


def format_golden(versions, values):
    rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in values.items())
    return f'{{\n "versions": {json.dumps(versions)},\n "values": {{\n{rows}\n }}\n}}\n'


def is_close(actual, expected, tolerance):
    if isinstance(expected, list) and isinstance(actual, list):
        return len(actual) == len(expected) and all(map(is_close, actual, expected, [tolerance] * len(actual)))
    if isinstance(expected, float) and isinstance(actual, float):
        return math.isclose(actual, expected, rel_tol=tolerance, abs_tol=1e-9)
    return actual == expected


def find_changed_values(actual, expected, tolerance):
    """A value that only `actual` has, such as a new setting's default, is no change."""
    return [
        name for name, value in expected.items() if name not in actual or not is_close(actual[name], value, tolerance)
    ]


def describe_change(name, changed, versions):
    return (
        f"The golden values of {name} changed: {', '.join(changed[:5])}. If that is intended, raise the version of the "
        f"changed component ({', '.join(versions)}) in trainables/numerics/versions.py, and run `make lock`."
    )


def update_golden(name, golden, versions, values, tolerance):
    """The values to record. Raises ValueError if results changed while their keys would not."""
    if golden is None:
        return values
    if lowered := [component for component, old in golden["versions"].items() if versions.get(component, 1) < old]:
        raise ValueError(f"The numerics version of {', '.join(lowered)} was lowered. Versions can only be raised.")
    if any(version > golden["versions"].get(component, 1) for component, version in versions.items()):
        return values
    if changed := find_changed_values(values, golden["values"], tolerance):
        raise ValueError(describe_change(name, changed, versions))
    return values | golden["values"]


def hash_keyed_sources():
    """The modules that can appear in a key as local edits."""
    readers = [settings_class("data", name).__module__ for name in options("data")]
    scopes = [
        fingerprint.get_reader_scope(*readers),
        fingerprint.DECODING,
        fingerprint.IMAGE_METADATA,
        fingerprint.EVALUATION,
        fingerprint.ROBUSTNESS,
        *(
            fingerprint.get_trial_scope(identifier, get_import_path(identifier).rpartition(".")[0], robust=True)
            for identifier in (*BUILT_IN_DETECTORS, "a_users.Model")
        ),
    ]
    return dict(sorted(item for scope in scopes for item in scope.hash_sources().items()))


def find_unregistered_models():
    identifiers = {name: get_identifier(settings_class("model", name)) for name in options("model")}
    return [name for name, identifier in identifiers.items() if identifier not in BUILT_IN_DETECTORS]


def main():
    if unregistered := find_unregistered_models():
        sys.exit(f"error: Add {', '.join(unregistered)} to trainables/numerics/identifiers.py and versions.py.")
    files, errors = {}, []
    for name, probe in PROBES.items():
        versions = probe.scope.get_versions()
        try:
            values = update_golden(name, read_golden(name), versions, probe.compute(), probe.tolerance)
            files[VALUES_DIRECTORY / f"{name}.json"] = format_golden(versions, values)
        except ValueError as error:
            errors.append(f"error: {error}")
    if errors:
        sys.exit("\n".join([*errors, "Nothing was written."]))
    files[fingerprint.RELEASED_SOURCES] = json.dumps(hash_keyed_sources(), indent=1) + "\n"
    for path, text in files.items():
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
            print(f"Wrote {os.path.relpath(path)}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["ORCHESTRATOR_CACHE"] = cache_directory  # an earlier cache entry would hide a change
        main()
