"""What `make lock` accepts, and what each kind of edit does to keys."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.golden.lock import find_unregistered_models, hash_keyed_sources, update_golden
from tests.support.commands import SOURCE
from tests.support.models import DETECTORS
from trainables.digests import digest
from trainables.numerics.fingerprint import BASELINE_SOURCES, RELEASED_SOURCES
from trainables.spec import TrialSpec, code_fingerprint
from trainables.training.settings import TrainSettings

GOLDEN = {"versions": {"yolo": 2, "se": 1}, "values": {"loss": [1.0, 2.0], "default": "8"}}

# Prints every detector's key before and after `make lock`, of which it runs three probes.
LOCK_SCRIPT = """
import json
from tests.golden import lock, test_lock
from trainables.numerics import fingerprint
lock.PROBES = {name: lock.PROBES[name] for name in ("detector_sim_pcsr", "detector_add", "augmentation")}
before = test_lock.compute_keys()
lock.main()
fingerprint._read_released_sources.cache_clear()
print(json.dumps([before, test_lock.compute_keys()]))
"""


def compute_keys():
    train = TrainSettings()
    specs = {
        name: TrialSpec(model, train, 0, "", None, code_fingerprint(model, train)) for name, model in DETECTORS.items()
    }
    return {name: spec.key for name, spec in specs.items()}


def test_the_released_sources_are_todays():
    assert json.loads(RELEASED_SOURCES.read_text()) == hash_keyed_sources(), "run `make lock`"
    assert not find_unregistered_models()


def test_the_baseline_is_never_edited():
    assert digest(json.loads(BASELINE_SOURCES.read_text()))[:16] == "38701c92d7632893"


def test_a_new_value_is_added_and_recorded_ones_are_kept():
    values = {"loss": [1.0, 2.000001], "default": "8", "new_default": "False"}
    assert update_golden("se", GOLDEN, GOLDEN["versions"], values, 1e-5) == GOLDEN["values"] | {"new_default": "False"}


@pytest.mark.parametrize(
    "values",
    [{"loss": [1.0, 2.001], "default": "8"}, {"loss": [1.0], "default": "8"}, {"loss": [1.0, 2.0], "default": "4"}, {}],
)
def test_changed_values_need_a_higher_version(values):
    with pytest.raises(ValueError, match="golden values of se changed"):
        update_golden("se", GOLDEN, GOLDEN["versions"], values, 1e-5)
    with pytest.raises(ValueError, match="golden values of se changed"):
        update_golden("se", GOLDEN, GOLDEN["versions"] | {"concat": 1}, values, 1e-5)
    with pytest.raises(ValueError, match="yolo was lowered"):
        update_golden("se", GOLDEN, {"yolo": 1, "se": 2}, values, 1e-5)
    assert update_golden("se", GOLDEN, {"yolo": 2, "se": 2}, values, 1e-5) == values


class Clone:
    def __init__(self, root):
        self.root = root
        for name in ("orchestrator", "trainables", "search_spaces", "benchmarks", "tests"):
            shutil.copytree(SOURCE / name, root / name, ignore=shutil.ignore_patterns("stores", "__pycache__"))

    def edit(self, name, old, new):
        text = (path := self.root / name).read_text()
        assert old in text
        path.write_text(text.replace(old, new))

    def lock(self):
        environment = os.environ | {"PYTHONPATH": str(self.root)}
        command = [sys.executable, "-c", LOCK_SCRIPT]
        return subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True)


def find_changed_keys(process):
    """The detectors whose keys differ from this checkout's, before the lock and after it."""
    assert process.returncode == 0, process.stderr
    expected = compute_keys()
    return [
        {name for name in keys if keys[name] != expected[name]} for keys in json.loads(process.stdout.splitlines()[-1])
    ]


@pytest.mark.integration
def test_a_rename_or_a_move_changes_keys_only_until_it_is_locked(tmp_path):
    clone = Clone(tmp_path)
    clone.edit("trainables/detectors/sim_pcsr.py", "_shared_and_differential", "_concatenate_sum_and_difference")
    (tmp_path / "trainables/detectors/add.py").rename(tmp_path / "trainables/detectors/addition.py")
    clone.edit("trainables/detectors/addition.py", "class Add(", "class Addition(")
    clone.edit("trainables/numerics/identifiers.py", '("add.Add"', '("addition.Addition"')
    assert find_changed_keys(clone.lock()) == [{"sim_pcsr", "add"}, set()]


@pytest.mark.integration
def test_a_changed_constant_needs_a_new_version_which_changes_that_detectors_keys_only(tmp_path):
    clone = Clone(tmp_path)
    clone.edit("trainables/detectors/sim_pcsr.py", "+ 1e-4", "+ 1e-3")
    refused = clone.lock()
    assert refused.returncode == 1
    assert [line.split(" changed")[0] for line in refused.stderr.splitlines()[-2:]] == [
        "error: The golden values of detector_sim_pcsr",
        "Nothing was written.",
    ]
    clone.edit("trainables/numerics/versions.py", '"sim_pcsr": ', '"sim_pcsr": 1 + ')
    assert find_changed_keys(clone.lock()) == [{"sim_pcsr"}, {"sim_pcsr"}]
