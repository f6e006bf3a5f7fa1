"""The benchmark's code, at a size that only shows that it runs."""

import json
import os
import sys

import pytest

from benchmarks.__main__ import MEASUREMENTS, main
from benchmarks.speed.comparison import Run, alternate
from tests.support.commands import SOURCE, Workspace

ORCHESTRATION = ("ray", "mlflow", "hydra", "omegaconf", "optuna")


def measured(folder, *names):
    workspace = Workspace(folder)
    workspace.environment["PYTHONPATH"] = os.pathsep.join([str(folder), str(SOURCE)])
    process = workspace.start("--small", *names, "--json", "out.json", module="benchmarks")
    _, err = process.communicate(timeout=900)
    assert process.returncode == 0, err
    return json.loads((folder / "out.json").read_text())


@pytest.mark.full
def test_all_but_the_studies_run_on_a_bare_machine(tmp_path):
    for library in ORCHESTRATION:
        (tmp_path / f"{library}.py").write_text("raise ModuleNotFoundError(name=__name__)")
    results = measured(tmp_path, "host_input", "validation", "gpu_trial", "gpu_study")
    gpu = results["hardware"]["gpu"]
    assert {name for name in MEASUREMENTS if results[name]} == {"host_input", "validation"} | (
        {"gpu_trial", "gpu_study"} if gpu else set()
    )
    peer, ours = (results["raw"]["gpu_study"][side][0] for side in ("peer", "ours"))
    assert len(ours["details"]["scores"]) == 2
    assert list(peer["details"]["ways"]) == ["1 at once", "2 at once"]
    assert peer["details"]["way"] == f"{len(peer['details']['scores'])} at once"
    assert peer["seconds"] == min(peer["details"]["ways"].values())
    peer, ours = (results["raw"]["validation"][side][0]["details"]["scores"][0] for side in ("peer", "ours"))
    assert ours["map50"] > 50
    assert ours == pytest.approx(peer, abs=3)  # they were given the same boxes, and integrate precision differently


@pytest.mark.full
def test_both_sides_run_a_study_on_ray(tmp_path):
    results = measured(tmp_path, "long_trial")
    (peer,), (ours,) = results["raw"]["long_trial"].values()
    assert peer["details"]["trained"] == ours["details"]["trained"] == 1
    assert results["long_trial"] == peer["seconds"] / ours["seconds"]
    for side in (peer, ours):
        (scores,) = side["details"]["scores"]
        assert 0 <= scores["map"] <= scores["map50"] <= 100


def test_the_reported_ratio_is_the_peers_time_over_ours(tmp_path, monkeypatch, capsys):
    """The two commands are replaced by fixed durations, so the expected ratios are known."""
    peer_seconds, our_seconds = iter([12, 30, 8]), iter([4, 5, 4])
    monkeypatch.setattr("benchmarks.speed.studies._peer", lambda *_: Run(next(peer_seconds)))
    monkeypatch.setattr("benchmarks.speed.studies._ours", lambda *_: Run(next(our_seconds)))
    monkeypatch.setattr(os, "environ", os.environ.copy())
    output_path = tmp_path / "out.json"
    monkeypatch.setattr(sys, "argv", ["benchmarks", "--small", "long_trial", "--rounds=3", f"--json={output_path}"])
    assert main() == 0
    results = json.loads(output_path.read_text())
    assert (results["long_trial"], results["spread"]["long_trial"]) == (3, [2, 6])
    assert capsys.readouterr().out.splitlines()[-1].split() == ["long_trial", "3.00", "2.00", "6.00", "1.25"]


def test_the_sides_take_turns_to_go_first_and_the_ratio_is_the_median():
    order = []

    def side(name, times):
        return lambda number: order.append(name) or Run(times[number])

    comparison = alternate(side("peer", [4, 9, 50]), side("ours", [2, 3, 5]), rounds=3)
    assert order == ["peer", "ours", "ours", "peer", "peer", "ours"]
    assert (comparison.ratios, comparison.ratio) == ([2, 3, 10], 3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["short"], "no measurement called short"),
        (["campaign", "resources.gpus=1"], "cannot follow resources.gpus"),
        (["data.root=/data"], "needs data=NAME"),
        (["train.epochs=2"], "host_input has a fixed protocol"),
        (["--seed=-1"], "negative"),
    ],
)
def test_what_would_make_the_sides_differ_is_refused(words, message, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["benchmarks", *words])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert message in capsys.readouterr().err
