"""The files under truth/, which are derived from a dataset and can be rebuilt from it."""

import json
import tempfile
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from trainables.evaluation.coco_files import write_truth
from trainables.evaluation.examples import Example, ExamplePair, example_pairs
from trainables.evaluation.truth import Truth
from trainables.record import TrialRecord
from trainables.storage.place import Place
from trainables.trial import Trial


def read_truth_json(file: Place) -> Any:
    """Return the parsed file, or None if it is missing or truncated."""
    try:
        return json.loads(file.read() or b"")
    except ValueError:
        return None


def read_examples(record: TrialRecord, test_key: str) -> list[tuple[ExamplePair, Example]]:
    """Return the trial's example pairs, or none if one of their files is missing or truncated."""
    try:
        return record.read_examples(test_key)
    except (FileNotFoundError, ValueError):
        return []


def rebuild_truth(trial: Trial, split_name: str) -> bool:
    """Write the split's files that are missing or truncated. Return whether there were any."""
    key, split = trial.evaluation_keys[split_name], trial.dataset.splits[split_name]
    labels_file, examples_file = trial.record.truth_file(key), trial.record.truth_file(key, "-examples")
    needs_labels = read_truth_json(labels_file) is None
    needs_examples = split_name == "test" and read_truth_json(examples_file) is None
    if not needs_labels and not needs_examples:
        return False
    truth = Truth.of_split(split, trial.dataset.classes)
    if needs_labels:
        with tempfile.TemporaryDirectory() as directory:
            write_truth(path := Path(directory, "truth.json"), truth, split)
            labels_file.write(path.read_bytes())
    if needs_examples:
        examples_file.write(TypeAdapter(list[ExamplePair]).dump_json(example_pairs(split, truth)))
    return True
