"""Checking and packing generated pairs of DroneVehicle's shape: `python -m benchmarks.packing 3000 30000`.

At 640 px, 30,000 pairs need 45 GB in the temporary folder.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.generated_pairs import generate
from orchestrator.report.columns import format_columns

SHARES = {"train": 0.63, "val": 0.05, "test": 0.32}
PACK = """
import sys
from trainables.data.loading import load_dataset
from trainables.data.pack import Pack
from trainables.data.readers.dronevehicle import DroneVehicle
packs = [Pack(split, int(sys.argv[2])) for split in load_dataset(DroneVehicle(root=sys.argv[1])).splits.values()]
"""


def measure(arguments: Sequence[str]) -> list[str]:
    """Seconds, busy cores, and the peak of private memory, which leaves out mapped files."""
    before, started, private = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic(), 0
    process = psutil.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            memory = process.memory_info()
            private = max(private, memory.rss - memory.shared)
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    seconds, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    busy = (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / seconds
    return [f"{seconds:.1f}", f"{busy:.2f}", f"{private / 1e9:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=int, nargs="+")
    parser.add_argument("--imgsz", default="640")
    arguments = parser.parse_args()
    rows = [["pairs", "step", "seconds", "busy cores", "private GB"]]
    for pairs in arguments.pairs:
        with tempfile.TemporaryDirectory() as folder:
            os.environ |= {"ORCHESTRATOR_CACHE": f"{folder}/cache", "ORCHESTRATOR_STORE": f"{folder}/store"}
            generate(root := Path(folder, "data"), {split: round(share * pairs) for split, share in SHARES.items()})
            data = ["data=dronevehicle", f"data.root={root}", f"train.imgsz={arguments.imgsz}"]
            plan = ["-m", "orchestrator.sweep", "position_ablation", *data, "model.weights=none", "--plan"]
            steps = {
                "first --plan": plan,
                "second --plan": plan,
                "check-data after it": ["-m", "orchestrator", "check-data", *data],
                "packing": ["-c", PACK, str(root), arguments.imgsz],
            }
            rows += [[str(pairs), name, *measure(command)] for name, command in steps.items()]
    print(format_columns(rows))


if __name__ == "__main__":
    main()
