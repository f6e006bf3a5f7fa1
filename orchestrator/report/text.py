"""What a sweep prints."""

from collections.abc import Collection, Sequence
from pathlib import Path

from orchestrator.report.columns import format_columns
from orchestrator.report.contrasts import verdict_table
from orchestrator.report.headline import headline
from orchestrator.report.remarks import remarks
from orchestrator.report.score_tables import results_table, robustness_table
from orchestrator.report.search_files import winner_files
from orchestrator.report.search_tables import leaders_table, shown_searches
from orchestrator.report.search_words import range_text
from orchestrator.store.entries import DataEntry, StudyEntry
from orchestrator.store.results import TrialResult
from orchestrator.store.study_results import StudyResults

PROBLEMS_SHOWN = 3


def format_heading(study: StudyEntry) -> str:
    lines = [f"{study.name}: {study.description}" if study.description else study.name]
    for data in study.datasets:
        lines.append(f"Data: {_describe_data(data)}")
        lines += [f"  {line}" for line in (*data.notes, *data.problems[:PROBLEMS_SHOWN])]
        if len(data.problems) > PROBLEMS_SHOWN:
            lines.append("  and more problems, which the report and `orchestrator check-data` list")
    return "\n".join(lines)


def _describe_data(data: DataEntry) -> str:
    splits = ", ".join(f"{split} {pairs} pairs / {data.objects[split]} objects" for split, pairs in data.pairs.items())
    folds = f", in the first of {len(data.folds)} folds" if data.folds else ""
    return f"{data.label}{' (synthetic)' if data.synthetic else ''}{folds}: {splits}"


def format_plan(results: Sequence[TrialResult]) -> str:
    def action(result: TrialResult) -> str:
        if result.weights_missing:
            return "train again: its weights are missing"
        if result.settled:
            return "reuse" if result.status == "finished" else "diverged before; not trained again"
        if result.state.outcome == "trained":
            return "reuse the weights, evaluate again"
        return f"resume after epoch {result.epoch_count}" if result.epoch_count else "train"

    rows = [(result.entry.label, result.entry.key, action(result)) for result in results]
    return format_columns([("trial", "key", "plan"), *rows])


def format_results(results: StudyResults) -> str:
    tables = results_table(results), robustness_table(results), verdict_table(results.conclusions)
    leaders = {search.name: leaders_table(search) for search in shown_searches(results)}
    blocks = [f"Search of {name}:\n{format_columns(table.text_rows)}" for name, table in leaders.items() if table.rows]
    blocks += [format_columns(table.text_rows) for table in tables if table.rows]
    return "\n\n".join(filter(None, [*blocks, "\n".join(remarks(results)), headline(results)]))


def format_spaces(study: StudyEntry, arms: Collection[str]) -> str:
    rows = [
        (name, setting, range_text(dimension))
        for name, search in study.searches.items()
        if name in arms
        for setting, dimension in search.space.dimensions.items()
    ]
    return format_columns([("arm", "searches", "over"), *rows]) if rows else ""


def format_winner_files(results: StudyResults, report: Path) -> str:
    return "".join(f"Best:    {report.with_name(name)}\n" for name in winner_files(results).values())
