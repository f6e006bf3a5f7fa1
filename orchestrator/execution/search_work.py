"""Running a study's searches, and planning what confirms them."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress

from orchestrator.execution.cluster import check_room_for
from orchestrator.execution.display import Display
from orchestrator.execution.resources import Allocation, for_timing
from orchestrator.execution.search_feed import SearchFeed
from orchestrator.execution.store_checks import check_packs_are_writable
from orchestrator.execution.stored_search import StoredSearch
from orchestrator.execution.workforce import Workforce
from orchestrator.planning.confirmation import confirmation_plan
from orchestrator.planning.plan import Plan, TrialMaker
from orchestrator.planning.search_layers import StudySearch
from orchestrator.planning.search_plan import SearchPlan
from orchestrator.planning.study import Study
from orchestrator.planning.trying import try_search
from orchestrator.report.search_summary import get_counted_status, summarise_point
from orchestrator.report.search_words import budget_text
from trainables.spec import TrialSpec
from trainables.storage.lease import Held, Lease, LeaseHeldError


class SearchWork:
    """Making one checks all that can be checked, and changes nothing."""

    def __init__(self, study: Study, search: StudySearch, maker: TrialMaker, allocation: Allocation) -> None:
        self._study, self._maker, self._settings = study, maker, search.settings
        self._has_rivals = search.has_rivals
        self._allocation = for_timing(allocation, study.run) if "latency" in search.settings.measured else allocation
        on_code_change = dict.fromkeys(study.chosen, study.run.on_code_change)
        self._plans = {
            name: SearchPlan(layers, search.spaces[name], search.settings, maker, on_code_change.get(name))
            for name, layers in search.arms.items()
        }
        by_key = {plan.record.key: StoredSearch(plan, allocation.gpus or 1) for plan in self._plans.values()}
        self._searches = {name: by_key[plan.record.key] for name, plan in self._plans.items()}  # twins share one
        self._chosen = {name: own for own, name in {self._searches[name]: name for name in study.chosen}.items()}
        self.due = [name for name, own in self._chosen.items() if own.has_work()]
        self.notes = [note for name in self.due if (note := try_search(name, self._plans[name]))]
        check_room_for(self._plans[name].variants[0] for name in self.due)

    def describe(self) -> str:
        stored = sum(len(own.course.points) for own in self._chosen.values())
        line = f"{budget_text(self._settings)}{' for each arm' if len(self._plans) > 1 else ''}"
        line += f", by {self._settings.sampler}; {stored} points in the store"
        return f"{line}; {self._allocation}" if self.due else line

    def epochs_to_train(self) -> list[tuple[TrialSpec, int]]:
        """With each point like the defaults, and none pruned; and with the seeds that would confirm the winners."""
        work = []
        for name in self.due:
            search, spec = self._chosen[name], self._plans[name].variants[0].spec
            course = search.course
            work += [(spec, course.epochs - len(point.curve)) for point in search.unfinished]
            work += [(spec, course.epochs)] * (course.trials_left if self._settings.trials else 0)
        for name in self._study.chosen if self.due else ():
            spec = self._plans[name].variants[0].spec
            work += [(spec, spec.train.epochs)] * len(self._study.run.seeds) * (1 if self._has_rivals else 2)
        return work

    @property
    def hours_left(self) -> float:
        """Of budgets that are given in hours alone."""
        hours = None if self._settings.trials else self._settings.gpu_hours
        return sum(max(0, hours - self._chosen[name].spent) for name in self.due) if hours else 0

    def confirmation(self) -> Plan:
        bests = {name: own.course.standing.best for name, own in self._searches.items()}
        winners = {name: point for name, point in bests.items() if point}
        return confirmation_plan(self._study, self._plans, winners, self.due, self._maker)

    def run(self, workforce: Workforce, notify: Callable[[str], None]) -> None:
        check_packs_are_writable(pack for name in self.due for pack in self._plans[name].variants[0].packs())
        searches = {name: self._chosen[name] for name in self.due}
        with ExitStack() as held:
            # In one order for all commands, so that two never wait for each other.
            for name, search in sorted(searches.items(), key=lambda item: item[1].plan.record.key):
                search.take_over(held.enter_context(_wait_for(search.plan.record.lease, name)))
            with Display("search") as display:
                workforce.run(SearchFeed(searches, display, notify), self._allocation)
        self.due = []

    def counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for name, search in self._chosen.items():
            for point in search.course.points:
                kind = get_counted_status(point, search.course.points)
                counts[kind if kind != "finished" else "trained" if point.number in search.trained else "reused"] += 1
            if name in self.due:
                counts["pending"] += search.course.trials_left
        return counts

    def trials(self) -> list[dict[str, object]]:
        return [
            summarise_point(name, self._settings, point, self._maker.store)
            for name, search in self._chosen.items()
            for point in search.course.points
        ]


def _wait_for(lease: Lease, name: str) -> Held:
    with suppress(LeaseHeldError):
        return lease.take()
    print(f"Waiting for another command, which is searching {name}.")
    while True:
        time.sleep(2)
        with suppress(LeaseHeldError):
            return lease.take()
