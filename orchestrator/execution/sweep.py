"""One command on one study, from its plan to its report."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.execution.budget import CapReachedError
from orchestrator.execution.cluster import cluster_nodes, list_gpu_models
from orchestrator.execution.cost import Cost
from orchestrator.execution.plan_work import PlanWork
from orchestrator.execution.resources import allocate
from orchestrator.execution.search_work import SearchWork
from orchestrator.execution.store_checks import check_nodes_share, check_outlives_job
from orchestrator.execution.workforce import Workforce
from orchestrator.interrupts import defer_interrupts
from orchestrator.outcome import Outcome, RunInterrupted
from orchestrator.passwords import without_password
from orchestrator.planning.plan import Plan, TrialMaker, make_plan
from orchestrator.planning.run_settings import Locations
from orchestrator.planning.study import Study
from orchestrator.report.files import write_report
from orchestrator.report.summary import Results, count_trials, summarise_plan, summarise_results, summarise_trial
from orchestrator.report.text import format_heading, format_plan, format_results, format_spaces, format_winner_files
from orchestrator.store.store import Store
from orchestrator.store.study_results import StudyResults
from orchestrator.tracking.address import tracking_uri
from orchestrator.tracking.background import BackgroundMirror
from trainables.devices import is_fp16_reliable


class Sweep:
    """Making one checks all that can be checked, and changes nothing."""

    def __init__(self, study: Study) -> None:
        self.settings, self._chosen = study.run, study.chosen
        self.mlflow_uri = tracking_uri(study.run)
        check_outlives_job(study.run.store_root)
        self.store = Store(study.run.store_root)
        self.nodes = cluster_nodes()
        self.allocation = allocate(study.run, self.nodes)
        self.gpu = self.allocation.gpus > 0
        has_auto_precision = self.gpu and any(arm.train.precision == "auto" for arm in study.arms.values())
        gpu_models = set(list_gpu_models() if has_auto_precision else ())
        self._fp32_gpu_models = sorted(model for model in gpu_models if not is_fp16_reliable(model))
        self._is_interrupted = False
        self.paces = self.store.paces(gpu=self.gpu)
        maker = TrialMaker(self.store, gpu=self.gpu, is_fp16_reliable=not self._fp32_gpu_models)
        self.search = study.search and SearchWork(study, study.search, maker, self.allocation)
        self.work = self._work_on(self.search.confirmation() if self.search else make_plan(study, maker))

    def show_plan(self) -> Outcome:
        certain = self.work.certain
        self._introduce()
        cost = self._cost()
        if cost.measured or cost.unmeasured:
            print(f"Cost: {cost}")
        blocks = format_spaces(self.work.plan.study, self._chosen), certain and format_plan(list(certain.values()))
        print("".join(f"\n{block}\n" for block in blocks if block), end="")
        return Outcome(self._summary(certain, self._counts(certain)) | {"estimate": cost.as_json()}, True)

    def run(self, command: Sequence[str]) -> Outcome:
        """After an interrupt, write the report and raise RunInterrupted."""
        self.store.create()
        if self._has_work():
            check_nodes_share(self.store.root, self.allocation)
        command = tuple(map(without_password, command))
        self._introduce()
        self.work.begin(command)  # the mirror needs a log to read
        outcome = None
        try:
            with BackgroundMirror(self.mlflow_uri, self.store, self.work.record) as mirror:
                completed = self._work(command, mirror)
                with defer_interrupts():
                    outcome = self._report_results(completed=completed)
        except KeyboardInterrupt:
            if outcome is None:
                raise
            self._is_interrupted = True
        assert outcome is not None
        if self._is_interrupted:
            print("Interrupted. Run the same command again to resume.")
            raise RunInterrupted(replace(outcome, succeeded=False))
        return outcome

    def _report_results(self, *, completed: bool) -> Outcome:
        results = StudyResults.read(self.store, self.work.record.read_log())
        print(f"\n{format_results(results)}\n")
        report = write_report(self.store, results)
        after = self.work.read_results(self.work.asked)
        self.store.index.save()
        counts = self._counts(after)
        listed = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
        print(f"Trials:  {listed}, in {self.store.root / 'trials'}")
        print(f"Report:  {report}")
        print(format_winner_files(results, report), end="")
        print(f"MLflow:  {self._ui_command()}")
        succeeded = completed and not counts["failed"] and all(result.complete for result in after.values())
        return Outcome(self._summary(after, counts) | summarise_results(results, report), succeeded)

    def _work(self, command: tuple[str, ...], mirror: BackgroundMirror) -> bool:
        """Returns False after an interrupt, or at the cap."""
        workforce = Workforce(self.nodes, self.settings, self.paces)
        try:
            with workforce:
                if self.search and self.search.due:
                    self.search.run(workforce, mirror.notify)
                    self.work = self._work_on(self.search.confirmation())
                    self.work.begin(command)
                    if self.work.asked:
                        print(f"Confirming on fresh seeds: {self.work.describe()}")
                self.work.run(workforce, mirror.notify)
        except KeyboardInterrupt:
            self._is_interrupted = True
            return False
        except CapReachedError:
            cap, spent = self.settings.gpu_hours, workforce.budget.hours_spent
            print(f"Stopped at resources.gpu_hours={cap:g}, after {spent:.3g} hours. The same command goes on.")
            return False
        return True

    def _has_work(self) -> bool:
        return bool(self.search and self.search.due) or not all(own.settled for own in self.work.certain.values())

    def _cost(self) -> Cost:
        searched = self.search.epochs_to_train() if self.search else []
        cost = Cost.of([*searched, *self.work.epochs_to_train()], self.paces, self.settings.price, gpu=self.gpu)
        return replace(cost, hours=cost.hours + self.search.hours_left) if self.search else cost

    def _work_on(self, plan: Plan) -> PlanWork:
        return PlanWork(plan, self.settings, self.store, self.allocation)

    def _counts(self, after: Results) -> dict[str, int]:
        searched = self.search.counts() if self.search else Counter()
        return {name: count + searched[name] for name, count in count_trials(self.work.before, after).items()}

    def _summary(self, results: Results, counts: dict[str, int]) -> dict[str, object]:
        trials = [*(self.search.trials() if self.search else ()), *map(summarise_trial, results.values())]
        return summarise_plan(self.work.plan.study, counts, trials, without_password(self.mlflow_uri))

    def _introduce(self) -> None:
        plan = self.work.plan
        print("\n".join([format_heading(plan.study), *(self.search.notes if self.search else ()), *self.work.notes]))
        if self._fp32_gpu_models:
            print(f"train.precision=auto is fp32, because fp16 is unreliable on: {', '.join(self._fp32_gpu_models)}")
        if plan.changed_code:
            print(f"Code changed, so stored trials are trained again: {', '.join(plan.changed_code)}")
        if self.search:
            print(f"Search: {self.search.describe()}")
        if self.search and self.search.due:
            print(f"Plan: search, then confirm on {len(self.settings.seeds)} fresh seeds")
        else:
            print(f"Plan: {self.work.describe()}")

    def _ui_command(self) -> str:
        words = ["orchestrator", "ui", self.work.plan.study.id]
        if self.store.root != Locations().store_root:
            words.append(f"store={self.store.root}")
        if (uri := self.settings.mlflow_uri) and without_password(uri) == uri:  # a redacted URI could not log in
            words.append(f"mlflow.uri={uri}")
        return shlex.join(words)
