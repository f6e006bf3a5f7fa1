import json
import shutil
from dataclasses import replace

import pytest
import torch

from tests.support.trials import CPU, epochs_told, make_trial
from trainables.attempt import run_trial
from trainables.data.dataset import Split
from trainables.detectors.sim_pcsr import SimPcsr
from trainables.errors import InputError
from trainables.evaluation.coco_files import read_truth_and_detections
from trainables.evaluation.keys import evaluation_keys
from trainables.evaluation.scores import score
from trainables.storage.lease import LeaseHeldError
from trainables.tensors import digest_tensors, load_tensors


def finish(trial):
    list(run_trial(trial, CPU))
    return trial.record.read_state()


@pytest.fixture(scope="module")
def _finished_store(tmp_path_factory, tiny_dataset):
    finish(make_trial(store := tmp_path_factory.mktemp("finished"), tiny_dataset, epochs=1))
    return store


@pytest.fixture
def finished_trial(_finished_store, tmp_path, tiny_dataset):
    shutil.copytree(_finished_store, tmp_path, dirs_exist_ok=True)
    return make_trial(tmp_path, tiny_dataset, epochs=1)


@pytest.mark.parametrize(
    "protocol",
    [
        {"optimizer": "sgd"},
        pytest.param({"optimizer": "adamw"}, marks=pytest.mark.integration),
        pytest.param({"optimizer": "adamw", "precision": "bf16"}, marks=pytest.mark.full),
    ],
    ids=str,
)
def test_stopping_after_every_epoch_changes_no_bit(tmp_path, tiny_dataset, protocol):
    # Three steps an epoch with two to an update: gradients are pending when an epoch ends.
    calm = finish(make_trial(tmp_path / "calm", tiny_dataset, SimPcsr(scale="n"), **protocol))
    trial = make_trial(tmp_path / "stopped", tiny_dataset, SimPcsr(scale="n"), **protocol)
    for done in (0, 1):
        epochs = run_trial(trial, CPU)
        assert [len(next(epochs).epochs) for _ in range(2)] == [done, done + 1]
        epochs.close()
    resumed = finish(trial)
    assert not trial.record.checkpoints.stored()
    assert resumed.weights_digest == calm.weights_digest
    assert [epoch.losses for epoch in resumed.epochs] == [epoch.losses for epoch in calm.epochs]


def test_a_finished_trial_keeps_plain_weights_and_files_that_score_reads(finished_trial):
    record, key = finished_trial.record, finished_trial.evaluation_keys["test"]
    state = record.read_state()
    assert digest_tensors(torch.load(record.weights_file.path, weights_only=True)) == state.weights_digest
    truth, detections = record.truth_file(key), record.evaluation_file(key, "detections")
    assert json.loads(detections.read())
    rescored = score(*read_truth_and_detections(truth.path, detections.path))
    assert rescored == record.read_evaluation(key, state.weights_digest).scores


def test_another_test_split_is_evaluated_without_training(tmp_path, tiny_dataset, finished_trial):
    trial, before = finished_trial, finished_trial.record.read_state()
    mended = replace(tiny_dataset, test=Split(tiny_dataset.test.pairs[1:]))
    again = make_trial(tmp_path, mended, epochs=1)
    assert again.spec.key == trial.spec.key
    assert evaluation_keys(mended)["test"] != trial.evaluation_keys["test"]
    assert finish(again).epochs == before.epochs
    assert again.record.read_evaluation(again.evaluation_keys["test"], before.weights_digest)


def test_divergence_is_an_outcome_and_is_not_trained_again(tmp_path, tiny_dataset):
    trial = make_trial(tmp_path, tiny_dataset, lr=1e30)
    state = finish(trial)
    assert (state.outcome, state.weights_digest) == ("diverged", None)
    assert "not finite" in state.error
    assert list(run_trial(trial, CPU)) == []


@pytest.mark.parametrize("content", [None, b"half a file"], ids=["missing", "damaged"])
def test_a_trained_trial_without_its_weights_is_trained_again(finished_trial, content):
    trial = finished_trial
    before, weights = trial.record.read_state(), trial.record.weights_file.path
    weights.write_bytes(content) if content else weights.unlink()
    assert epochs_told(trial) == [0, 1]
    assert digest_tensors(load_tensors(weights)[0]) == before.weights_digest


def test_a_trial_reused_across_a_change_of_code_is_not_trained_under_its_old_key(finished_trial):
    finished_trial.record.weights_file.delete()
    with pytest.raises(InputError, match="older code trained it"):
        finish(replace(finished_trial, spec=replace(finished_trial.spec, seed=1)))
    assert not finished_trial.record.weights_file.exists()


def test_two_workers_on_one_trial_train_it_once(tmp_path, tiny_dataset):
    trial = make_trial(tmp_path, tiny_dataset, epochs=2)
    next(first := run_trial(trial, CPU))
    with pytest.raises(LeaseHeldError):
        finish(trial)
    assert [len(state.epochs) for state in first] == [1, 2]
    assert epochs_told(trial) == [2]


def test_a_worker_with_other_code_refuses(tmp_path, tiny_dataset):
    trial = make_trial(tmp_path, tiny_dataset)
    planned = replace(trial.spec, code=trial.spec.code | {"trainables.detectors.concat": "other"})
    with pytest.raises(InputError, match=r"trainables\.detectors\.concat"):
        finish(replace(trial, spec=planned))
    assert "not what was planned" in trial.record.read_state().error
    assert not trial.record.read_state().epochs


def test_what_a_killed_writer_left_is_removed(finished_trial):
    trial = finished_trial
    (litter := trial.record.folder.path / "checkpoint.safetensors.1234.partial").write_bytes(b"half")
    assert finish(trial).outcome == "trained"
    assert not litter.exists()
