"""Arguments that several commands share."""

import argparse
import json
import os
from contextlib import suppress
from pathlib import Path

from trainables.errors import InputError
from trainables.storage.patience import StoreError


def add_overrides(parser: argparse.ArgumentParser, example: str) -> None:
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value", help=f"settings, such as {example}")


def add_study(parser: argparse.ArgumentParser, default: str = "the latest run") -> None:
    parser.add_argument("study", nargs="?", metavar="STUDY", help=f"a study's name or id; by default, {default}")
    add_overrides(parser, "store=PATH")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", type=_writable, metavar="FILE", help="also write the results to FILE")


def write_json(path: Path | None, content: object) -> None:
    """Write in place, since `path` may be a pipe or /dev/stdout. After a failure, a file is as it was before."""
    if path is None:
        return
    text = json.dumps(content, indent=1, allow_nan=False) + "\n"
    existed = os.path.lexists(path)
    previous_content = path.read_bytes() if path.is_file() and os.access(path, os.R_OK) else None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except BrokenPipeError:
        raise
    except OSError as error:
        with suppress(OSError):
            if previous_content is not None:
                path.write_bytes(previous_content)
            elif not existed:
                path.unlink()
        raise StoreError(
            f"Cannot write --json {path}: {error.strerror}. Free some space, or give another path."
        ) from None


def _writable(text: str) -> Path:
    """Checked now, not after the night's training."""
    path = Path(text).expanduser().absolute()
    if "working_dir_files" in path.parts:  # where `ray job submit --working-dir` unpacks its copy
        raise InputError(
            f"--json {text} is inside the job's working directory, which Ray deletes. Give an absolute path."
        )
    nearest = next(place for place in (path, *path.parents) if place.exists())
    if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write --json {text}. Give the path of a file in a folder that you may write to.")
    return path
