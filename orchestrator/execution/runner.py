"""Running trials on Ray Tune. Each command starts a fresh Tuner; only the store remembers."""

import logging
import tempfile
from collections.abc import Sequence
from typing import Any

from ray import tune

from orchestrator.execution.dispatcher import Dispatcher
from orchestrator.execution.overrides import override_environment, override_log_level
from orchestrator.execution.ray_session import is_caller_session
from orchestrator.execution.resources import Allocation
from orchestrator.execution.searcher import DispatchedCallback, DispatchedScheduler, DispatchedSearch, DriverError
from trainables.trial import Trial
from trainables.tune import DetectorTrainable


def run_jobs(dispatcher: Dispatcher, templates: Sequence[Trial], allocation: Allocation) -> None:
    """Until none runs, and none can start. The cluster must be running."""
    scheduler = DispatchedScheduler(dispatcher)
    try:
        _run(dispatcher, scheduler, templates, allocation)
    except DriverError as carried:
        raise carried.__cause__ or carried from None
    finally:
        if is_caller_session():  # any other session is shut down, which ends its workers
            scheduler.kill_workers()


def _resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    return tune.PlacementGroupFactory([{"CPU": config["job"].cpus, "GPU": config["job"].gpus}])


def _run(
    dispatcher: Dispatcher, scheduler: DispatchedScheduler, templates: Sequence[Trial], allocation: Allocation
) -> None:
    trainable = tune.with_parameters(DetectorTrainable, templates=templates)
    variables = {
        "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner at any verbosity
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
        "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's own handler would wait for the epochs in flight
        "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
        # The default of 1 would starve the autoscaler.
        "TUNE_MAX_PENDING_TRIALS_PG": str(allocation.concurrent * allocation.sharers),
    }
    with (
        override_environment(**variables),
        override_log_level("ray.tune", logging.CRITICAL),  # failures are reported from the store
        tempfile.TemporaryDirectory() as scratch,
    ):
        tune.Tuner(
            tune.with_resources(trainable, _resources),
            tune_config=tune.TuneConfig(
                search_alg=DispatchedSearch(dispatcher),
                scheduler=scheduler,
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,  # by default it spells out the job
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[DispatchedCallback(dispatcher)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
