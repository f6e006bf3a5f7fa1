"""A trial's checkpoints, on a disk and on S3."""

import json
import threading

import pytest
from safetensors.torch import save_file

from benchmarks.local.processes import wait_until
from tests.support.tiny_detector import Tiny
from tests.support.trials import CPU, epochs_told, make_trial
from trainables.attempt import run_trial
from trainables.storage.lease import LeaseLostError
from trainables.tensors import load_tensors, snapshot
from trainables.training.flat import unflatten


@pytest.fixture(scope="module")
def make(tiny_dataset):
    return lambda store: make_trial(store, tiny_dataset, Tiny(), epochs=4, batch=20)


@pytest.fixture(scope="module")
def calm_weights(make, tmp_path_factory):
    epochs_told(trial := make(tmp_path_factory.mktemp("calm")))
    return trial.record.read_state().weights_digest


def stop_after(trial, epochs):
    states = run_trial(trial, CPU)
    while len(next(states).epochs) < epochs:
        pass
    states.close()
    return [trial.record.folder / own.name for own in trial.record.checkpoints.stored()]


def flip_a_bit(data):
    return data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]


def test_a_corrupt_checkpoint_falls_back_to_the_one_before(root, make, calm_weights, capsys):
    latest, _ = stop_after(trial := make(root), 3)
    latest.write(flip_a_bit(latest.read()))
    assert epochs_told(trial) == [2, 3, 4]
    assert f"{latest} is damaged" in capsys.readouterr().err
    assert trial.record.read_state().weights_digest == calm_weights
    assert trial.record.checkpoints.stored() == []


def test_a_node_without_room_for_a_checkpoint_deletes_none(s3_root, make, monkeypatch, tmp_path):
    stop_after(trial := make(s3_root), 1)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(FileNotFoundError):
        epochs_told(trial)
    assert len(trial.record.checkpoints.stored()) == 1


def test_with_both_torn_it_starts_again(tmp_path, make, calm_weights):
    for file in stop_after(trial := make(tmp_path), 2):
        file.write(file.read()[:1000])
    assert epochs_told(trial) == [0, 1, 2, 3, 4]
    assert trial.record.read_state().weights_digest == calm_weights


def test_a_checkpoint_without_epoch_and_digest_in_its_name_is_resumed(tmp_path, make, calm_weights):
    (only,) = stop_after(trial := make(tmp_path), 1)
    only.path.rename(only.path.with_name("checkpoint.safetensors"))
    assert epochs_told(trial) == [1, 2, 3, 4]
    assert trial.record.read_state().weights_digest == calm_weights
    assert trial.record.checkpoints.stored() == []


def test_a_checkpoint_of_format_1_restarts_the_trial(tmp_path, make, calm_weights, capsys):
    (file,) = stop_after(trial := make(tmp_path), 1)
    vectors, metadata = load_tensors(file.path)
    # Format 1 has one tensor for each name, such as `model/stem.weight`, and only `progress` as metadata.
    tensors = snapshot(unflatten(vectors, json.loads(metadata["layout"])))
    assert {name.partition("/")[0] for name in tensors} >= {"model", "ema"}
    file.delete()
    save_file(tensors, file.path.with_name("checkpoint.safetensors"), {"progress": metadata["progress"]})
    assert epochs_told(trial) == [0, 1, 2, 3, 4]
    assert "older checkpoint format, so the trial restarts" in capsys.readouterr().err
    assert trial.record.read_state().weights_digest == calm_weights
    assert trial.record.checkpoints.stored() == []


def test_training_goes_on_beside_one_upload_and_waits_before_a_second(s3, s3_root, make, calm_weights):
    gate, told, trial = threading.Event(), [], make(s3_root)
    s3.before = lambda method, path: method == "PUT" and "checkpoint-" in path and gate.wait(60)
    worker = threading.Thread(target=lambda: told.extend(len(state.epochs) for state in run_trial(trial, CPU)))
    worker.start()
    wait_until(lambda: told == [0, 1])
    worker.join(3)
    assert (told, trial.record.read_state().epochs) == ([0, 1], [])
    gate.set()
    worker.join()
    assert trial.record.read_state().weights_digest == calm_weights


def test_a_worker_that_lost_its_lease_leaves_the_result_alone(root, make):
    late = run_trial(trial := make(root), CPU, holder="late")
    assert [len(next(late).epochs) for _ in range(4)] == [0, 1, 2, 3]
    wait_until(lambda: len(trial.record.read_state().epochs) == 3)
    trial.record.lease.end("late")
    assert epochs_told(trial) == [3, 4]
    result = {own.name: own.version for own in trial.record.folder.files()}
    with pytest.raises(LeaseLostError):
        list(late)
    assert {own.name: own.version for own in trial.record.folder.files()} == result
