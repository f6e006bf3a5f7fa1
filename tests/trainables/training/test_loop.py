import pytest
from hypothesis import given
from hypothesis import strategies as st
from ultralytics.utils.torch_utils import EarlyStopping

from tests.support.properties import seeded
from tests.support.tiny_detector import Tiny
from tests.support.trials import CPU, same_tensors, save_checkpoint, tiny_protocol
from trainables.data.settings import BatchSettings
from trainables.tensors import digest_tensors, snapshot
from trainables.training.checkpoint import restore_checkpoint
from trainables.training.history import Epoch, best_epoch, is_complete
from trainables.training.loop import Training
from trainables.training.settings import TrainSettings

CHANGES = {
    "epochs": 4,
    "close_mosaic": 0,
    "precision": "bf16",
    "optimizer": "adamw",
    "lr": 0.02,
    "lrf": 0.5,
    "momentum": 0.5,
    "weight_decay": 0.1,
    "accumulate": 1,
    "warmup_epochs": 2,
    "warmup_momentum": 0.1,
    "warmup_bias_lr": 0.01,
}


def start(dataset, **protocol):
    return Training(Tiny(), tiny_protocol(**protocol), 0, dataset, None, CPU)


def final_digest(training):
    while not training.complete:
        training.run_epoch()
    return digest_tensors(training.detector.state_dict())


@pytest.fixture(scope="module")
def usual_digest(tiny_dataset):
    return final_digest(start(tiny_dataset))


@pytest.mark.parametrize("name", sorted(TrainSettings.names() - BatchSettings.names() - {"patience", "compile"}))
def test_each_setting_changes_the_weights(tiny_dataset, usual_digest, name):
    assert final_digest(start(tiny_dataset, **{name: CHANGES[name]})) != usual_digest


@seeded
@given(st.lists(st.sampled_from([0, 0, 1.5, 2, 30]), min_size=1, max_size=15), st.integers(0, 4))
def test_stopping_and_the_best_epoch_are_ultralytics(scores, patience):
    stopper, history = EarlyStopping(patience), []
    for number, value in enumerate(scores, start=1):
        timing = {"ended": 0, "step_seconds": 0, "validation_seconds": 0}
        history.append(Epoch(number=number, lr=0, losses={}, validation={"map": value}, **timing))
        assert is_complete(history, 99, patience) == stopper(number, value)
        assert best_epoch(history) == stopper.best_epoch


def test_an_early_stop_keeps_the_best_epochs_weights_across_a_resume(tmp_path, tiny_dataset):
    scores = iter([1.0, 9.0, 3.0, 2.0])

    def scripted():
        training = start(tiny_dataset, epochs=9, patience=2)
        training.validation.score = lambda *_: {"map": next(scores)}
        return training

    training = scripted()
    training.run_epoch(), training.run_epoch()
    second_epoch = snapshot(training.optimiser.ema.ema.state_dict())
    training.run_epoch()
    save_checkpoint(training, tmp_path / "checkpoint")
    restore_checkpoint(resumed := scripted(), tmp_path / "checkpoint")
    final_digest(resumed)
    assert len(resumed.history) == 4
    assert same_tensors(resumed.best_weights, second_epoch)
    assert not same_tensors(resumed.best_weights, resumed.optimiser.ema.ema.state_dict())


def test_fp16_loss_scaling_resumes_where_it_was(tmp_path, tiny_dataset):
    training = start(tiny_dataset, precision="fp16", batch=20, accumulate=1)
    training.optimiser.scaler.load_state_dict(training.optimiser.scaler.state_dict() | {"scale": 2.0**30})
    training.run_epoch()
    assert training.optimiser.scaler.get_scale() == 2.0**29  # the step overflowed, and was skipped
    save_checkpoint(training, tmp_path / "checkpoint")
    restore_checkpoint(resumed := start(tiny_dataset, precision="fp16", batch=20), tmp_path / "checkpoint")
    assert resumed.optimiser.scaler.get_scale() == 2.0**29


def test_a_trial_shorter_than_one_accumulation_still_learns(tiny_dataset):
    training = start(tiny_dataset, epochs=1, accumulate=8)
    training.run_epoch()
    assert training.optimiser.ema.updates == 1
