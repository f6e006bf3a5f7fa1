"""Running one job after another in this process, and telling the driver of each epoch."""

import gc
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from traceback import format_exc

import torch

from trainables.attempt import run_trial
from trainables.crash_log import log_crashes
from trainables.detectors.user_model import UserModel
from trainables.devices import choose_device, describe_device
from trainables.errors import InputError
from trainables.evaluation.costs import measure_costs
from trainables.faults import describe_error, fault_of
from trainables.gpu_memory import peak_memory, reset_peak_memory
from trainables.job import Job, Word, get_file_contents, template_name
from trainables.memory import keep_freed_memory, loading_libraries
from trainables.trial import Trial


@cache
def prepare_process() -> None:
    """Once, for a process that does nothing but trials."""
    keep_freed_memory()
    with loading_libraries():
        import torchvision  # noqa: F401  (and with it torch's compiler, which any optimiser imports)

        gc.freeze()


@contextmanager
def _log_user_crashes(job: Job) -> Iterator[str | None]:
    """Yields the log's path. The file remains only if the process dies."""
    if not isinstance(job.spec.model, UserModel):
        yield None
        return
    with tempfile.NamedTemporaryFile(prefix="orchestrator-crash-") as log, log_crashes(Path(log.name)):
        yield log.name


class Worker:
    def __init__(self, templates: Sequence[Trial]) -> None:
        self._templates = {template_name(trial): trial for trial in templates}
        self._file_contents = get_file_contents(templates)
        self._winding_up = False
        for trial in templates:
            trial.unplanned_code()  # reads the sources now, while they are still what this process has just imported

    def run(self, job: Job) -> Generator[Word, None, None]:
        """After a last word that tells of a fault, it raises: the process must end, as CUDA may be spoilt in it."""
        self._winding_up = False
        try:
            with _log_user_crashes(job) as crash_log, closing(self._work(job)) as words:
                yield Word(crash_log=crash_log)  # from here on, the driver counts its time
                while not self._winding_up and (word := next(words, None)):
                    yield replace(word, crash_log=crash_log)
        except Exception as error:
            yield Word(last=True, fault=fault_of(error), error=describe_error(error), traceback=format_exc())
            raise
        gc.collect()
        torch.cuda.empty_cache()  # other trials may share this GPU
        yield Word(last=True)

    def wind_up(self) -> None:
        """Its next word is its last, and comes once its latest epoch is stored."""
        self._winding_up = True

    def _work(self, job: Job) -> Generator[Word, None, None]:
        trial, device = job.trial(self._templates, self._file_contents), choose_device(gpu=job.gpus > 0)
        if not trial.record.store.remote and not trial.record.spec_file.exists():
            raise InputError(f"This node does not see the store {trial.record.store}. Put it on a shared disk or S3.")
        torch.set_num_threads(max(1, int(job.cpus)))
        name = describe_device(device)
        if job.measure:
            with trial.activate_user_code(strict=True):
                costs = measure_costs(trial.spec, len(trial.dataset.classes), job.measure, device)
            yield Word(device=name, costs=costs)
        reset_peak_memory(device)
        with closing(run_trial(trial, device, job.holder, job.hang_seconds, may_replay=job.may_replay)) as states:
            for state in states:
                yield Word(device=name, state=state, memory=peak_memory(device))
