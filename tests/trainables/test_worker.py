from dataclasses import replace

import pytest

from tests.support.trials import make_trial
from trainables.detectors.single_stream import Rgb
from trainables.job import Job
from trainables.training.loop import Training
from trainables.worker import Worker


def test_a_job_stops_on_request_and_resumes_without_replay(tmp_path, tiny_dataset, monkeypatch):
    """As the dispatcher does after a failed recording. Only a GPU replays: test_cuda.py checks that effect."""
    replay_permissions = []

    def make_training(*arguments, may_replay):
        replay_permissions.append(may_replay)
        return Training(*arguments, may_replay=may_replay)

    monkeypatch.setattr("trainables.attempt.Training", make_training)
    trial = make_trial(tmp_path, tiny_dataset, Rgb(scale="n"), epochs=2)
    trial.record.write_spec(trial.spec)
    worker, job = Worker([trial]), Job.of("only", trial)

    words = worker.run(job)
    assert next(words).state is None
    assert [len(next(words).state.epochs) for _ in range(2)] == [0, 1]
    worker.wind_up()
    assert [(word.last, word.fault) for word in words] == [(True, None)]
    stopped = trial.record.read_state()
    assert (stopped.outcome, len(stopped.epochs)) == (None, 1)

    _, resumed, trained, last = worker.run(replace(job, may_replay=False))
    assert resumed.state.epochs == stopped.epochs
    assert (trained.state.outcome, len(trained.state.epochs), last.last, last.fault) == ("trained", 2, True, None)
    assert trial.record.read_evaluation(trial.evaluation_keys["test"], trained.state.weights_digest)
    assert replay_permissions == [True, False]


def test_a_worker_reports_its_fault_and_then_raises(tmp_path, tiny_dataset):
    trial = make_trial(tmp_path, tiny_dataset)
    words = Worker([trial]).run(Job.of("only", trial))
    *_, last = next(words), next(words)
    assert (last.last, last.fault) == (True, "bug")
    assert "does not see the store" in last.error
    with pytest.raises(Exception, match="does not see the store"):
        next(words)
