"""What `orchestrator status` prints."""

from collections.abc import Mapping, Sequence

from orchestrator.report.columns import format_columns
from orchestrator.report.durations import format_duration
from orchestrator.report.status import KINDS, StudyStatus
from orchestrator.store.results import describe_missing_weights

REASONS_SHOWN, LABELS_SHOWN = 5, 3


def format_status(statuses: Sequence[StudyStatus]) -> str:
    rows = [
        (own.id, *(str(own.counts[kind]) for kind in KINDS), _time_text(own), own.last_run[:16].replace("T", " "))
        for own in statuses
    ]
    table = format_columns([("study", *KINDS, "time left", "last run (UTC)"), *rows])
    failures = [_failures_text(status.id, status.failures) for status in statuses if status.failures]
    missing = [
        f"In {status.id}, {describe_missing_weights([trial['trial'] for trial in status.missing_weights])}"
        for status in statuses
        if status.missing_weights
    ]
    return "\n\n".join([table, *failures, *missing])


def _time_text(status: StudyStatus) -> str:
    if not status.counts["running"] and not status.counts["pending"]:
        return "none"
    time = "unknown" if status.seconds_left is None else f"about {format_duration(status.seconds_left)}"
    return time if status.counts["running"] else f"none runs; {time}{' of work' if status.seconds_left else ''}"


def _failures_text(study_id: str, failures: Sequence[Mapping[str, str]]) -> str:
    by_reason: dict[str, list[Mapping[str, str]]] = {}
    for failure in failures:
        by_reason.setdefault(failure["error"], []).append(failure)
    lines = [f"Failed in {study_id}:"]
    for reason, own in list(by_reason.items())[:REASONS_SHOWN]:
        labels = ", ".join(failure["trial"] for failure in own[:LABELS_SHOWN])
        more = f" and {len(own) - LABELS_SHOWN} more" if len(own) > LABELS_SHOWN else ""
        lines += [f"  {labels}{more}: {reason}", f"    see trials/{own[0]['key']}/state.json"]
    if len(by_reason) > REASONS_SHOWN:
        lines.append(f"  and {len(by_reason) - REASONS_SHOWN} more reasons, which --json lists")
    return "\n".join(lines)
