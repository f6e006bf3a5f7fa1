"""`status` and `--plan` on 5,000 invented trials in a local S3 server: `python -m benchmarks.large_store`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from moto.s3.models import s3_backends

from benchmarks.invented_results import invent_results
from benchmarks.local.s3 import LocalS3
from orchestrator.execution.sweep import Sweep
from orchestrator.planning.study import resolve_study
from orchestrator.store.store import Store
from trainables.storage.disk import DiskPlace

BUCKET, ARMS = "large", 5


def fill(folder: Path, studies: int, trials: int, epochs: int) -> list[str]:
    """On a disk, where it is quicker. Returns the last study's arguments."""
    root, seeds = DiskPlace(folder / "store"), trials // studies // ARMS
    arms = {f"arm{number}": {"train.lr": 0.001 * (number + 1)} for number in range(ARMS)}
    for number in range(studies):
        study = folder / f"study{number}.yaml"
        own = list(range(number * seeds, (number + 1) * seeds))
        study.write_text(json.dumps({"model": "concat", "train.epochs": epochs, "arms": arms, "seeds": own}))
        overrides = ["data.train_pairs=20", "data.test_pairs=6", "resources.gpus=0"]
        invent_results(Store(root), str(study), overrides, lambda entry: 50 + entry.seed % 7)
        Sweep(resolve_study(str(study), [*overrides, f"store={root}"])).work.begin(())
    return [str(study), *overrides]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--studies", type=int, default=1, help="among which the trials are split")
    parser.add_argument("--epochs", type=int, default=150)
    parser.add_argument("--latency", type=float, default=0.03, help="seconds added to each request, as by a network")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, LocalS3() as s3:
        study = fill(Path(scratch), arguments.studies, arguments.trials, arguments.epochs)
        s3.client.create_bucket(Bucket=BUCKET)
        server, disk = s3_backends["123456789012"]["aws"], DiskPlace(Path(scratch, "store"))
        for file in (files := disk.files()):
            server.put_object(BUCKET, file.name, (disk / file.name).read_existing(), disable_notification=True)
        print(f"{arguments.trials} trials in {arguments.studies} studies: {len(files)} objects", flush=True)
        s3.before = lambda *_: time.sleep(arguments.latency)
        plan = ["sweep", *study, "--plan", "--json", f"{scratch}/plan.json"]
        for store in (f"s3://{BUCKET}", str(disk)):
            for name, words in [("status, with no index", ["status"]), *[("status", ["status"]), ("--plan", plan)] * 3]:
                s3.requests.clear()
                command, started = [sys.executable, "-m", "orchestrator", *words, f"store={store}"], time.monotonic()
                subprocess.run(command, env=os.environ | s3.environment, check=True, stdout=subprocess.DEVNULL)
                seconds, kind = time.monotonic() - started, "S3" if store.startswith("s3:") else "disk"
                print(f"{kind}, {name}: {seconds:.1f} s, {s3.requests.total()} requests", flush=True)


if __name__ == "__main__":
    main()
