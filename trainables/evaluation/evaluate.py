"""Evaluating finished weights on one split."""

from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import BaseModel, TypeAdapter

from trainables.detectors.detector import Detector
from trainables.evaluation.coco_files import write_detections, write_truth
from trainables.evaluation.complexity import Complexity
from trainables.evaluation.examples import Example, ExamplePair, example_pairs, show_examples
from trainables.evaluation.predict import Corruption
from trainables.evaluation.scores import Scores, score
from trainables.evaluation.validation import Validation
from trainables.files import write_text

_PAIRS, _EXAMPLES = TypeAdapter(list[ExamplePair]), TypeAdapter(list[Example])


class Evaluation(BaseModel):
    weights_digest: str
    synthetic: bool
    scores: Scores
    complexity: Complexity


@dataclass(frozen=True)
class EvaluationFiles:
    """What an evaluation keeps beside its scores. All trials share `truth` and `example_pairs`."""

    truth: Path
    example_pairs: Path
    detections: Path
    examples: Path


def parse_examples(pairs: bytes, examples: bytes) -> list[tuple[ExamplePair, Example]]:
    return list(zip(_PAIRS.validate_json(pairs), _EXAMPLES.validate_json(examples), strict=True))


def evaluate(
    detector: Detector,
    prepared: Validation,
    device: torch.device,
    corrupt: Corruption | None,
    files: EvaluationFiles,
    *,
    with_examples: bool,
) -> Scores:
    """Score the detector, and keep the two files from which `orchestrator score` gives the same scores."""
    pack, truth = prepared.pack, prepared.truth
    detections = prepared.predict(detector, device, corrupt)
    if not files.truth.exists():
        write_truth(files.truth, truth, pack.split)
    write_detections(files.detections, detections)
    if with_examples:
        if not files.example_pairs.exists():
            write_text(files.example_pairs, _PAIRS.dump_json(example_pairs(pack.split, truth)).decode())
        examples = show_examples(detector, pack, truth, detections, device)
        write_text(files.examples, _EXAMPLES.dump_json(examples).decode())
    return score(truth, detections)
