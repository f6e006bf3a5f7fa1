"""One study's files in the store: its log, its timing and its report."""

import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from orchestrator.passwords import redact_stored_json
from orchestrator.store.entries import Invocation, LookEntry, TrialEntry
from orchestrator.store.index import Index
from orchestrator.store.study_log import StudyLog
from trainables.errors import InputError
from trainables.evaluation.latency import Timing
from trainables.files import write_text
from trainables.storage.place import Place
from trainables.storage.stored_json import as_json, parse_stored, read_stored

FOLDERS = {Invocation: "invocations", LookEntry: "looks"}
LOG_FILE = re.compile(r"(?P<study>[^/]+)/(?P<kind>invocations|looks)/(?P<name>[^/]+\.json)")


class StoredTiming(BaseModel, frozen=True):
    trials: dict[str, str]  # the key of the trial that was timed, by arm
    timing: Timing


class _Reported(BaseModel, frozen=True):
    digest: str | None = None
    files: list[str] = []


@dataclass(frozen=True)
class StudyRecord:
    studies: Place
    id: str
    local: Path  # for its report
    index: Index
    warn: Callable[[str], None]  # of a damaged file in a study's log

    @property
    def folder(self) -> Place:
        return self.studies / self.id

    @property
    def report_path(self) -> Path:
        """Its tables and figures are in folders beside it."""
        return self.local / "report" / "report.html"

    def mark_reported(self, content_digest: str, files: Iterable[Path]) -> None:
        names = [str(path.relative_to(self.report_path.parent)) for path in files]
        write_text(self.local / "report.json", _Reported(digest=content_digest, files=names).model_dump_json(indent=1))

    def invalidate_report(self) -> None:
        """Make the next sweep draw the report again, although no result has changed."""
        if files := self.report_files():
            self.mark_reported("", files)

    def reported(self) -> str | None:
        """The digest of what the report shows, if all its files are there."""
        return self._reported().digest if all(path.exists() for path in self.report_files()) else None

    def report_files(self) -> list[Path]:
        return [self.report_path.parent / name for name in self._reported().files]

    def _reported(self) -> _Reported:
        with suppress(FileNotFoundError, ValidationError):
            return _Reported.model_validate_json((self.local / "report.json").read_bytes())
        return _Reported()

    def write_timing(self, stored: StoredTiming) -> None:
        (self.folder / "timing.json").write(as_json(stored))

    def read_timing(self, trials: Iterable[TrialEntry]) -> Timing | None:
        """The latest timing, of those arms whose timed trial is among `trials`."""
        if (stored := self._stored_timing()) is None:
            return None
        arms = {entry.arm for entry in trials if stored.trials.get(entry.arm) == entry.key}
        times = {arm: time for arm, time in stored.timing.milliseconds.items() if arm in arms}
        return stored.timing.model_copy(update={"milliseconds": times}) if times else None

    def read_latencies(self) -> dict[str, float]:
        """In milliseconds, by the key of the trial that was timed."""
        stored = self._stored_timing()
        return {stored.trials[arm]: time for arm, time in stored.timing.milliseconds.items()} if stored else {}

    def _stored_timing(self) -> StoredTiming | None:
        with suppress(InputError):  # the next sweep measures a truncated timing again
            return read_stored(StoredTiming, self.folder / "timing.json")
        return None

    def append(self, entry: Invocation | LookEntry) -> None:
        """A file each, so that commands that run at once never overwrite each other."""
        name = f"{entry.time:%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:8]}.json"
        (self.folder / FOLDERS[type(entry)] / name).write(as_json(entry))

    def read_log(self) -> StudyLog:
        logs = read_logs(self.studies, f"{_readable(self.id)}-", self.index, self.warn, only=self.id)
        return logs[self.id]


def read_logs(
    studies: Place, beginning: str, index: Index, warn: Callable[[str], None], only: str | None = None
) -> dict[str, StudyLog]:
    """By id, of the studies whose id has this beginning, or of `only` one of them. The latest run comes last.

    A damaged invocation is skipped. Skipping a look would overstate a verdict's significance, so the studies that
    count a damaged look are left out, or raise InputError if asked for as `only`.
    """
    matches = {own: match for own in studies.files(beginning) if (match := LOG_FILE.fullmatch(own.name))}
    files = sorted(matches, key=lambda own: matches[own]["name"])
    invocations: dict[str, list[Invocation]] = {only: []} if only else {}
    looks: dict[str, dict[str, list[LookEntry]]] = defaultdict(lambda: defaultdict(list))  # by name, then by id
    unreadable_names = set()
    for own, text in zip(files, map(redact_stored_json, index.read_all(studies, files)), strict=True):
        study, file = matches[own]["study"], studies / own.name
        try:
            if matches[own]["kind"] == "looks":
                looks[_readable(study)][study].append(parse_stored(LookEntry, text, file))
            else:
                invocation = parse_stored(Invocation, text, file)
                invocations[study] = [*invocations.pop(study, ()), invocation]
        except InputError as error:
            if matches[own]["kind"] == "invocations":
                warn(
                    f"{file} is damaged, and is skipped. Its trials are still stored: run the sweep of {study} again "
                    "to list and reuse them, then delete that file."
                )
            elif only is None:
                warn(f"{error} Until then, {_readable(study)} is skipped.")
                unreadable_names.add(_readable(study))
            elif _readable(only) == _readable(study):
                raise

    def log(study: str) -> StudyLog:
        kin = looks[_readable(study)]
        kindred_looks = [look for other in kin if other != study for look in kin[other]]
        others = [other for other in invocations if other != study and _readable(other) == _readable(study)]
        kindred_invocations = [invocation for other in others for invocation in invocations[other]]
        return StudyLog(invocations[study], kin[study], kindred_looks, kindred_invocations)

    selected = [only] if only else invocations
    return {study: log(study) for study in selected if _readable(study) not in unreadable_names}


def _readable(study_id: str) -> str:
    return study_id.rpartition("-")[0]
