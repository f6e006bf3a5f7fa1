"""The cluster as one command uses it: started when there is first work for it, and kept until the command ends."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Self

from orchestrator.execution.budget import Budget, CapReachedError
from orchestrator.execution.cluster import running_cluster
from orchestrator.execution.dispatcher import Dispatcher
from orchestrator.execution.feed import Feed
from orchestrator.execution.resources import Allocation, NodeType
from orchestrator.interrupts import raise_if_interrupted
from orchestrator.planning.run_settings import RunSettings
from orchestrator.store.paces import Paces
from trainables.evaluation.latency import Timing
from trainables.trial import Trial

WAIT_SECONDS = 0.2


class Workforce:
    def __init__(self, nodes: Sequence[NodeType], settings: RunSettings, paces: Paces) -> None:
        self.budget = Budget(settings.gpu_hours)
        self._nodes, self._hang_seconds, self._paces = nodes, 60 * settings.hang_minutes, paces
        self._undo, self._started = ExitStack(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def run(self, feed: Feed, allocation: Allocation) -> None:
        """While it only waits for another command's trials, it holds no worker."""
        dispatcher = Dispatcher(feed, allocation, self._paces, self.budget, self._hang_seconds)
        try:
            while dispatcher.has_work_left:
                raise_if_interrupted()
                if self.budget.is_reached():
                    raise CapReachedError
                if dispatcher.can_start():
                    self._run_jobs(dispatcher, feed.templates, allocation)
                else:
                    time.sleep(WAIT_SECONDS)
        finally:
            dispatcher.abandon()

    def time(self, trials: Mapping[str, Trial], allocation: Allocation) -> Timing:
        self._start()
        from orchestrator.execution.timing import time_trials

        return time_trials(trials, allocation, self._nodes)

    def _run_jobs(self, dispatcher: Dispatcher, templates: Sequence[Trial], allocation: Allocation) -> None:
        self._start()
        from orchestrator.execution.runner import run_jobs  # a study that is all reused need not import Tune

        run_jobs(dispatcher, templates, allocation)

    def _start(self) -> None:
        if not self._started:
            self._undo.enter_context(running_cluster())
            self._started = True
