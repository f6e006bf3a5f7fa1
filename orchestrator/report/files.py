"""Keeping a study's report, with its tables and figures, in step with the store."""

from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock

from orchestrator import __version__
from orchestrator.store.store import Store
from orchestrator.store.study_results import StudyResults
from trainables.digests import digest
from trainables.files import replacing
from trainables.storage.disk import DISK_FULL
from trainables.storage.patience import StoreError


def write_report(store: Store, results: StudyResults, *, afresh: bool = False) -> Path:
    """Unless `afresh`, one that is up to date is left alone: drawing takes seconds."""
    try:
        return _write_report(store, results, afresh=afresh)
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        directory = store.study(results.study.id).report_path.parent
        raise StoreError(f"Cannot write the report in {directory}: {error.strerror}. Free some space.") from None


def _write_report(store: Store, results: StudyResults, *, afresh: bool) -> Path:
    record = store.study(results.study.id)
    folder = record.report_path.parent
    with FileLock(record.local / "report.lock"):
        if afresh:  # a sweep may have ended while this waited for the lock
            results = StudyResults.read(store, record.read_log())
        content = digest(results.digest, __version__)
        if afresh or record.reported() != content:
            from orchestrator.report.page import render_report  # Matplotlib is slow to import

            page, attachments = render_report(store, results)
            files = {folder / name: own for name, own in attachments.items()} | {record.report_path: page.encode()}
            with ExitStack() as stack:  # no file is replaced until all are written, so that they always agree
                for path, data in files.items():
                    stack.enter_context(replacing(path)).write_bytes(data)
            # An outdated table must not be taken for a current one. Files that a user put here are not ours to delete.
            for path in set(record.report_files()) - files.keys():
                path.unlink(missing_ok=True)
            record.mark_reported(content, list(files))
    return record.report_path
