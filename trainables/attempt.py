"""Running one trial from wherever the store left it: train, keep the weights, evaluate."""

import time
import traceback
from collections.abc import Generator, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

import torch

from trainables.cache_use import using_cache
from trainables.data.bucket import on_this_node
from trainables.data.pack import Pack, check_room
from trainables.devices import describe_device
from trainables.errors import InputError
from trainables.evaluation.complexity import measure_complexity
from trainables.evaluation.evaluate import Evaluation, evaluate
from trainables.evaluation.robustness import RobustnessTest
from trainables.evaluation.robustness_tests import TESTS
from trainables.evaluation.validation import Validation
from trainables.faults import describe_error, fault_of
from trainables.files import remove_partials
from trainables.pulse import HANG_SECONDS, Pulse
from trainables.record import TrialState
from trainables.spec import get_recorded_versions
from trainables.storage.behind import Behind
from trainables.storage.disk import DiskPlace
from trainables.storage.lease import LEASE_SECONDS, Held
from trainables.storage.stored_json import as_json
from trainables.tensors import as_safetensors, digest_tensors
from trainables.training.checkpoint import restore_checkpoint, take_checkpoint
from trainables.training.history import best_epoch
from trainables.training.loop import DivergedError, Training
from trainables.trial import Trial


def lease_seconds(hang_seconds: float) -> float:
    return min(LEASE_SECONDS, hang_seconds / 2)


def run_trial(
    trial: Trial,
    device: torch.device,
    holder: str | None = None,
    hang_seconds: float = HANG_SECONDS,
    *,
    may_replay: bool = True,
) -> Generator[TrialState, None, None]:
    """Yield its state: once at the start, then after each epoch. Closing this stores all that it has yielded.

    Divergence is an outcome, and is recorded. A bug is recorded and raised. A fault that another attempt may escape
    is only raised, as is LeaseHeldError if another process is at work on the trial.
    """
    pulse, record = Pulse(hang_seconds), trial.record
    with (
        record.lease.take(holder, lease_seconds(hang_seconds), pulse.is_alive) as held,
        Behind(wanted=record.store.remote or device.type == "cuda") as behind,
        using_cache(),
    ):
        with pulse.chore():
            attempt = _Attempt(trial, device, held, pulse, behind)
        try:
            states = attempt.run(may_replay=may_replay)
            while True:
                with trial.activate_user_code(strict=True):  # not while the caller has control
                    state = next(states, None)
                if state is None:
                    break
                with pulse.chore():
                    yield state
        except DivergedError as error:
            attempt.end(outcome="diverged", error=str(error))
        except Exception as error:
            if fault_of(error) == "bug":
                with suppress(Exception):  # the bug is what the user needs to see
                    attempt.save_state(error=describe_error(error))
                    record.write_traceback(held, traceback.format_exc())
            raise


class _Attempt:
    def __init__(self, trial: Trial, device: torch.device, held: Held, pulse: Pulse, behind: Behind) -> None:
        self.trial, self.record, self.device = trial, trial.record, device
        self.held, self.pulse, self.behind = held, pulse, behind
        if isinstance(folder := self.record.folder, DiskPlace):
            with suppress(FileNotFoundError):  # a former holder may be tidying up too
                remove_partials(folder.path)
        if not self.record.spec_file.exists():
            self.record.write_spec(trial.spec)
        self.state = self.record.read_state()
        self.last_noted = time.perf_counter()

    def run(self, *, may_replay: bool) -> Iterator[TrialState]:
        if self.state.outcome == "diverged":
            return
        if self.state.error:
            self.record.write_traceback(self.held, None)
        self.save_state(started=self.state.started or time.time(), error=None, traceback=None)
        if differing := self.trial.unplanned_code():
            # Its results would be stored under the wrong key, and reused for ever.
            raise InputError(
                f"This worker's code is not what was planned ({', '.join(differing)}). After an edit, run the command "
                "again. On a cluster, install one version on every node."
            )
        with self.pulse.chore():
            if self.state.outcome == "trained" and not self.trial.has_intact_weights():
                self._reset_state()
            self.trial = replace(self.trial, dataset=on_this_node(self.trial.dataset))
            check_room(packs := self.trial.packs(training=self.state.outcome is None))
            for split, imgsz in packs:
                Pack(split, imgsz)
        yield from self._train(may_replay=may_replay) if self.state.outcome is None else [self.state]
        self._evaluate()
        self.end()

    def end(self, **changes: object) -> None:
        self.save_state(**changes)
        with self.pulse.chore():
            self.record.checkpoints.trim(keep=0)

    def save_state(self, **changes: object) -> None:
        with self.pulse.chore():
            self.behind.wait()
            self.held.write(self.record.state_file, as_json(self._note(**changes)))

    def _reset_state(self) -> None:
        if self.record.key != self.trial.spec.key:  # reused across a change of code
            raise InputError(
                f"{self.record.weights_file} is missing or damaged, and older code trained it. Delete that file and "
                "run the command again, which trains the trial under the current code."
            )
        self.state = TrialState()
        self.save_state(started=time.time())

    def _note(self, **changes: object) -> TrialState:
        now = time.perf_counter()
        clock = {"seconds": self.state.seconds + now - self.last_noted, "updated": time.time()}
        self.state, self.last_noted = self.state.model_copy(update=changes | clock), now
        return self.state

    def _train(self, *, may_replay: bool) -> Iterator[TrialState]:
        trial, spec = self.trial, self.trial.spec
        training = Training(
            spec.model, spec.train, spec.seed, trial.dataset, trial.pretrained, self.device, may_replay=may_replay
        )
        self.pulse.follow(training.optimiser.ema.ema)
        with self.pulse.chore():
            self.record.checkpoints.restore(partial(restore_checkpoint, training))
        versions = get_recorded_versions(spec.model)
        self.save_state(epochs=list(training.history), device=describe_device(self.device), versions=versions)
        yield self.state
        compiling = spec.train.compile  # for minutes, in the first epoch
        while not training.complete:
            # Leaving the user code raises for an untracked read that it has caught, before the epoch is stored.
            with self.pulse.chore() if compiling else nullcontext(), trial.activate_user_code(strict=True):
                training.run_epoch(self.pulse.beat)
            compiling = False
            with self.pulse.chore():
                self.behind.wait()
                (self._keep_weights if training.complete else self._keep_checkpoint)(training)
            yield self.state

    def _keep_checkpoint(self, training: Training) -> None:
        content, state = take_checkpoint(training), self._note(epochs=list(training.history))

        def store() -> None:
            self.record.checkpoints.add(len(state.epochs), content())
            self.held.write(self.record.state_file, as_json(state))
            self.record.checkpoints.trim()

        self.behind.start(store)

    def _keep_weights(self, training: Training) -> None:
        self.held.write(self.record.weights_file, as_safetensors(training.best_weights))
        self.save_state(
            outcome="trained",
            epochs=training.history,
            best_epoch=best_epoch(training.history),
            weights_digest=digest_tensors(training.best_weights),
        )

    def _evaluate(self) -> None:
        spec, record, dataset, keys = self.trial.spec, self.record, self.trial.dataset, self.trial.evaluation_keys
        with self.pulse.chore():
            detector, weights_digest = self.trial.trained_detector(self.device), str(self.state.weights_digest)
            missing = {name: key for name, key in keys.items() if record.read_evaluation(key, weights_digest) is None}
        complexity = measure_complexity(detector, spec.train.imgsz, self.device)
        self.pulse.follow(detector)
        for name, key in missing.items():
            split, corrupt = ("test", RobustnessTest(name)) if name in TESTS else (name, None)
            prepared = Validation(dataset.evaluation_splits[split], dataset.classes, spec.train)
            with (
                self.pulse.chore(),
                record.evaluating(self.held, key, keys[split]) as files,
                self.pulse.watched(),
                self.trial.activate_user_code(strict=True),
            ):
                scores = evaluate(detector, prepared, self.device, corrupt, files, with_examples=name == "test")
            evaluation = Evaluation(
                weights_digest=weights_digest, synthetic=dataset.synthetic, scores=scores, complexity=complexity
            )
            with self.pulse.chore():
                self.held.write(record.evaluation_file(key), as_json(evaluation))
