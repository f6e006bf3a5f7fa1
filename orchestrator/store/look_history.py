"""What was seen of a study's test scores, and when, in terms of its current arms."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import pairwise

from orchestrator.analysis.estimates import Replicate
from orchestrator.analysis.looks import Look, Progress, Replicates
from orchestrator.store.entries import Invocation, LookEntry, StudyEntry, TrialEntry
from orchestrator.store.study_log import StudyLog
from trainables.keys import recipe_of

Lineage = tuple[str, Replicate]  # equal for a trial and for those that supersede it


def build_look_history(log: StudyLog, finish_times: Mapping[str, float]) -> list[Look | Progress]:
    """Return the events in order of time. `finish_times` are the Unix times of the finished trials, by key.

    Trials are matched by content, so the history survives adding, removing and renaming arms.
    """
    invocations = sorted([*log.invocations, *log.kindred_invocations], key=lambda invocation: invocation.time)
    index = _TrialIndex(log, invocations)
    events: list[tuple[datetime, Look | Progress]] = [
        (entry.time, index.resolve_look(entry)) for entry in (*log.look_entries, *log.kindred_looks)
    ]
    for invocation, following in pairwise(invocations):
        deadline = following.time.timestamp()
        finished = index.get_replicates(key for key, time in finish_times.items() if time < deadline)
        events.append((following.time, Progress(index.resolve_request(invocation), finished)))
    return [event for _, event in sorted(events, key=lambda item: item[0])]


class _TrialIndex:
    def __init__(self, log: StudyLog, invocations: Iterable[Invocation]) -> None:
        self._current: dict[str, list[TrialEntry]] = defaultdict(list)  # by key; identical arms share one
        for entry in log.trials:
            self._current[entry.key].append(entry)
        self._arms: dict[Lineage, set[str]] = defaultdict(set)
        for invocation in log.invocations:
            for entry in invocation.trials:
                self._arms[_get_lineage(invocation.study, entry)].add(entry.arm)
        self._versions: dict[str, dict[Lineage, str]] = defaultdict(dict)  # by key
        for invocation in invocations:
            for entry in invocation.trials:
                lineage = _get_lineage(invocation.study, entry)
                self._versions[entry.key].setdefault(lineage, f"{entry.point}/{entry.code}")

    def get_replicates(self, keys: Iterable[str]) -> dict[str, Replicates]:
        """Return, by arm, the replicates of the current trials among `keys`."""
        replicates: dict[str, set[Replicate]] = defaultdict(set)
        for key in keys:
            for entry in self._current.get(key, ()):
                replicates[entry.arm].add(entry.replicate)
        return {arm: frozenset(arm_replicates) for arm, arm_replicates in replicates.items()}

    def resolve_look(self, look: LookEntry) -> Look:
        keys = [key for arm_keys in look.keys.values() for key in arm_keys]
        current = self.get_replicates(keys)
        superseded: dict[str, tuple[str, Replicates]] = {}
        for key in keys:
            current_arms = {entry.arm for entry in self._current.get(key, ())}
            for lineage, version in self._versions[key].items():
                for arm in self._arms[lineage] - current_arms:
                    first_version, replicates = superseded.get(arm, (version, current.get(arm, frozenset())))
                    superseded[arm] = first_version, replicates | {lineage[1]}
        return Look(current, look.plan, superseded)

    def resolve_request(self, invocation: Invocation) -> dict[str, Replicates]:
        """Return, by current arm, all replicates that `invocation` requested, also those that no later one did."""
        entries_by_arm: dict[str, list[TrialEntry]] = defaultdict(list)
        for entry in invocation.trials:
            entries_by_arm[entry.arm].append(entry)
        return {
            arm: frozenset(entry.replicate for entry in entries)
            for entries in entries_by_arm.values()
            for arm in self.get_replicates(entry.key for entry in entries)
        }


def _get_lineage(study: StudyEntry, entry: TrialEntry) -> Lineage:
    """Identify a trial without its code and, for a search's winner, without the values that won."""
    if entry.point is None:
        return recipe_of(entry.key), entry.replicate
    # An arm that confirms a search against its defaults is not named after it, but is the only one on its dataset.
    label = study.arms[entry.arm].data.label
    search = study.searches.get(entry.arm) or next(
        search for search in study.searches.values() if search.arm.data.label == label
    )
    return recipe_of(search.key), entry.replicate
