"""What `check-data` prints, and its `--json`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from orchestrator.report.columns import format_columns
from trainables.data.dataset import NO_BOXES, Dataset, Split
from trainables.data.problems import Problem, by_kind

SIZES = {"small": 32**2, "medium": 96**2, "large": np.inf}  # COCO's, by the area below which an object is one
PROBLEMS_SHOWN = 3


def format_check(name: str, dataset: Dataset, problems: Sequence[Problem]) -> str:
    counts = [_by_class(split, dataset.classes) for split in dataset.splits.values()]
    sizes = [_by_size(split) for split in dataset.splits.values()]
    rows: list[tuple[Any, ...]] = [
        ("pairs", *map(len, dataset.splits.values())),
        ("  without objects", *(sum(not len(own.boxes) for own in split.pairs) for split in dataset.splits.values())),
        ("objects", *(split.objects for split in dataset.splits.values())),
        *((f"  {label}", *(own[label] for own in counts)) for label in dataset.classes),
        *((f"{size} objects", *(own[size] for own in sizes)) for size in SIZES),
    ]
    table = format_columns([("", *dataset.splits), *((label, *(f"{own:,}" for own in row)) for label, *row in rows)])
    lines = []
    for kind, own in by_kind(problems).items():
        lines += [f"{sum(problem.amount for problem in own):,} {kind}"]
        lines += [f"  {problem.text}" for problem in own[:PROBLEMS_SHOWN]] + ["  …"] * (len(own) > PROBLEMS_SHOWN)
    heading = "\n".join([f"{name}{' (synthetic)' if dataset.synthetic else ''}", *dataset.notes])
    return "\n\n".join([heading, table, "\n".join(lines) or "Nothing was dropped, clipped or renamed."])


def summarise_check(dataset: Dataset, problems: Sequence[Problem]) -> dict[str, object]:
    return {
        "synthetic": dataset.synthetic,
        "classes": dataset.classes,
        "splits": {
            name: {
                "pairs": len(split),
                "objects": split.objects,
                "by_class": _by_class(split, dataset.classes),
                "by_size": _by_size(split),
            }
            for name, split in dataset.splits.items()
        },
        "notes": dataset.notes,
        "problems": [problem.text for problem in problems],
        "problem_counts": {kind: sum(problem.amount for problem in own) for kind, own in by_kind(problems).items()},
    }


def _by_class(split: Split, classes: Sequence[str]) -> dict[str, int]:
    labels = np.concatenate([NO_BOXES, *(pair.boxes for pair in split.pairs)])[:, 0].astype(int)
    return dict(zip(classes, np.bincount(labels, minlength=len(classes)).tolist(), strict=True))


def _by_size(split: Split) -> dict[str, int]:
    boxes = np.concatenate([NO_BOXES, *(pair.boxes for pair in split.pairs)])
    kinds = np.digitize((boxes[:, 3:] - boxes[:, 1:3]).prod(axis=1), list(SIZES.values()))
    return dict(zip(SIZES, np.bincount(kinds, minlength=len(SIZES)).tolist(), strict=True))
