"""The dispatcher, with workers' words played by hand."""

import time
from collections import deque
from dataclasses import replace
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.execution.budget import Budget
from orchestrator.execution.dispatcher import Dispatcher
from orchestrator.execution.resources import NodeType, allocate
from orchestrator.planning.run_settings import RunSettings
from orchestrator.store.paces import Pace, Paces
from tests.support.properties import quick
from tests.support.trials import make_trial
from trainables.gpu_memory import GpuMemory
from trainables.job import Job, Word
from trainables.record import TrialState
from trainables.storage.disk import DiskPlace
from trainables.storage.patience import StoreError
from trainables.training.history import Epoch

GB = 10**9
SMALL, HALF, LARGE = (GpuMemory(peak=peak * GB, total=24 * GB) for peak in (2, 8, 12))


class ListFeed:
    adaptive = False

    def __init__(self, jobs):
        self.jobs, self.done, self.remarks = deque(jobs), [], []

    @property
    def waiting(self):
        return len(self.jobs)

    def next_job(self):
        return self.jobs.popleft() if self.jobs else None

    def is_due(self, job):
        return True

    def moved(self, job, word):
        return True

    def set_back(self, job, reason):
        self.remarks.append(reason)

    def ended(self, job):
        self.done.append(job.name)


@pytest.fixture
def make(tmp_path_factory, tiny_dataset):
    def build(trials, nodes, memory=None, **resources):
        trial = make_trial(store := tmp_path_factory.mktemp("store"), tiny_dataset)
        jobs = [replace(Job.of(str(n), trial), record=replace(trial.record, key=str(n))) for n in range(trials)]
        paces = Paces(DiskPlace(store / "paces"), gpu=True)
        if memory:
            paces.note(trial.spec, Pace(seconds=600, share=1, device="a GPU", memory=memory))
        settings = RunSettings.model_validate({f"resources.{name}": value for name, value in resources.items()})
        allocation = allocate(settings, [NodeType(4, 1, nodes)])
        return Dispatcher(
            feed := ListFeed(jobs), allocation, paces, Budget(settings.gpu_hours), 60 * settings.hang_minutes
        ), feed

    return build


def start_all(dispatcher):
    return list(iter(dispatcher.start, None))


def finish(dispatcher, job):
    dispatcher.heard(job, Word(last=True))
    dispatcher.left(job)


def after(epochs, memory=None):
    epoch = Epoch(number=1, ended=0, lr=0, losses={}, validation={}, step_seconds=1, validation_seconds=0)
    return Word(state=TrialState(epochs=[epoch] * epochs), memory=memory)


@pytest.mark.parametrize(
    ("trials", "memory", "resources", "shares"),
    [
        (12, None, {}, [1, 1]),
        (12, LARGE, {}, [1, 1]),
        (12, HALF, {}, [0.5] * 4),
        (12, SMALL, {}, [0.25] * 8),
        (2, SMALL, {}, [1, 1]),
        (3, SMALL, {}, [0.5, 0.5, 1]),
        (12, SMALL, {"gpus": 1}, [1, 1]),
        (12, SMALL, {"concurrent": 4}, [0.5] * 4),
    ],
)
def test_trials_share_a_gpu_as_far_as_their_memory_allows_and_their_number_needs(
    make, trials, memory, resources, shares
):
    jobs = start_all(make(trials, 2, memory, **resources)[0])
    assert [(job.gpus, job.cpus) for job in jobs] == [(share, 4 * share) for share in shares]


def test_the_gpus_are_never_overfilled_nor_left_idle(make):
    @quick
    @given(st.integers(1, 10), st.integers(1, 3), st.sampled_from([None, SMALL, HALF, LARGE]), st.randoms())
    def check(trials, gpus, memory, luck):
        (dispatcher, feed), running = make(trials, gpus, memory), []
        running += start_all(dispatcher)
        assert sum(job.gpus for job in running) == min(trials, gpus)
        while running:
            assert sum(job.gpus for job in running) <= gpus
            assert all(1 / job.gpus <= (memory.trials_that_fit if memory else 1) for job in running)
            finish(dispatcher, running.pop(luck.randrange(len(running))))
            running += start_all(dispatcher)
        assert sorted(map(int, feed.done)) == list(range(trials))

    check()


def test_a_first_epoch_that_shows_room_makes_way_for_the_trials_that_wait(make):
    dispatcher, feed = make(4, 1)
    (job,) = start_all(dispatcher)
    assert dispatcher.heard(job, after(0, GpuMemory(peak=1, total=24 * GB)))  # before training, it says nothing
    assert not dispatcher.heard(job, after(1, SMALL))
    dispatcher.heard(job, Word(last=True))
    dispatcher.left(job)
    assert [(own.name, own.gpus) for own in start_all(dispatcher)] == [(name, 0.25) for name in "0123"]
    assert feed.done == []


@pytest.mark.parametrize("resources", [{}, {"gpus": 0.5}])
def test_out_of_memory_goes_on_alone_then_without_replay_and_then_fails(make, resources):
    dispatcher, feed = make(2, 1, HALF, **resources)
    job, other = start_all(dispatcher)
    dispatcher.heard(job, out := Word(last=True, fault="out_of_memory", error="CUDA out of memory"))
    dispatcher.left(job)
    assert start_all(dispatcher) == []
    dispatcher.heard(other, Word(last=True))
    dispatcher.left(other)
    for may_replay in (True, False):
        (again,) = start_all(dispatcher)
        assert (job.gpus, again.gpus, again.may_replay, again.spec) == (0.5, 1, may_replay, job.spec)
        dispatcher.heard(again, out)
        dispatcher.left(again)
    assert feed.done == ["1", "0"]
    assert "does not fit a whole GPU" in job.record.read_state().error


def test_a_step_that_cannot_be_recorded_goes_on_without_replay_whatever_else_befalls_it(make):
    dispatcher, feed = make(2, 1, HALF)
    job, _ = start_all(dispatcher)
    dispatcher.heard(job, Word(last=True, fault="unrecordable", error="operation not permitted"))
    dispatcher.left(job)
    (second,) = start_all(dispatcher)
    dispatcher.left(second, node_lost=True)
    (third,) = start_all(dispatcher)
    assert [(own.name, own.may_replay) for own in (job, second, third)] == [("0", True), ("0", False), ("0", False)]
    assert "operation not permitted" in feed.remarks[0]


@pytest.mark.parametrize("resources", [{}, {"gpus": 0.25}])
def test_a_gpu_that_admits_one_process_ends_all_sharing_and_fails_no_trial(make, resources):
    dispatcher, feed = make(6, 1, SMALL, **resources)
    first, *refused = start_all(dispatcher)
    for job in refused:
        dispatcher.heard(job, Word(last=True, fault="gpu_busy"))
        dispatcher.left(job)
    assert (len(refused), start_all(dispatcher), feed.done) == (3, [], [])
    finish(dispatcher, first)
    for _ in range(5):
        (job,) = start_all(dispatcher)
        assert job.gpus == 1
        assert dispatcher.heard(job, after(0))
        assert dispatcher.heard(job, after(1, SMALL))  # though there is memory for more
        finish(dispatcher, job)
    assert sorted(feed.done) == list("012345")


def test_a_gpu_that_a_stranger_holds_is_tried_again_and_then_named(make, monkeypatch):
    monkeypatch.setattr("orchestrator.execution.dispatcher.PAUSE_SECONDS", 0)
    (dispatcher, feed), attempts = make(1, 1), []
    for job in iter(dispatcher.start, None):
        attempts.append(job)
        dispatcher.heard(job, Word(last=True, fault="gpu_busy"))
        dispatcher.left(job)
    assert (len(attempts), feed.done) == (3, ["0"])
    assert attempts[0].record.read_state().error.startswith("another process holds its GPU")


@pytest.mark.parametrize(("gpus", "shares"), [(0.5, [0.5, 0.5, 1]), (1, [1, 1, 1]), (0, [0, 0, 0])])
def test_a_trial_that_keeps_dying_has_its_last_attempt_without_sharers(make, gpus, shares):
    (dispatcher, feed), given_shares = make(1, 1, gpus=gpus), []
    for job in iter(dispatcher.start, None):
        given_shares.append(job.gpus)
        dispatcher.left(job)
    assert (given_shares, feed.done) == (shares, ["0"])


def test_only_deaths_with_no_epoch_between_them_fail_a_trial(make):
    dispatcher, feed = make(1, 1)
    for number, (epochs, node_lost) in enumerate(
        [(0, True)] * 5 + [(1, False), (2, False), (3, False), (3, False)] + [(3, False)]
    ):
        assert feed.done == [], number
        (job,) = start_all(dispatcher)
        for count in {epochs - 1: None, epochs: None} if epochs else ():
            dispatcher.heard(job, after(count))
        job.record.lease.take(job.holder)
        dispatcher.left(job, node_lost=node_lost)
    assert feed.done == ["0"]
    assert job.record.read_state().error.startswith("its worker died")


def test_a_crash_in_user_code_is_retried_and_names_its_line(make):
    log = 'Fatal Python error: os._exit(3)\nCurrent thread 0x1:\n  File "/idea/block.py", line 7 in forward\n'
    dispatcher, feed = make(1, 1)
    while jobs := start_all(dispatcher):
        dispatcher.left(job := jobs[0], crash_log=log)
    expected, state = "its worker died: os._exit(3) (/idea/block.py, line 7)", job.record.read_state()
    assert feed.remarks == [f"{expected}; trying again"] * 2
    assert (state.error.startswith(expected), state.traceback) == (True, log)


def test_making_room_spreads_the_trials_evenly(make):
    dispatcher, _ = make(6, 4)
    running = start_all(dispatcher)
    for job in running.copy():
        dispatcher.heard(job, after(0))
        if not dispatcher.heard(job, after(1, SMALL)):
            finish(dispatcher, job)
            running.remove(job)
            running += start_all(dispatcher)
    assert sorted(job.gpus for job in running) == [0.5] * 4 + [1] * 2


def test_small_trials_drain_while_one_waits_for_a_whole_gpu(make):
    dispatcher, _ = make(12, 2, HALF)
    running = start_all(dispatcher)
    for job in running:
        dispatcher.heard(job, Word())
    dispatcher.heard(running[0], Word(last=True, fault="out_of_memory"))
    dispatcher.left(running[0])
    finish(dispatcher, running[2])
    (alone,) = start_all(dispatcher)
    finish(dispatcher, running[1])
    assert (alone.gpus, start_all(dispatcher)) == (1, [])
    dispatcher.heard(alone, Word())
    assert [job.gpus for job in start_all(dispatcher)] == [0.5]


@pytest.mark.parametrize(
    ("memory", "hours", "started"), [(LARGE, 0.1, 1), (LARGE, 0.55, 3), (None, 0.1, 1), (None, 9, 8)]
)
def test_under_a_cap_only_those_start_whose_first_epoch_fits(make, memory, hours, started):
    assert len(start_all(make(8, 8, memory, gpu_hours=hours)[0])) == started


def test_a_trial_that_keeps_taking_its_node_down_fails_at_last(make):
    (dispatcher, feed), attempts = make(1, 1), 0
    while job := dispatcher.start():
        dispatcher.left(job, node_lost=True)
        attempts += 1
    assert (attempts, feed.done) == (12, ["0"])


def test_a_silent_worker_is_hung_only_if_its_lease_stands_still_while_the_store_works(make, monkeypatch):
    dispatcher, _ = make(1, 1)
    dispatcher.heard(job := dispatcher.start(), Word())
    clock = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def an_hour_later():
        clock[0] += 3600
        return dispatcher.hung()

    for _ in range(4):
        job.record.lease.take(job.holder, seconds=-90)  # as from a clock that is behind
        assert an_hour_later() == []
    with monkeypatch.context() as patch:
        patch.setattr(DiskPlace, "write", Mock(side_effect=StoreError))
        assert [an_hour_later() for _ in range(4)] == [[]] * 4
    assert [an_hour_later() for _ in range(2)] == [[], [job]]


def test_a_search_at_one_trial_a_time_asks_for_no_point_while_the_last_is_put_off(make, monkeypatch):
    monkeypatch.setattr(ListFeed, "adaptive", True)
    dispatcher, feed = make(2, 1, concurrent=1)
    with feed.jobs[0].record.lease.take():
        assert (start_all(dispatcher), feed.waiting) == ([], 1)


def test_a_trial_that_another_command_holds_takes_no_worker(make):
    dispatcher, feed = make(2, 1)
    with feed.jobs[0].record.lease.take():
        assert [job.name for job in start_all(dispatcher)] == ["1"]
    assert feed.remarks == ["waiting for another command, which is at work on it"]
    assert dispatcher.has_work_left
