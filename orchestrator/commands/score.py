"""Score COCO detections against COCO labels: mAP overall, by size and by class, and the miss rate. All in percent."""

import argparse
from pathlib import Path

from orchestrator.commands.options import add_json, write_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("truth", type=Path, metavar="TRUTH.json")
    parser.add_argument("detections", type=Path, metavar="DETECTIONS.json")
    parser.add_argument(
        "--match-by", choices=("id", "stem"), help="whether image_id is the truth's id or the stem of its file_name"
    )
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from orchestrator.report.columns import format_columns
    from trainables.evaluation.coco_files import read_truth_and_detections
    from trainables.evaluation.scores import score

    def shown(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.4f}"

    truth, detections = read_truth_and_detections(arguments.truth, arguments.detections, arguments.match_by, print)
    scores = score(truth, detections)
    ignored_count = int(truth.objects[:, 7].sum())
    boxes = f"{len(truth.objects)} labelled boxes" + (f" ({ignored_count} iscrowd or ignore)" if ignored_count else "")
    print(f"{len(truth.image_ids)} images, {boxes}, {len(detections)} detections\n")
    print(format_columns([(name, shown(value)) for name, value in scores.overall.items()]))
    if len(scores.by_class) > 1:
        columns = ("map", "map50", "miss_rate")
        rows = [(name, *(shown(metrics[column]) for column in columns)) for name, metrics in scores.by_class.items()]
        print("\n" + format_columns([("class", *columns), *rows]))
    write_json(arguments.json, scores.as_json())
    return 0
