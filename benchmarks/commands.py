"""Time each command on an input of the demo's size, and on ten times as much: `python -m benchmarks.commands`."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.generated_pairs import generate
from benchmarks.invented_results import invent_results
from benchmarks.predict_memory import write_pairs
from orchestrator.report.columns import format_columns
from orchestrator.store.store import Store
from trainables.storage.disk import DiskPlace

STUDY = "position_ablation"


def timed(words: list[str], status: int = 0) -> float:
    started = time.perf_counter()
    ended = subprocess.run([sys.executable, "-m", "orchestrator", *words], capture_output=True, text=True)
    if ended.returncode != status:
        sys.exit(f"{words}: {ended.stderr}")
    return time.perf_counter() - started


def as_truth(predictions: Path) -> Path:
    """Labels to score against: the detector's own surest boxes."""
    images, boxes = (json.loads((predictions / f"{name}.json").read_text()) for name in ("images", "detections"))
    labels = images | {"annotations": [box for box in boxes if box["score"] > 0.5]}
    (path := predictions.with_name("truth.json")).write_text(json.dumps(labels))
    return path


def measure(folder: Path, times: int, trained: str) -> Iterator[tuple[str, float]]:
    """`trained` names a store with real weights. The study's scores are invented."""
    store, luck = f"store={folder}/store", random.Random(0)
    study = [STUDY, store, f"seeds={3 * times}", "resources.gpus=0"]
    invent_results(Store(DiskPlace(folder / "store")), STUDY, study[1:], lambda _: luck.gauss(60, 1))
    generate(folder / "data", {"train": 100 * times, "val": 10 * times, "test": 40 * times})
    write_pairs(folder, 150 * times)

    yield "--help", timed(["--help"])
    yield "a misspelt key", timed(["sweep", *study, "train.epoch=2"], status=2)
    yield "studies", timed(["studies"])
    yield "copy", timed(["copy", STUDY, str(folder)])
    yield "sweep --plan", timed(["sweep", *study, "--plan"])
    yield "sweep, all reused, with a new report and MLflow's runs", timed(["sweep", *study])
    yield "the same sweep again", timed(["sweep", *study])
    for command in ("status", "gc", "report"):
        yield command, timed([command, store])
    yield "compare", timed(["compare", str(next(folder.rglob("seeds.csv"))), "--reference=baseline"])
    yield "inspect", timed(["inspect", "model=sim_pcsr", "model.scale=n", "train.imgsz=64"])
    yield "check-data", timed(["check-data", store, "data=dronevehicle", f"data.root={folder}/data"])
    yield "predict", timed(["predict", STUDY, trained, *(f"--{name}={folder}/{name}" for name in ("rgb", "ir", "out"))])
    yield "score", timed(["score", str(as_truth(folder / "out")), f"{folder}/out/detections.json"])
    yield "export", timed(["export", STUDY, trained, f"--out={folder}/export"])


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ORCHESTRATOR_CACHE"], trained = f"{scratch}/cache", f"store={scratch}/trained"
        timed(["sweep", STUDY, trained, "arms=[baseline]", "seeds=1"])
        usual, large = (dict(measure(Path(scratch, str(times)), times, trained)) for times in (1, 10))
    rows = [[name, f"{usual[name]:.1f}", f"{large[name]:.1f}"] for name in usual]
    print(format_columns([["seconds", "usual", "ten times"], *rows]))


if __name__ == "__main__":
    main()
