"""Train every built-in detector with another commit and with the working tree, and compare the weights bit for bit.

Weights move with the CPU, so both sides run here. They use only the `sweep` command, which every release has.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).parents[1]
PROTOCOL = {
    "seeds": 1,
    "data": {"train_pairs": 16, "test_pairs": 4, "val_fraction": 0.25},
    "train": {"epochs": 2, "batch": 4, "accumulate": 2, "close_mosaic": 1, "warmup_epochs": 1, "hsv_v": 0.4},
    "resources": {"gpus": 0, "cpus": 1},
    "evaluate.robustness": "noise_1,blur_1",
}
# Branches that no detector's defaults reach.
VARIANTS: dict[str, dict[str, Any]] = {
    "sgd": {"model": "concat", "train.optimizer": "sgd"},
    "robust": {"model": "concat", "train.robust": True},
    "sim_pcsr_without_wr": {"model": "sim_pcsr", "model.wr": False},
    "sobel": {"model": "cefd_daf", "model.cefd": False, "model.daf": False, "model.sobel": True},
    "user_block": {"model._target_": "gated_fusion.GatedFusion"},
}
# The fields of a trial in `--json`, by column.
COMPARED_FIELDS = {"weights": ("weights_digest",), "scores": ("metrics", "robustness"), "key": ("key",)}

Trials = Mapping[str, Mapping[str, Any]]  # by arm


def extract_commit(commit: str, directory: Path) -> None:
    archived = subprocess.run(["git", "archive", commit], cwd=REPOSITORY, stdout=subprocess.PIPE)
    if archived.returncode:
        sys.exit(f"error: BASE={commit} is not a commit of this repository.")
    with tarfile.open(fileobj=io.BytesIO(archived.stdout)) as archive:
        archive.extractall(directory, filter="data")


def list_models(tree: Path) -> set[str]:
    return {path.stem for path in tree.glob("orchestrator/**/model/*.yaml")}


def train_arms(tree: Path, arms: Mapping[str, object], directory: Path) -> Trials:
    """With a store and a cache of its own, so that nothing of the other side is reused."""
    directory.mkdir()
    (directory / "numerics.yaml").write_text(json.dumps({**PROTOCOL, "arms": arms}))
    (directory / "gated_fusion.py").write_bytes((REPOSITORY / "examples/gated_fusion.py").read_bytes())
    ignored = ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "ORCHESTRATOR_SITE")
    environment = {name: value for name, value in os.environ.items() if name not in ignored} | {
        "PYTHONPATH": str(tree),
        "ORCHESTRATOR_STORE": str(directory / "store"),
        "ORCHESTRATOR_CACHE": str(directory / "cache"),
    }
    command = [sys.executable, "-m", "orchestrator.sweep", "numerics.yaml", "--json", "summary.json"]
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{process.stdout}{process.stderr}error: The sweep of {tree} exited with {process.returncode}.")
    return {trial["arm"]: trial for trial in json.loads((directory / "summary.json").read_text())["trials"]}


def contains(current: object, base: object) -> bool:
    """Equality, except that `current` may have further metrics."""
    if isinstance(current, dict) and isinstance(base, dict):
        return all(name in current and contains(current[name], value) for name, value in base.items())
    return current == base


def find_differences(base: Trials, current: Trials) -> dict[str, list[str]]:
    """The columns that differ, by arm."""
    return {
        arm: [
            column
            for column, fields in COMPARED_FIELDS.items()
            if not all(contains(current[arm][field], trial[field]) for field in fields)
        ]
        for arm, trial in base.items()
    }


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 1 if any arm's weights, scores or key differ."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare_numerics", description=__doc__)
    parser.add_argument("base", metavar="BASE", help="the commit to compare with")
    parser.add_argument("arms", nargs="*", metavar="ARM", help="detectors or variants; by default, all")
    arguments = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        extract_commit(arguments.base, base_tree := directory / "tree")
        arms = {
            model: {"model": model} for model in sorted(list_models(base_tree) & list_models(REPOSITORY))
        } | VARIANTS
        if unknown := set(arguments.arms) - arms.keys():
            parser.error(f"there is no arm {min(unknown)}. Choose from: {', '.join(arms)}")
        arms = {arm: arms[arm] for arm in arguments.arms or arms}
        print(f"Training {len(arms)} arms with {arguments.base}", flush=True)
        base = train_arms(base_tree, arms, directory / "base")
        print("Training them with the working tree", flush=True)
        differences = find_differences(base, train_arms(REPOSITORY, arms, directory / "current"))
    for arm, columns in differences.items():
        print(f"{arm:22}{'different ' + ', '.join(columns) if columns else 'equal'}")
    different_count = sum(map(bool, differences.values()))
    print(f"{len(differences) - different_count} of {len(differences)} arms have equal weights, scores and keys.")
    return int(different_count > 0)


if __name__ == "__main__":
    sys.exit(main())
