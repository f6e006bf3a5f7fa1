"""A cluster's folder on this machine: its files, and a record of the last set-up."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from orchestrator.cloud.changes import Changes
from trainables.digests import digest
from trainables.errors import InputError
from trainables.files import write_text

RECORD = "setup.json"


class Record(BaseModel):
    """The choices, so that a later command need give only what changes."""

    name: str | None = None
    account: str | None = None
    region: str | None = None
    bucket: str | None = None
    vpc: str | None = None
    image: str | None = None
    ssh_ranges: tuple[str, ...] = ()
    site: dict[str, Any] = {}
    written: dict[str, str] = {}  # each file's digest as we made it, which tells the user's edits from our own


def read_record(folder: Path) -> Record:
    try:
        return Record.model_validate_json((folder / RECORD).read_bytes())
    except FileNotFoundError:
        return Record()
    except NotADirectoryError:
        raise InputError(f"{folder} is not a folder. Give another --folder.") from None
    except ValidationError:
        raise InputError(f"{folder / RECORD} is damaged. Delete it, and give all the options again.") from None


def plan_files(plan: Changes, folder: Path, texts: Mapping[str, str], chosen: Record, *, overwrite: bool) -> None:
    last = read_record(folder)
    for name, text in texts.items():
        path = folder / name
        present = path.read_text(encoding="utf-8", errors="replace") if path.exists() else None
        if present == text:
            continue
        if present is None or digest(present) == last.written.get(name):
            plan.add(f"Write {path}", write_text, path, text)
        elif overwrite:
            plan.add(f"Write {path}, over your edits", write_text, path, text)
        elif digest(text) != last.written.get(name):
            beside = path.with_name(f"{name}.new")
            plan.add(f"Write {beside}", write_text, beside, text)
            plan.notes.append(f"{path} has your edits, and stays. Bring in what {beside} changes, or use --overwrite.")
    record = chosen.model_copy(update={"written": {name: digest(text) for name, text in texts.items()}})
    if record != last:
        plan.add(
            f"Note your choices in {folder / RECORD}", write_text, folder / RECORD, record.model_dump_json(indent=1)
        )
