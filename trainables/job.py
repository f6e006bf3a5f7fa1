"""A trial as it is sent to a worker, and what the worker sends back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from trainables.detectors.user_model import UserModel
from trainables.digests import digest
from trainables.faults import Fault
from trainables.gpu_memory import GpuMemory
from trainables.pulse import HANG_SECONDS
from trainables.record import TrialRecord, TrialState
from trainables.spec import TrialSpec
from trainables.trial import Trial
from trainables.user_code import UserFile


@dataclass(frozen=True)
class Word:
    """One message from a worker. On S3, the store may not yet hold its `state`."""

    node: str = ""
    device: str = ""
    costs: dict[str, float] = field(default_factory=dict)
    state: TrialState | None = None
    memory: GpuMemory | None = None
    last: bool = False
    fault: Fault | None = None
    error: str | None = None
    traceback: str | None = None
    crash_log: str | None = None  # a path on its node, which gets the stacks if the worker dies in user code


@dataclass(frozen=True)
class Job:
    """Without its dataset and weights, which the worker has from a template."""

    name: str  # by which the driver knows it
    template: str
    spec: TrialSpec
    record: TrialRecord
    evaluation_keys: dict[str, str]
    measure: tuple[str, ...] = ()  # the costs to report before it trains
    may_replay: bool = True  # its steps from a CUDA graph
    # The rest is set for each attempt.
    holder: str | None = None  # of its lease
    cpus: float = 1
    gpus: float = 0
    hang_seconds: float = HANG_SECONDS
    omitted_files: dict[str, str] = field(default_factory=dict)  # digests by name, of user files that a template has

    @classmethod
    def of(cls, name: str, trial: Trial, measure: tuple[str, ...] = ()) -> Self:
        return cls(name, template_name(trial), trial.spec, trial.record, trial.evaluation_keys, measure)

    def omit_files(self, templates: Iterable[Trial]) -> Self:
        """Tune keeps several serialised copies of every job, so a job leaves out the content that templates have."""
        shared = get_file_contents(templates)
        omitted = {file.name: file.digest for file in get_user_files(self.spec) if file.digest in shared}
        return replace(self, spec=_replace_contents(self.spec, dict.fromkeys(omitted, b"")), omitted_files=omitted)

    def trial(self, templates: Mapping[str, Trial], contents: Mapping[str, bytes]) -> Trial:
        """`contents` are the templates' user files, by digest."""
        spec = _replace_contents(self.spec, {name: contents[value] for name, value in self.omitted_files.items()})
        return replace(templates[self.template], spec=spec, record=self.record, evaluation_keys=self.evaluation_keys)


def get_user_files(spec: TrialSpec) -> tuple[UserFile, ...]:
    return spec.model.user_class.code.files if isinstance(spec.model, UserModel) else ()


def get_file_contents(templates: Iterable[Trial]) -> dict[str, bytes]:
    return {file.digest: file.content for trial in templates for file in get_user_files(trial.spec)}


def _replace_contents(spec: TrialSpec, contents: Mapping[str, bytes]) -> TrialSpec:
    if not contents or not isinstance(spec.model, UserModel):
        return spec
    code = spec.model.user_class.code
    files = tuple(replace(file, content=contents.get(file.name, file.content)) for file in code.files)
    return replace(spec, model=spec.model.with_code(replace(code, files=files)))


def template_name(trial: Trial) -> str:
    """Equal for trials that have the same data and pretrained weights."""
    dataset = trial.dataset
    return digest(dataset.training_digest, dataset.test.digest, dataset.classes, trial.spec.pretrained_digest)
