"""What all the commands of one study add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from orchestrator.analysis.estimates import Replicate
from orchestrator.store.entries import ArmEntry, Invocation, LookEntry, SearchEntry, StudyEntry, TrialEntry


@dataclass(frozen=True)
class StudyLog:
    invocations: Sequence[Invocation]  # the oldest first, as are the looks
    look_entries: Sequence[LookEntry]
    kindred_looks: Sequence[LookEntry]  # of studies with this name: adding an arm to a file does not undo a look
    kindred_invocations: Sequence[Invocation] = ()

    @property
    def study(self) -> StudyEntry:
        return self.invocations[-1].study

    @cached_property
    def trials(self) -> list[TrialEntry]:
        """One for each arm and replicate ever asked for, under the latest command's code and winners."""
        reusing: dict[str, bool] = {}  # whether the latest command on each arm accepted trials of older code
        for invocation in self.invocations:
            reusing |= {entry.arm: False for entry in invocation.trials}
            reusing |= {entry.arm: True for entry in invocation.trials if entry.reused_across}
        current: dict[tuple[str, Replicate], TrialEntry] = {}
        for entry in self.entries:
            arm = self.study.arms.get(entry.arm)
            is_current = arm is not None and (entry.code, entry.point) == (arm.code, arm.point)
            if is_current and (reusing[entry.arm] or not entry.reused_across):
                place = entry.arm, entry.replicate
                current[place] = _with_earlier_tests(entry, current.get(place))
        return list(current.values())

    @cached_property
    def superseded(self) -> list[TrialEntry]:
        """Those that a change of code, or a search's later winner, has replaced or outdated."""
        current = {entry.key for entry in self.trials}
        return list({entry.key: entry for entry in self.entries if entry.key not in current}.values())

    @cached_property
    def arm_entries(self) -> dict[tuple[str, str], ArmEntry]:
        """By its name and a trial's key: the arm as it was when that trial was last asked for."""
        return {(entry.arm, entry.key): own.study.arms[entry.arm] for own in self.invocations for entry in own.trials}

    @cached_property
    def searches(self) -> dict[str, tuple[str, SearchEntry]]:
        """By key, each with its arm's name; also those that a change of code has replaced."""
        return {own.key: (name, own) for asked in self.invocations for name, own in asked.study.searches.items()}

    @cached_property
    def first_asked(self) -> dict[str, float]:
        """The Unix time, by trial key."""
        return {entry.key: own.time.timestamp() for own in reversed(self.invocations) for entry in own.trials}

    @property
    def commands(self) -> list[tuple[str, ...]]:
        return [command for command, _ in groupby(invocation.command for invocation in self.invocations)]

    @property
    def entries(self) -> list[TrialEntry]:
        return [entry for invocation in self.invocations for entry in invocation.trials]


def _with_earlier_tests(entry: TrialEntry, earlier: TrialEntry | None) -> TrialEntry:
    """A command that asks for no robustness test does not take earlier ones out of the report."""
    if earlier is None or (earlier.key, earlier.evaluations["test"]) != (entry.key, entry.evaluations["test"]):
        return entry
    return entry.model_copy(update={"evaluations": earlier.evaluations | entry.evaluations})
