"""What a trial's files say at one moment, for one trial or for thousands."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from orchestrator.store.file_versions import STATE_FILE, WEIGHTS_FILE, FileVersions, get_file_versions
from orchestrator.store.index import FEW, Index
from trainables.evaluation.evaluate import Evaluation
from trainables.evaluation.scores import Curves
from trainables.record import LEASES, TRIALS, TrialRecord, TrialState
from trainables.storage.place import Place


class Glimpse(BaseModel):
    state: TrialState = TrialState()
    epoch_count: int = 0
    evaluations: dict[str, Evaluation | None] = {}  # those that were looked for, by key
    running: bool = False
    version: str | None = None  # of its lease, if no command can change the trial without changing that
    file_versions: FileVersions = {}  # these change when a user deletes or edits a file
    weights_missing: bool = False  # its state says trained

    @property
    def has_progress(self) -> bool:
        """Whether a sweep would resume or reuse it, instead of training from epoch 0."""
        return bool(self.epoch_count or self.state.outcome) and not self.weights_missing

    def brief(self) -> Self:
        none = {"curves": Curves(precision=[], miss_rate=[])}
        evaluations = {
            key: own and own.model_copy(update={"scores": own.scores.model_copy(update=none)})
            for key, own in self.evaluations.items()
        }
        state = self.state.model_copy(update={"epochs": [], "traceback": None})
        return self.model_copy(update={"state": state, "evaluations": evaluations})


def read_glimpse(
    record: TrialRecord, evaluation_keys: Collection[str], file_versions: FileVersions | None = None
) -> Glimpse:
    """`file_versions` must be from before this call, so that a concurrent change invalidates the index entry."""
    file_versions = file_versions or get_file_versions(record.store, {record.key: evaluation_keys})[record.key]
    # The lease is read before the state: a trial that ends in between then reads as finished, never as abandoned.
    claim, version = record.lease.read()
    state = record.read_state()
    evaluations = {key: record.read_evaluation(key, state.weights_digest) for key in evaluation_keys}
    return Glimpse(
        state=state,
        epoch_count=len(state.epochs),
        evaluations=evaluations,
        running=claim is not None and claim.is_live,
        version=None if claim and claim.expires else version or "",  # one that only lapsed may yet write
        file_versions=file_versions,
        # The weights may have been written since `file_versions` was listed.
        weights_missing=state.outcome == "trained"
        and not (file_versions[WEIGHTS_FILE] or record.weights_file.exists()),
    )


class Glimpses:
    """A trial is read again only if its lease, state, weights or evaluations have a new version."""

    def __init__(self, root: Place, index: Index) -> None:
        self._root, self._index = root, index
        self._whole: dict[str, Glimpse] = {}  # by key: what the index holds only in brief

    def read(self, wanted: Mapping[str, Collection[str]], *, curves: bool) -> dict[str, Glimpse]:
        """`wanted` has the keys of evaluations, by trial."""
        found, file_versions = self._unchanged(wanted, curves=curves) if len(wanted) > FEW else ({}, {})
        missing = [key for key in wanted if key not in found]
        fresh = self._root.for_each(
            lambda key: read_glimpse(TrialRecord(self._root, key), wanted[key], file_versions.get(key)), missing
        )
        for key, glimpse in zip(missing, fresh, strict=True):
            found[key] = glimpse
            if glimpse.version is not None and glimpse.state.started:
                self._note(key, glimpse.version, glimpse.brief())
                self._whole |= {key: glimpse} if curves else {}
        return found

    def _unchanged(
        self, wanted: Mapping[str, Collection[str]], *, curves: bool
    ) -> tuple[dict[str, Glimpse], dict[str, FileVersions]]:
        """Return the trials that need not be read, and the file versions of all."""
        steps: list[Callable[[], Any]] = [
            (self._root / LEASES).files,
            lambda: get_file_versions(self._root, wanted),
            self._index.load,
        ]
        leases, file_versions, _ = self._root.for_each(lambda step: step(), steps)
        lease_versions = {lease.name.removesuffix(".json"): lease.version for lease in leases}
        found = {}
        for key, files in file_versions.items():
            version = lease_versions.get(key, "")  # a trial of format 1 has no lease
            known = self._whole.get(key) if curves else self._noted(key, version)
            if not version and not files[STATE_FILE]:
                found[key] = Glimpse()
            elif known and known.version == version and files.items() <= known.file_versions.items():
                found[key] = known
        return found, file_versions

    def _noted(self, key: str, version: str) -> Glimpse | None:
        with suppress(ValidationError):
            if text := self._index.get(f"{TRIALS}/{key}", version):
                return Glimpse.model_validate_json(text)
        return None

    def _note(self, key: str, version: str, brief: Glimpse) -> None:
        earlier = self._noted(key, version)  # another study may score it on other data
        if earlier and earlier.file_versions.get(STATE_FILE) == brief.file_versions[STATE_FILE]:
            brief.evaluations = earlier.evaluations | brief.evaluations
            brief.file_versions = earlier.file_versions | brief.file_versions
        self._index.put(f"{TRIALS}/{key}", version, brief.model_dump_json(exclude_defaults=True))
