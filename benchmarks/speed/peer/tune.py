"""The script that a user would write: a grid of trials on Ray Tune, logged by Ultralytics' own MLflow callback."""

import argparse
import json
import os
from pathlib import Path

import mlflow
from ray import tune

from orchestrator.execution.private_cluster import private_cluster


def train(config: dict[str, str]) -> None:
    from benchmarks.speed.peer.trial import PeerTrial  # the driver has no need of torch

    path = Path(config["trial"])
    path.with_suffix(".json").write_text(json.dumps(PeerTrial.load(path).run(path.with_suffix(""))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with the trials, as *.trial; each gets its scores as *.json")
    parser.add_argument("--cpus", type=int, required=True, help="for each trial")
    parser.add_argument("--reuse-actors", action="store_true")
    arguments = parser.parse_args()
    os.environ["MLFLOW_EXPERIMENT_NAME"] = name = arguments.folder.name
    mlflow.create_experiment(name, str(arguments.folder / "artifacts"))  # trials would race to create the database
    with private_cluster(len(os.sched_getaffinity(0)), gpus=0):
        results = tune.Tuner(
            tune.with_resources(train, {"cpu": arguments.cpus}),
            param_space={"trial": tune.grid_search(sorted(map(str, arguments.folder.glob("*.trial"))))},
            tune_config=tune.TuneConfig(
                reuse_actors=arguments.reuse_actors, trial_dirname_creator=lambda trial: trial.trial_id
            ),
            run_config=tune.RunConfig(storage_path=str(arguments.folder), verbose=0),
        ).fit()
    if results.errors:
        raise results.errors[0]


if __name__ == "__main__":
    main()
