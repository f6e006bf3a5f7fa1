"""What a study's log says of the study and of its trials. docs/store.md describes the files."""

from datetime import UTC, datetime
from typing import Any, Self

from pydantic import BaseModel

from orchestrator import __version__
from orchestrator.analysis.estimates import Replicate
from orchestrator.analysis.question import Question
from orchestrator.search.settings import SearchSettings
from search_spaces.space import Space


class DataEntry(BaseModel, frozen=True):
    name: str
    label: str
    synthetic: bool
    classes: tuple[str, ...]
    pairs: dict[str, int]  # by split; of the first fold, if there are several
    objects: dict[str, int]
    problems: tuple[str, ...]
    notes: tuple[str, ...] = ()  # how it was read
    folds: tuple[int, ...]  # empty unless they are the replicates
    test_share: float  # test pairs over training pairs, averaged over those folds
    # The values of deep images that become black and white. An older log has them only in `notes`.
    visible_range: tuple[float, float] | None = None
    thermal_range: tuple[float, float] | None = None


class ArmEntry(BaseModel, frozen=True):
    settings: dict[str, Any]  # by dotted name, as users write them
    code: str
    reimplementation: bool
    swept_value: str | None
    data: DataEntry
    point: str | None = None  # for a search's winner, the key of the trial that won


class SearchEntry(BaseModel, frozen=True):
    key: str
    arm: ArmEntry  # at its default settings
    space: Space
    settings: SearchSettings
    reused_across: tuple[str, ...]
    due: bool = False  # the command had still to work on it


class StudyEntry(BaseModel, frozen=True):
    id: str
    name: str
    description: str
    arms: dict[str, ArmEntry]
    question: Question
    swept: str | None  # the setting
    searches: dict[str, SearchEntry] = {}  # by the arm searched. `arms` are those that confirm them, once there are any

    @property
    def all_arms(self) -> list[ArmEntry]:
        return [*self.arms.values(), *(search.arm for search in self.searches.values())]

    @property
    def synthetic(self) -> bool:
        return any(arm.data.synthetic for arm in self.all_arms)

    @property
    def datasets(self) -> list[DataEntry]:
        return list({arm.data.model_dump_json(): arm.data for arm in self.all_arms}.values())

    @property
    def varied_settings(self) -> list[str]:
        """Those in which two arms that both have them differ."""
        values: dict[str, set[str]] = {}
        for arm in self.arms.values():
            for name, value in arm.settings.items():
                values.setdefault(name, set()).add(repr(value))
        return [name for name, own in values.items() if len(own) > 1]


class TrialEntry(BaseModel, frozen=True):
    arm: str
    seed: int
    fold: int | None
    key: str
    code: str  # the digest of the code that was planned; the key ends in another if `reused_across` is not empty
    evaluations: dict[str, str]  # their keys, by split or robustness test
    reused_across: tuple[str, ...]  # the changes that on_code_change=reuse overlooked
    point: str | None = None  # as in its arm

    def __hash__(self) -> int:
        return hash((self.arm, self.seed, self.key))

    @property
    def replicate(self) -> Replicate:
        return Replicate(self.seed, self.fold)

    @property
    def label(self) -> str:
        return f"{self.arm} {self.replicate}"


class Invocation(BaseModel, frozen=True):
    """A command's request for trials. With `looks`, a command makes one for each look."""

    time: datetime
    version: str  # of this package
    command: tuple[str, ...]
    study: StudyEntry
    trials: tuple[TrialEntry, ...]

    @classmethod
    def now(cls, command: tuple[str, ...], study: StudyEntry, trials: tuple[TrialEntry, ...]) -> Self:
        return cls(time=datetime.now(UTC), version=__version__, command=command, study=study, trials=trials)


class LookEntry(BaseModel, frozen=True):
    """A time that verdicts were given."""

    time: datetime
    question: Question
    plan: tuple[int, ...]  # its command's `looks`
    keys: dict[str, tuple[str, ...]]  # the trials seen, by arm
