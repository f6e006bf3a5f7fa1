"""What a study's MLflow experiment holds beside its trials: the layout of its table, and the summary."""

import json

from orchestrator.report.headline import headline
from orchestrator.report.remarks import remarks
from orchestrator.report.table_formats import escape_markdown
from orchestrator.store.entries import StudyEntry
from orchestrator.store.study_results import StudyResults
from orchestrator.tracking.address import VIEW_TAG
from orchestrator.tracking.annotations import NOTE_FOOTER
from orchestrator.tracking.run_content import MAX_TEXT, searched_column

MOST_VARIED_COLUMNS = 12


def experiment_tags(study: StudyEntry) -> dict[str, str]:
    folds = ["data.fold"] if any(data.folds for data in study.datasets) else []
    searched = {name: own for search in study.searches.values() for name, own in search.space.dimensions.items()}
    worded = [name for name, own in searched.items() if not own.numeric]
    params = dict.fromkeys(
        ["arm", "seed", *folds, *(worded if searched else study.varied_settings)[:MOST_VARIED_COLUMNS]]
    )
    metrics = dict.fromkeys([f"test/{study.question.metric}", "test/map", "test/map50", "best_val/map", "gflops"])
    numbers = [searched_column(name) for name, own in searched.items() if own.numeric]
    columns = [*(f"params.`{name}`" for name in params), *(["tags.`trial_status`"] if searched else [])]
    columns += [f"metrics.`{name}`" for name in (*numbers, *metrics)]
    view = {
        "selectedColumns": columns,
        "columnOrder": ["attributes.`Run Name`", *columns],
        "runsHiddenMode": "SHOWALL",  # charts would show only the first ten runs
    }
    return {
        "mlflow.experimentKind": "custom_model_development",
        VIEW_TAG: json.dumps(view),
        "synthetic": str(study.synthetic).lower(),
    }


def summary_note(results: StudyResults) -> str:
    """MLflow shows it as Markdown."""
    lines = [headline(results), *remarks(results), NOTE_FOOTER]
    return "\n\n".join(map(escape_markdown, lines))[:MAX_TEXT]
