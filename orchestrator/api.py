"""Studies and detectors from Python. Settings are written as on the command line: "seeds=5". See docs/python.md.

Bad input raises InputError. Importing this is instant; each call imports what it needs.
"""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from orchestrator.interrupts import handle_interrupts
from orchestrator.outcome import Outcome
from trainables.errors import InputError
from trainables.installed_ultralytics import check_ultralytics

if TYPE_CHECKING:
    from orchestrator.deployment.loading import load_detector

__all__ = ["InputError", "Outcome", "load_detector", "plan", "report", "run"]


def plan(study: str | os.PathLike[str], *settings: str) -> Outcome:
    """What `run` would train and reuse, and at what cost. The store is left as it is."""
    return _sweep(os.fspath(study), settings, train=False)


def run(study: str | os.PathLike[str], *settings: str) -> Outcome:
    """Train the trials that the store lacks. `study` is a built-in name or a YAML file. The same call resumes.

    Ctrl-C, SIGTERM and SIGHUP stop the trials, and raise KeyboardInterrupt after the report is written.
    """
    return _sweep(os.fspath(study), settings, train=True)


def report(study: str | None = None, *settings: str) -> Outcome:
    """Write a stored study's report, by default the latest run's. The settings are `store` and `mlflow.uri`."""
    check_ultralytics()
    from orchestrator.report.files import write_report
    from orchestrator.report.summary import summarise_results, summarise_stored_trials
    from orchestrator.report.text import format_heading, format_results
    from orchestrator.store.finding import find_study
    from orchestrator.store.study_results import StudyResults

    _, store, log = find_study(study, settings)
    store.create_local()
    results = StudyResults.read(store, log)
    print(f"{format_heading(log.study)}\n\n{format_results(results)}\n", flush=True)
    path = write_report(store, results, afresh=True)
    print(f"Report:  {path}")
    return Outcome(summarise_results(results, path) | {"trials": summarise_stored_trials(store, results)}, True)


def __getattr__(name: str) -> Any:
    if name != "load_detector":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    check_ultralytics()
    from orchestrator.deployment.loading import load_detector

    return load_detector


@handle_interrupts()
def _sweep(name: str, settings: Sequence[str], *, train: bool) -> Outcome:
    check_ultralytics()
    from orchestrator.planning.layers import machine_layers
    from orchestrator.planning.study import resolve_study
    from orchestrator.planning.user_sources import clear_import_cache

    clear_import_cache()  # a notebook's process outlives edits, so each call reads the user's files anew
    study = resolve_study(name, settings, machine_layers())

    from orchestrator.execution.cluster import leave_cluster
    from orchestrator.execution.sweep import Sweep
    from trainables.cache_use import using_cache
    from trainables.data.bucket import mirror_of

    mirror_of.cache_clear()
    with using_cache():
        try:
            sweep = Sweep(study)
            return sweep.run(command=(name, *settings)) if train else sweep.show_plan()
        finally:
            leave_cluster()
