"""A trial with all that a worker needs for it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch
from safetensors import SafetensorError

from trainables.data.dataset import Dataset, Split
from trainables.detectors.detector import Detector
from trainables.detectors.user_model import activate_user_code
from trainables.devices import place
from trainables.errors import InputError
from trainables.evaluation.keys import evaluation_keys
from trainables.evaluation.robustness_tests import TESTS
from trainables.record import TrialRecord
from trainables.spec import TrialSpec, code_fingerprint
from trainables.tensors import Tensors, digest_tensors, load_tensors
from trainables.version import __version__


class DamagedWeightsError(InputError):
    """The stored tensors are not those whose digest the state has."""


@dataclass(frozen=True)
class Trial:
    spec: TrialSpec
    record: TrialRecord
    dataset: Dataset
    pretrained: Tensors | None
    evaluation_keys: dict[str, str]  # by split or robustness test
    planned_version: str = __version__  # of the package in the process that made this object

    def unplanned_code(self) -> list[str]:
        """Where this process's code differs from that of the process that planned the trial."""
        if self.planned_version != __version__:
            return [f"version {__version__}, not {self.planned_version}"]
        code = code_fingerprint(self.spec.model, self.spec.train)
        keys = evaluation_keys(self.dataset, self.evaluation_keys.keys() & TESTS.keys())
        differing = sorted({name for name, _ in code.items() ^ self.spec.code.items()})
        return differing or ([] if keys.items() >= self.evaluation_keys.items() else ["the evaluator"])

    def packs(self, *, training: bool = True) -> list[tuple[Split, int]]:
        """The splits that it works on, each with the size at which it decodes them."""
        names = {"val", *self.evaluation_keys} | ({"train"} if training else set())
        return [
            (split, self.spec.train.imgsz) for name, split in self.dataset.splits.items() if name in names and split
        ]

    def activate_user_code(self, *, strict: bool = False) -> AbstractContextManager[None]:
        """Its detector must be built and run inside."""
        return activate_user_code(self.spec.model, strict=strict)

    def has_intact_weights(self) -> bool:
        try:
            trained_weights(self.record)
        except (FileNotFoundError, SafetensorError, DamagedWeightsError):
            return False
        return True

    def trained_detector(self, device: torch.device) -> Detector:
        detector = place(self.spec.model.build(len(self.dataset.classes), self.spec.seed), device)
        detector.load_state_dict(trained_weights(self.record))
        return detector


def trained_weights(record: TrialRecord) -> Tensors:
    with record.weights_file.on_disk() as path:
        weights, _ = load_tensors(path)
    if digest_tensors(weights) != record.read_state().weights_digest:
        raise DamagedWeightsError(f"{record.weights_file} is damaged. Delete {record.folder} to train the trial again.")
    return weights
