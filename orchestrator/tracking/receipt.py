"""Knowing that the store's own MLflow database is up to date, without the two seconds that opening it takes."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from orchestrator.store.results import read_results
from orchestrator.store.store import Store
from orchestrator.store.study_record import StudyRecord
from orchestrator.store.study_results import StudyResults
from orchestrator.tracking.address import ARTIFACTS, DATABASE, own_database_uri
from orchestrator.tracking.database import glance
from trainables.digests import digest
from trainables.files import write_text


@dataclass(frozen=True)
class Receipt:
    """For what a study holds at one moment. It is void as soon as the study or its runs change."""

    path: Path
    database: Path | None  # None for a server or another database, which can change unseen
    content: str

    @classmethod
    def of(cls, uri: str, store: Store, record: StudyRecord) -> "Receipt":
        log = record.read_log()
        superseded = [result.stamp for result in read_results(store, log.superseded, curves=False)]
        content = digest(StudyResults.read(store, log, curves=False).digest, superseded, record.reported())
        database = store.local / DATABASE if uri == own_database_uri(store.local) else None
        return cls(record.local / "mirrored", database, content)

    def is_filed(self) -> bool:
        return self.path.exists() and self.path.read_text(errors="replace") == self._text()

    def file(self) -> None:
        if text := self._text():
            write_text(self.path, text)

    def _text(self) -> str | None:
        if self.database is None or not (runs := glance(self.database, self.path.parent.name)):
            return None
        has_artifacts = self.database.with_name(ARTIFACTS).exists()
        return digest(self.content, version("mlflow"), str(self.database), runs, has_artifacts)
