"""A dispatcher in the three roles that Tune knows: a search algorithm, a scheduler and a callback.

Tune pickles them, for a restore that never happens here: the next command starts from the store.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher, SearchGenerator

from orchestrator.execution.cluster import is_node_lost
from orchestrator.execution.crash_logs import fetch_crash_log
from orchestrator.execution.dispatcher import Dispatcher
from orchestrator.interrupts import raise_if_interrupted
from trainables.job import Job, Word


class DriverError(BaseException):
    """Carries an error of ours past Tune, which would turn it into text, or blame a trial for it."""


@contextmanager
def _ours() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise DriverError from error


class _Searcher(Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    @_ours()
    def suggest(self, trial_id: str) -> dict[str, Job] | None:
        return {"job": job} if (job := self._dispatcher.start()) else None

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """The callback tells the dispatcher."""


class DispatchedSearch(SearchGenerator):
    """Tune starts its pending trials in any order, so it is offered only as many as can run at once."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(_Searcher(dispatcher))
        self._dispatcher = dispatcher

    def __reduce__(self) -> tuple[Any, ...]:
        return SearchGenerator, (Searcher(),)

    @_ours()
    def is_finished(self) -> bool:
        """For now. Tune then lets idle workers go, and with them their nodes; it asks again while any trial runs."""
        return not self._dispatcher.can_start()

    def save_to_dir(self, *_: Any, **__: Any) -> None:
        """There is nothing to save."""


class DispatchedScheduler(FIFOScheduler):
    """A worker waits for the decision on each epoch."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher
        self._actor_manager: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return FIFOScheduler, ()

    def on_trial_add(self, tune_controller: Any, trial: TuneTrial) -> None:
        self._actor_manager = tune_controller._actor_manager

    def kill_workers(self) -> None:
        """Also release their placement groups. After an interrupt, Tune keeps both until the Ray session ends."""
        if self._actor_manager:
            self._actor_manager.cleanup()

    @_ours()
    def on_trial_result(self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]) -> str:
        word: Word = result["word"]
        if not self._dispatcher.heard(trial.config["job"], word) and not word.last:
            actor: Any = trial.temporary_state.ray_actor
            actor.wind_up.remote()
        return self.STOP if word.last and not word.fault else self.CONTINUE  # after a fault, the worker ends itself


class DispatchedCallback(tune.Callback):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.Callback, ()

    @_ours()
    def on_step_end(self, iteration: int, trials: list[TuneTrial], **_: Any) -> None:
        raise_if_interrupted()
        if holders := {job.holder for job in self._dispatcher.hung()}:
            for trial in trials:
                if trial.config["job"].holder in holders and (actor := trial.temporary_state.ray_actor):
                    ray.kill(actor)

    @_ours()
    def on_trial_complete(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **_: Any) -> None:
        self._dispatcher.left(trial.config["job"])

    @_ours()
    def on_trial_error(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **_: Any) -> None:
        job: Job = trial.config["job"]
        word, cause = self._dispatcher.last_word(job), None
        with suppress(Exception):  # Tune keeps it in a file, which a full disk may have cut short
            cause = getattr(trial.get_pickled_error(), "cause", None)
        lost = not word.last and is_node_lost(word.node)
        crash_log = None if word.last or lost else fetch_crash_log(word)
        self._dispatcher.left(job, node_lost=lost, cause=str(cause) if cause else None, crash_log=crash_log)
