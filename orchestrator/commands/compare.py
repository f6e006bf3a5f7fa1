"""Give verdicts for any table with the columns arm, seed and one or more metrics. It counts as one look, at 5 %."""

import argparse
import math
from collections.abc import Collection
from pathlib import Path

from orchestrator.analysis.conclusions import Conclusions
from orchestrator.analysis.metrics import metric_label, metric_named
from orchestrator.analysis.question import Contrast, Question
from orchestrator.analysis.score_columns import MIN_CERTAIN_FRACTION, choose_metric, get_direction, get_unit
from orchestrator.analysis.spreadsheet import Sheet, read_sheet
from orchestrator.analysis.verdicts import Evidence
from orchestrator.commands.options import add_json, write_json
from orchestrator.planning.layers import suggestion
from orchestrator.report.answer import answer, digits
from orchestrator.report.columns import format_columns
from orchestrator.report.contrasts import conclusions_json, exploratory_table, replicates_are, verdict_table
from orchestrator.report.table import Interval, Mean, Table, number
from trainables.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=Path, metavar="RESULTS.csv")
    parser.add_argument("--reference", required=True, metavar="ARM", help="the arm that the others are compared with")
    parser.add_argument("--metric", help="the column that gives the verdicts; by default mAP50:95 or mAP50")
    parser.add_argument("--margin", type=float, help="in the table's unit; smaller differences are `equivalent`")
    parser.add_argument("--better", choices=("higher", "lower"), help="required unless the metric is a known one")
    parser.add_argument("--unit", choices=("percent", "fraction"), help="required where the scores leave it open")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    path = arguments.table.expanduser()
    try:
        sheet = read_sheet(path.read_text(encoding="utf-8-sig"), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. In a spreadsheet, save it as 'CSV UTF-8'.") from None

    question = _question(sheet, arguments)
    others = dict(sheet.scores)
    scores = others.pop(question.metric)
    unit = get_unit(sheet, question.metric, arguments.unit)
    if unit == "fraction" and (question.margin or 0) >= MIN_CERTAIN_FRACTION:
        raise InputError("The scores are fractions, so --margin should be one too: half a point is 0.005.")
    highest = max(abs(score) for arm_scores in scores.values() for score in arm_scores.values())
    folds = len({own.fold for replicates in sheet.replicates.values() for own in replicates})
    evidence = Evidence(
        scores,
        looks=None,
        test_shares=dict.fromkeys(scores, 1 / (folds - 1) if folds > 1 else 0),  # as in k-fold cross-validation
        percent=100 if unit != "percent" and highest <= 1 else 1,
    )
    conclusions = Conclusions(question, evidence, others)

    for table in (_arm_table(conclusions), verdict_table(conclusions), exploratory_table(conclusions)):
        if table.rows:
            print(f"{format_columns(table.text_rows)}\n{table.caption}\n")
    listed = set().union(*sheet.replicates.values())
    for arm, own in scores.items():
        if missing := sorted(listed - own.keys()):
            print(f"{arm} has no score for {', '.join(map(str, missing))}. Its contrast leaves those out.")
    if unit == "fraction" and not arguments.unit:
        print("No score is above 1, so they are read as fractions. If they are percentages, add --unit percent.")
    print(answer(conclusions))
    write_json(arguments.json, conclusions_json(conclusions))
    return 0


def _question(sheet: Sheet, arguments: argparse.Namespace) -> Question:
    reference = _named(arguments.reference, sheet.replicates, "--reference")
    if len(sheet.replicates) < 2:
        raise InputError(f"{arguments.table} has only the arm {reference}. A comparison takes two.")
    if not (columns := [*sheet.scores, *sheet.notes]):
        raise InputError(f"{arguments.table} has no column of scores. Add one beside arm and seed, such as map.")
    if arguments.metric:
        metric = _named(metric_named(arguments.metric), columns, "--metric")
    else:
        metric = choose_metric(sheet, str(arguments.table))
    if metric in sheet.notes:
        raise sheet.notes[metric]
    if arguments.margin is not None and not 0 < arguments.margin < math.inf:
        raise InputError(f"--margin {arguments.margin:g} should be above 0, in the table's own unit.")
    lower = (arguments.better or get_direction(metric)) == "lower"
    contrasts = tuple(Contrast.between(arm, reference) for arm in sheet.replicates if arm != reference)
    return Question(metric, lower, arguments.margin, contrasts)


def _named(given: str, choices: Collection[str], option: str) -> str:
    for choice in choices:
        if choice.casefold() == given.strip().casefold():
            return choice
    raise InputError(f"{option} {given} is not in the table. {suggestion(given, choices)}")


def _arm_table(conclusions: Conclusions) -> Table:
    spec, unit = digits(conclusions), replicates_are(conclusions)
    header = ["arm", unit, metric_label(conclusions.question.metric), "95 % CI"]
    rows = [
        (arm, number(found.count if found else 0, "d"), Mean.of(found, spec), Interval.of(found, spec))
        for arm, found in conclusions.arms.items()
    ]
    return Table("arms", f"Mean ± SD over {unit}. The intervals cover only what differs between {unit}.", header, rows)
