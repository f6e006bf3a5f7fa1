import shutil
import subprocess

import pytest

from benchmarks import compare_numerics
from tests.support.commands import SOURCE


def test_each_kind_of_difference_is_named_and_a_new_metric_is_none():
    trial = {"weights_digest": "a", "metrics": {"map": 1.0}, "robustness": {"noise_1": {"map": 0.5}}, "key": "k"}
    current = {
        "new_metric": trial | {"metrics": {"map": 1.0, "map75": 0.2}},
        "retrained": trial | {"weights_digest": "b", "key": "l"},
        "rescored": trial | {"robustness": {"noise_1": {"map": 0.6}}},
    }
    assert compare_numerics.find_differences(dict.fromkeys(current, trial), current) == {
        "new_metric": [],
        "retrained": ["weights", "key"],
        "rescored": ["scores"],
    }


@pytest.mark.full
def test_an_edited_constant_changes_the_weights_of_its_detector_only(tmp_path, monkeypatch, capsys):
    for name in ("orchestrator", "trainables", "search_spaces", "examples"):
        shutil.copytree(SOURCE / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for arguments in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Base"]):
        subprocess.run(["git", *arguments], cwd=tmp_path, check=True, capture_output=True)
    path = tmp_path / "trainables/detectors/sim_pcsr.py"
    path.write_text(path.read_text().replace("INITIAL_GAIN = 0.1", "INITIAL_GAIN = 0.2"))
    monkeypatch.setattr(compare_numerics, "REPOSITORY", tmp_path)
    assert compare_numerics.main(["HEAD", "concat", "sim_pcsr"]) == 1
    rows = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert rows["concat"] == "equal"
    assert rows["sim_pcsr"].startswith("different weights")
