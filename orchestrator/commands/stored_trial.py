"""What the commands `predict` and `export` share: the arguments that name a trial and a folder, and the loading."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.commands.options import add_json, add_overrides
from trainables.errors import InputError

if TYPE_CHECKING:
    from orchestrator.deployment.choice import Choice
    from trainables.inference.trained import TrainedDetector


def add_trial_arguments(parser: argparse.ArgumentParser, out: str) -> None:
    parser.add_argument("trial", metavar="TRIAL", help="a trial's key, or a study's name or id")
    add_overrides(parser, "store=PATH")
    parser.add_argument("--arm", help="of the study; by default, the best on validation")
    parser.add_argument("--seed", type=int, help="of the arm; by default, the best on validation")
    parser.add_argument(
        "--thermal-range",
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="the values that become black and white in thermal images of more than 8 bits; by default, the trial's",
    )
    parser.add_argument(
        "--out",
        type=lambda text: Path(text).expanduser(),
        default=Path(out),
        metavar="FOLDER",
        help=f"by default, {out}",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier run's files in that folder")
    add_json(parser)


def check_json_is_apart(arguments: argparse.Namespace, others: Sequence[Path | None]) -> None:
    """From the command's inputs and its other outputs."""
    for other in filter(None, others if arguments.json else ()):
        if arguments.json.resolve().is_relative_to(other.expanduser().resolve()):
            raise InputError(f"--json {arguments.json} would be written over or into {other}. Give it another name.")


def load_named(
    arguments: argparse.Namespace, overrides: Sequence[str], device: str | None
) -> "tuple[Choice, TrainedDetector]":
    """Prints which trial it is, and why."""
    from orchestrator.deployment.choice import choose_trial
    from orchestrator.deployment.loading import code_caveat, load_choice
    from orchestrator.store.finding import open_store

    if stray := [text for text in overrides if "=" not in text]:
        raise InputError(f"'{stray[0]}' is not a setting. An arm follows --arm, and images follow --rgb and --ir.")
    _, store = open_store(overrides)
    choice = choose_trial(store, arguments.trial, arguments.arm, arguments.seed)
    detector = load_choice(choice, device, tuple(arguments.thermal_range) if arguments.thermal_range else None)
    print(f"{detector.card.title}.\nIt is {choice.reason}.", flush=True)
    if caveat := code_caveat(detector.card):
        print(f"warning: {caveat}", file=sys.stderr)
    return choice, detector
