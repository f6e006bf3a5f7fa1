"""One trial's files in the store. docs/store.md describes them."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from trainables.checkpoints import Checkpoints
from trainables.detectors.user_model import UserModel
from trainables.evaluation.evaluate import Evaluation, EvaluationFiles, parse_examples
from trainables.evaluation.examples import Example, ExamplePair
from trainables.spec import TrialSpec
from trainables.storage.lease import Held, Lease, LeaseHeldError
from trainables.storage.place import Place
from trainables.storage.stored_json import as_json, parse_stored, read_stored
from trainables.training.history import Epoch

TRIALS, LEASES = "trials", "leases"


class StoredSpec(BaseModel):
    settings: dict[str, Any]
    seed: int
    data_digest: str
    code: dict[str, str]


class TrialState(BaseModel):
    outcome: Literal["trained", "diverged"] | None = None  # None until training ends
    epochs: list[Epoch] = []
    best_epoch: int | None = None
    weights_digest: str | None = None
    error: str | None = None  # why it diverged, or why the latest attempt failed
    traceback: str | None = None  # only earlier releases wrote it into state.json
    started: float | None = None  # Unix time of the first attempt
    updated: float | None = None
    seconds: float = 0  # summed over all attempts
    device: str | None = None
    versions: dict[str, str] = {}  # of what trained it


@dataclass(frozen=True)
class TrialRecord:
    store: Place
    key: str

    @property
    def folder(self) -> Place:
        return self.store / TRIALS / self.key

    @property
    def lease(self) -> Lease:
        """Held by whoever changes the trial. Leases lie side by side, so one listing tells which trials changed."""
        return Lease(self.store / LEASES / f"{self.key}.json")

    @property
    def spec_file(self) -> Place:
        return self.folder / "spec.json"

    @property
    def state_file(self) -> Place:
        return self.folder / "state.json"

    @property
    def traceback_file(self) -> Place:
        """Of the failure in `TrialState.error`."""
        return self.folder / "traceback.txt"

    @property
    def weights_file(self) -> Place:
        return self.folder / "weights.safetensors"

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder)

    def evaluation_file(self, evaluation_key: str, name: str = "evaluation") -> Place:
        """`name` may also be `detections` or `examples`."""
        return self.folder / "evaluations" / evaluation_key / f"{name}.json"

    def truth_file(self, split_key: str, ending: str = "") -> Place:
        return self.store / "truth" / f"{split_key}{ending}.json"

    def write_spec(self, spec: TrialSpec) -> None:
        stored = StoredSpec(settings=spec.settings(), seed=spec.seed, data_digest=spec.data_digest, code=spec.code)
        if isinstance(spec.model, UserModel):
            for name, content in spec.model.user_class.code.to_stored_files().items():
                (self.folder / "code" / name).write(content)
        self.spec_file.write(as_json(stored))

    def read_spec(self) -> StoredSpec:
        return parse_stored(StoredSpec, self.spec_file.read_existing(), self.spec_file)

    def read_state(self) -> TrialState:
        state = read_stored(TrialState, self.state_file) or TrialState()
        if state.error and (traceback := self.traceback_file.read()):
            return state.model_copy(update={"traceback": traceback.decode(errors="replace")})
        return state

    def write_traceback(self, held: Held, traceback: str | None) -> None:
        """None deletes it."""
        if traceback:
            held.write(self.traceback_file, traceback.encode(errors="backslashreplace"))
        else:
            self.traceback_file.delete()

    def set_error(self, error: str | None, traceback: str | None = None) -> None:
        """For the driver: record a failure that the worker could not, or clear one before another attempt."""
        with suppress(LeaseHeldError), self.lease.take() as held:
            state, now = self.read_state(), time.time()
            if state.error != error and state.outcome != "diverged":
                self.write_traceback(held, traceback)
                changes = {"error": error, "traceback": None, "started": state.started or now, "updated": now}
                held.write(self.state_file, as_json(state.model_copy(update=changes)))

    def read_evaluation(self, evaluation_key: str, weights_digest: str | None) -> Evaluation | None:
        """The stored evaluation, if it is of these very weights."""
        evaluation = read_stored(Evaluation, self.evaluation_file(evaluation_key)) if weights_digest else None
        return evaluation if evaluation and evaluation.weights_digest == weights_digest else None

    @contextmanager
    def evaluating(self, held: Held, evaluation_key: str, split_key: str) -> Iterator[EvaluationFiles]:
        """Scratch files, which are stored afterwards. The keys differ for a robustness test, which shares labels."""
        with tempfile.TemporaryDirectory() as scratch:
            files = EvaluationFiles(*(Path(scratch, name) for name in ("truth", "pairs", "detections", "examples")))
            shared = {files.truth: self.truth_file(split_key), files.example_pairs: self._pairs_file(split_key)}
            for path in [path for path, place in shared.items() if place.exists()]:
                del shared[path]
                path.touch()  # so that it is not made again
            yield files
            for path in filter(Path.exists, shared):
                shared[path].write(path.read_bytes())
            for path in filter(Path.exists, (files.detections, files.examples)):
                held.write(self.evaluation_file(evaluation_key, path.name), path.read_bytes())

    def read_examples(self, test_key: str) -> list[tuple[ExamplePair, Example]]:
        own = self.evaluation_file(test_key, "examples")
        return parse_examples(self._pairs_file(test_key).read_existing(), own.read_existing())

    def _pairs_file(self, split_key: str) -> Place:
        return self.truth_file(split_key, "-examples")
