"""What a search leaves beside its report: each winner as settings, and the study as Optuna's journal."""

import re
import tempfile
import textwrap
from pathlib import Path
from typing import Any

import yaml

from orchestrator.report.search_words import accuracy_label, values_text
from orchestrator.store.study_results import StudyResults

JOURNAL = "optuna.log"


def file_name(results: StudyResults, search: str, stem: str) -> str:
    if len(results.searches) == 1:
        return stem
    readable = {name: re.sub(r"[^\w-]", "_", name)[:40].lower() for name in results.searches}
    is_unique = list(readable.values()).count(readable[search]) == 1
    return f"{stem}-{readable[search]}" + ("" if is_unique else f"-{list(readable).index(search) + 1}")


def winner_files(results: StudyResults) -> dict[str, str]:
    """Their names, by the arm searched."""
    return {name: file_name(results, name, "best") + ".yaml" for name, own in results.searches.items() if own.best}


def search_files(results: StudyResults) -> dict[str, bytes]:
    files = {file: _winner(results, name).encode() for name, file in winner_files(results).items()}
    return files | ({JOURNAL: _journal(results)} if results.searches else {})


def _winner(results: StudyResults, name: str) -> str:
    standing, arm = results.searches[name], results.study.searches[name].arm
    assert standing.best is not None
    data = "synthetic data" if arm.data.synthetic else arm.data.name
    settings = {name: own for name, own in arm.settings.items() if name.startswith(("model.", "train."))}
    gone = {*standing.best.values, *standing.best.dropped}
    beside = {name: own for name, own in (settings | standing.best.implied).items() if name not in gone}
    lines = [
        f"The best of {standing.trials} trials{' so far' if standing.is_running else ''} in {results.study.id}.",
        f"Point {standing.best.number}, for model={arm.settings['model']} on {data}: "
        f"{accuracy_label(standing.settings)} {standing.best.score:.2f}.",
        "Copy this file, and give it to a study, an arm or a command as `include`.",
        "The values were chosen beside these settings, which the file does not set:",
        *textwrap.wrap(values_text(beside), 110),
    ]
    return "".join(f"# {line}\n" for line in lines) + yaml.safe_dump(standing.best.values, sort_keys=False)


def _journal(results: StudyResults) -> bytes:
    from optuna.storages.journal import BaseJournalBackend, JournalFileBackend, JournalStorage

    from orchestrator.search.optuna_study import as_trials, empty_study

    class InMemory(BaseJournalBackend):
        """The file's own backend would wait for the disk after each trial."""

        def __init__(self) -> None:
            self.logs: list[dict[str, Any]] = []

        def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
            return self.logs[log_number_from:]

        def append_logs(self, logs: list[dict[str, Any]]) -> None:
            self.logs += logs

    memory = InMemory()
    for name, search in results.study.searches.items():
        study = empty_study(search.settings, JournalStorage(memory), name)
        study.set_user_attr("data", "synthetic" if search.arm.data.synthetic else search.arm.data.name)
        study.add_trials(as_trials(results.searches[name].points, search.space, search.settings, curves=True))
    with tempfile.TemporaryDirectory() as folder:
        JournalFileBackend(str(path := Path(folder, JOURNAL))).append_logs(memory.logs)
        return path.read_bytes()
