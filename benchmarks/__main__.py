"""Time stock Ultralytics on Ray Tune and us, in turn. A ratio is its time over ours. See docs/speed.md."""

import argparse
import json
import os
import sys
import tempfile
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.report.columns import format_columns
from trainables.errors import InputError
from trainables.files import write_text


class Measurement(NamedTuple):
    module: str  # which has a function of its name
    target: float
    rounds: int


MEASUREMENTS = {
    "short_trials": Measurement("studies", 2.5, 2),
    "long_trial": Measurement("studies", 1.25, 2),
    "campaign": Measurement("studies", 2, 1),
    "host_input": Measurement("host_input", 4, 5),
    "validation": Measurement("validation", 3, 3),
    "gpu_trial": Measurement("gpu", 2, 1),
    "gpu_study": Measurement("gpu", 3, 1),
}
SHARED_KEYS = {"model.scale", "model.weights"} | {
    f"train.{name}" for name in ("epochs", "batch", "imgsz", "lr", "optimizer")
}
# The user's own would put the benchmark's trials among real ones, or change what is measured.
UNSET = ("ORCHESTRATOR_SITE", "MLFLOW_TRACKING_URI", "RAY_ADDRESS")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    what = f"of {', '.join(MEASUREMENTS)} (default: all), and settings such as data=llvip data.root=PATH"
    parser.add_argument("words", nargs="*", metavar="NAME | key=value", help=what)
    parser.add_argument("--json", type=Path, metavar="FILE", help="for the ratios, their spread and the raw times")
    parser.add_argument("--rounds", type=int, choices=range(1, 101), metavar="N", help="of each measurement")
    parser.add_argument("--seed", type=int, default=0, help="of generated data, and of the first trial")
    parser.add_argument("--small", action="store_true", help="only see that the code runs, the GPU's on a CPU too")
    parser.add_argument("--peer-reuses-actors", action="store_true", help="which Ray Tune does not by default")
    arguments = parser.parse_intermixed_args()
    arguments.overrides = tuple(word for word in arguments.words if "=" in word)
    arguments.names = [word for word in arguments.words if "=" not in word] or list(MEASUREMENTS)
    if unknown := [name for name in arguments.names if name not in MEASUREMENTS]:
        parser.error(f"there is no measurement called {unknown[0]}. Choose from {', '.join(MEASUREMENTS)}.")
    if arguments.seed < 0:
        parser.error("--seed cannot be negative.")
    keys = {override.partition("=")[0] for override in arguments.overrides}
    data_keys = {key for key in keys if key.partition(".")[0] == "data"}
    if data_keys and "data" not in keys:
        parser.error(f"{min(data_keys)} needs data=NAME.")
    if unequal := keys - data_keys - SHARED_KEYS:
        parser.error(
            f"the peer cannot follow {min(unequal)}. It can follow data.* and {', '.join(sorted(SHARED_KEYS))}."
        )
    if keys - data_keys and (fixed := [name for name in arguments.names if MEASUREMENTS[name].module != "studies"]):
        parser.error(f"{fixed[0]} has a fixed protocol, and takes only data.*. Name the measurements to run.")
    return arguments


def measure(arguments: argparse.Namespace, scratch: Path) -> None:
    for name in UNSET:
        os.environ.pop(name, None)
    os.environ |= {"ORCHESTRATOR_CACHE": str(scratch / "cache"), "YOLO_CONFIG_DIR": str(scratch)}
    from benchmarks.speed.hardware import describe_hardware
    from benchmarks.speed.setting import Setting

    setting = Setting(scratch, arguments.overrides, arguments.seed, arguments.small, arguments.peer_reuses_actors)
    results: dict[str, Any] = dict.fromkeys(MEASUREMENTS)
    results |= {"spread": {}, "raw": {}, "hardware": describe_hardware(), "arguments": sys.argv[1:]}
    rows = [["measurement", "ratio", "lowest", "highest", "target"]]

    def save() -> None:
        if arguments.json:
            write_text(arguments.json, json.dumps(results, indent=2))

    save()  # a path that cannot be written fails now
    for name in arguments.names:
        module, target, rounds = MEASUREMENTS[name]
        on_its_device = module != "gpu" or results["hardware"]["gpu"]
        figures = ["no GPU", "", ""]
        if on_its_device or setting.small:
            print(name, file=sys.stderr)
            compare = getattr(import_module(f"benchmarks.speed.{module}"), name)
            comparison = compare(setting, arguments.rounds or (1 if setting.small else rounds))
            results["raw"][name] = asdict(comparison)
        if on_its_device:
            results[name] = comparison.ratio
            results["spread"][name] = [min(comparison.ratios), max(comparison.ratios)]
            figures = [f"{ratio:.2f}" for ratio in (results[name], *results["spread"][name])]
        rows.append([name, *figures, f"{target:g}"])
        save()
    print(format_columns(rows))


def main() -> int:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        try:
            measure(arguments, Path(scratch))
        except (InputError, OSError, ModuleNotFoundError, RuntimeError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
