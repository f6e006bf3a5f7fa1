"""Training a plan's trials, look by look."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from orchestrator.execution.budget import CapReachedError
from orchestrator.execution.cluster import check_room_for
from orchestrator.execution.display import Display
from orchestrator.execution.planned_feed import PlannedFeed
from orchestrator.execution.progress import PlanProgress
from orchestrator.execution.resources import Allocation
from orchestrator.execution.stages import Stages
from orchestrator.execution.store_checks import check_packs_are_writable
from orchestrator.execution.workforce import Workforce
from orchestrator.planning.plan import Plan
from orchestrator.planning.run_settings import RunSettings
from orchestrator.planning.trying import try_model
from orchestrator.report.summary import Results, count_trials
from orchestrator.store.entries import Invocation, TrialEntry
from orchestrator.store.results import TrialResult, read_results
from orchestrator.store.store import Store
from orchestrator.store.study_record import StoredTiming
from orchestrator.store.truth import rebuild_truth
from trainables.spec import TrialSpec


class PlanWork:
    """Making one checks all that can be checked, and changes nothing."""

    def __init__(self, plan: Plan, settings: RunSettings, store: Store, allocation: Allocation) -> None:
        self.plan, self.settings, self.store, self.allocation = plan, settings, store, allocation
        self.record = store.study(plan.study.id)
        self.stages = Stages(plan, settings, store)
        stored = self._read_stored(plan.trials)
        self.before = {result.entry: result.about_to_retry() for result in stored}
        self._retried = {result.entry for result in stored if result.faulty and not result.settled}
        self.certain, self.possible = (
            {own: self.before[own] for own in part} for part in self.stages.up_to_next_look()
        )
        wanted = {**self.certain, **self.possible}
        to_train = {entry.arm: plan.trials[entry] for entry, result in wanted.items() if not result.state.outcome}
        self.notes = [note for arm, trial in to_train.items() if (note := try_model(arm, trial))]
        check_room_for(to_train.values())
        self.asked: list[TrialEntry] = []
        self._command: tuple[str, ...] = ()

    def describe(self) -> str:
        counts = count_trials(self.certain, self.certain)
        line = f"{counts['pending']} to train, {counts['reused']} reused"
        if missing := {entry.key for entry, result in self.certain.items() if result.weights_missing}:
            line += f"; the weights are missing for {len(missing)} of those to train"
        if waiting := [self.plan.trials[entry] for entry, result in self.certain.items() if not result.settled]:
            line += f"; {self.allocation}, in {'/'.join(sorted({trial.spec.train.precision for trial in waiting}))}"
        if later := count_trials(self.possible, self.possible)["pending"]:
            line += f". Later looks train up to {later} more, for contrasts that stay open"
        return line

    def epochs_to_train(self) -> list[tuple[TrialSpec, int]]:
        """Also those of later looks."""
        untrained = {own.key: own for own in (*self.certain, *self.possible) if not self.before[own].state.outcome}
        specs = {entry: self.plan.trials[entry].spec for entry in untrained.values()}
        return [(spec, spec.train.epochs - self.before[entry].epoch_count) for entry, spec in specs.items()]

    def begin(self, command: tuple[str, ...]) -> None:
        """Enter the command in the study's log, and rebuild what truth/ has lost."""
        check_packs_are_writable(  # not in `__init__`, since --plan needs no pack
            pack
            for entry, result in self.certain.items()
            if not result.settled
            for pack in self.plan.trials[entry].packs(training=not result.state.outcome)
        )
        self._command = command
        self._rebuild_truth()
        self._ask(next(iter(self.stages), []))

    def run(self, workforce: Workforce, notify: Callable[[str], None]) -> None:
        """`notify` gets the key of each trial whose record moves on."""
        try:
            done: set[TrialEntry] = set()
            for stage in self.stages:
                new = [entry for entry in stage if entry not in done]
                if done:
                    arms = ", ".join(dict.fromkeys(entry.arm for entry in new))
                    print(f"Going on to {len({entry.seed for entry in stage})} seeds for: {arms}")
                    self._ask(stage)
                self._train({own: self.before[own] for own in new if not self.before[own].settled}, workforce, notify)
                self.stages.record_look(self.read_results(stage).values())
                done.update(new)
        except (KeyboardInterrupt, CapReachedError):
            self.stages.record_look(self.read_results(self.asked).values())
            raise
        if untimed := self._untimed():
            print(f"Timing {len(untimed)} arms")
            timing = workforce.time({arm: self.plan.trials[entry] for arm, entry in untimed.items()}, self.allocation)
            keys = {arm: entry.key for arm, entry in untimed.items()}
            self.record.write_timing(StoredTiming(trials=keys, timing=timing))

    def read_results(self, entries: Iterable[TrialEntry]) -> Results:
        results = {entry: self.before[entry] for entry in entries}
        unsettled = [entry for entry, result in results.items() if not result.settled]
        return results | {result.entry: result for result in self._read_stored(unsettled)}

    def _read_stored(self, entries: Iterable[TrialEntry]) -> list[TrialResult]:
        return [result.reset_if_weights_missing() for result in read_results(self.store, entries, curves=False)]

    def _rebuild_truth(self) -> None:
        """A worker writes these files only as it evaluates, and only if they do not exist."""
        trials = {
            (name, entry.evaluations[name]): trial
            for entry, trial in self.plan.trials.items()
            for name in trial.dataset.evaluation_splits
        }
        evaluated = {entry.evaluations[name] for entry, result in self.before.items() for name in result.evaluations}
        for (name, key), trial in trials.items():
            if (key in evaluated or trial.record.truth_file(key).exists()) and rebuild_truth(trial, name):
                self.record.invalidate_report()

    def _ask(self, stage: list[TrialEntry]) -> None:
        self.record.append(Invocation.now(self._command, self.plan.study, tuple(stage)))
        self.asked = stage

    def _train(self, waiting: Results, workforce: Workforce, notify: Callable[[str], None]) -> None:
        trials = {entry: self.plan.trials[entry] for entry in waiting}
        epochs = {entry: trial.spec.train.epochs for entry, trial in trials.items()}
        retried = [trials[entry].record for entry in self._retried & trials.keys()]
        self.store.root.for_each(lambda record: record.set_error(None), retried)
        with Display("study") as display:
            progress = PlanProgress(display, waiting, epochs, self.allocation.concurrent)
            feed = PlannedFeed(trials, self.store, progress, notify)
            workforce.run(feed, self.allocation)
        found = feed.found_trained  # these count as reused
        self.before |= {own: replace(waiting[own], state=found[own.key]) for own in waiting if own.key in found}

    def _untimed(self) -> dict[str, TrialEntry]:
        """Each arm's first finished trial, unless all arms have been timed together on an idle device."""
        if not self.settings.latency:
            return {}
        finished = [entry for entry, result in self.read_results(self.asked).items() if result.status == "finished"]
        firsts = {arm: next(entry for entry in finished if entry.arm == arm) for arm in {e.arm: None for e in finished}}
        timing = self.record.read_timing(self.record.read_log().trials)
        return {} if timing and timing.idle and firsts.keys() <= timing.milliseconds.keys() else firsts
