"""The `orchestrator` command. A subcommand's module is imported only when it runs, so that `--help` is instant."""

import argparse
import atexit
import errno
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper

from orchestrator import __version__
from orchestrator.interrupts import handle_interrupts
from orchestrator.passwords import without_password
from orchestrator.streams import guard_output
from trainables.errors import InputError
from trainables.installed_ultralytics import check_ultralytics
from trainables.storage.patience import StoreError, interrupted

COMMANDS = {
    "sweep": "run a study, or resume it",
    "studies": "list the built-in studies",
    "copy": "copy a built-in study, a search space, the example block or a cluster file, to edit",
    "status": "show how far each study has got, and why any trial failed",
    "report": "write a study's report, also while it runs",
    "ui": "open a study in MLflow",
    "gc": "show the disk space that can be freed, and free it",
    "cloud": "set up AWS for `ray up`, or undo that",
    "check-data": "show what a study would train on, and all that is wrong with it",
    "predict": "run a trial's detector on images or videos",
    "export": "write a trial's detector as ONNX and as an MLflow model",
    "inspect": "count a detector's parameters and GFLOPs, and time it",
    "score": "score COCO detections against COCO labels",
    "compare": "give verdicts for any table of arm, seed and metrics",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 on success, 1 for a failed trial or a run cut short, 2 for bad input."""
    parser = argparse.ArgumentParser(
        prog="orchestrator",
        description="Ablation studies of RGB-infrared object detectors.",
        epilog="commands:\n" + "\n".join(f"  {name:12}{purpose}" for name, purpose in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND")
    parser.add_argument(
        "arguments", nargs=argparse.REMAINDER, help="see `orchestrator COMMAND --help`"
    ).required = False
    parser.add_argument("--version", action="version", version=__version__)
    chosen = parser.parse_args(argv)

    # The libraries make a million objects as they load. Searching them for garbage took a third of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # a job's log is a file

    with guard_output():
        status = _run_and_report_errors(chosen.command, chosen.arguments)
    # Unloading the libraries takes a second, in which a signal must not replace the exit status.
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        atexit.register(signal.signal, signal_number, signal.SIG_IGN)
    return status


def _run_command(name: str, arguments: Sequence[str]) -> int:
    check_ultralytics()
    command = import_module(f"orchestrator.commands.{name.replace('-', '_')}")
    parser = argparse.ArgumentParser(prog=f"orchestrator {name}", description=command.__doc__)
    command.add_arguments(parser)
    status: int = command.run(parser.parse_intermixed_args(arguments))
    sys.stdout.flush()
    return status


def _run_and_report_errors(name: str, arguments: Sequence[str]) -> int:
    try:
        with handle_interrupts():
            return _run_command(name, arguments)
    except InputError as error:
        _print_error(str(error))
        return 2
    except StoreError as error:
        _print_error(f"{error} Nothing that was stored is lost, and the same command goes on.")
        return 1
    except BrokenPipeError:  # as after `| head`
        return 1
    except OSError as error:
        from trainables.storage.disk import DISK_FULL  # too slow for `--help`

        reason = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        if error.errno in DISK_FULL:
            _print_error(f"{reason}. Free some disk space, then run the same command again.")
            return 1
        if isinstance(error, PermissionError) or error.errno == errno.EROFS:
            _print_error(f"{reason}.")
            return 2
        raise
    except KeyboardInterrupt:
        interrupted.set()
        print("Interrupted.", file=sys.stderr)
        return 1


def _print_error(message: str) -> None:
    print(without_password(f"error: {message}"), file=sys.stderr)  # with the prefix, it never reads as one key=URL
