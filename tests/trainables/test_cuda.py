"""The CUDA path. These skip without a GPU, and need no Ray, MLflow, Optuna or Hydra."""

import math
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import pytest
import torch

from tests.support.models import every_detector, every_replayable_detector
from tests.support.trials import CPU, epochs_told, make_trial, tiny_protocol
from trainables.attempt import run_trial
from trainables.data.batches import Batches
from trainables.data.loading import load_dataset
from trainables.data.pack import Pack
from trainables.data.readers.demo import Demo
from trainables.detectors.concat import Concat
from trainables.detectors.edge_targets import draw_edges
from trainables.detectors.sim_pcsr import SimPcsr
from trainables.detectors.single_stream import Rgb
from trainables.devices import place, staged, staging_buffer
from trainables.errors import InputError
from trainables.evaluation.latency import time_detectors
from trainables.evaluation.robustness import RobustnessTest
from trainables.evaluation.robustness_tests import TESTS
from trainables.gpu_memory import peak_memory
from trainables.job import Job
from trainables.training.loop import DivergedError, Training
from trainables.worker import Worker

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CUDA = torch.device("cuda")


def first_batch(dataset, device):
    return next(Batches(Pack(dataset.train, 96), tiny_protocol(imgsz=96), 0, device).epoch(0, mosaic=True))


def test_transfers_start_from_pinned_memory():
    assert staging_buffer((2, 2), CUDA).is_pinned()
    assert staged(torch.zeros(2), CUDA).is_pinned()


def test_augmentation_on_the_device_gives_the_cpus_batch(tiny_dataset):
    here, there = first_batch(tiny_dataset, CPU), first_batch(tiny_dataset, CUDA)
    assert there.images.device.type == "cuda"
    assert there.images.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(there.images.cpu(), here.images, atol=1e-3, rtol=0)
    assert torch.equal(there.targets.boxes.cpu(), here.targets.boxes)


def test_the_loss_is_the_cpus(tiny_dataset, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    here, there = (
        place(SimPcsr(scale="n").build(2, 0), device).losses(*first_batch(tiny_dataset, device))
        for device in (CPU, CUDA)
    )
    for name in here:
        assert there[name].item() == pytest.approx(here[name].item(), rel=0.02)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
def test_an_epoch_runs_channels_last_in_the_stated_precision(tiny_dataset, precision, optimizer):
    protocol = tiny_protocol(precision=precision, optimizer=optimizer, imgsz=96)
    training = Training(SimPcsr(scale="n"), protocol, 0, tiny_dataset, None, CUDA)
    seen = set()
    training.detector.rgb["1"].conv.register_forward_hook(
        lambda _, __, output: seen.add((output.dtype, output.is_contiguous(memory_format=torch.channels_last)))
    )
    training.run_epoch()
    assert seen == {({"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}[precision], True)}
    assert all(map(math.isfinite, training.history[0].losses.values()))


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_no_step_reads_a_value_from_the_gpu(tiny_dataset, optimizer):
    protocol = tiny_protocol(precision="fp16", optimizer=optimizer)
    training = Training(SimPcsr(scale="n"), protocol, 0, tiny_dataset, None, CUDA)
    training.run_epoch()
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = training._run_steps(1, lambda: None)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(loss.is_cuda for loss in losses.values())


def plain_and_replayed(dataset, model, monkeypatch, **protocol):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    replayed = Training(model, tiny_protocol(imgsz=96, **protocol), 0, dataset, None, CUDA)
    monkeypatch.setattr(type(model), "replayable", False)
    return Training(model, tiny_protocol(imgsz=96, **protocol), 0, dataset, None, CUDA), replayed


def relative_gap(first, second):
    first, second = (torch.cat([tensor.flatten().float() for tensor in own]) for own in (first, second))
    return ((first - second).norm() / first.norm()).item()


@pytest.fixture
def replays(monkeypatch):
    """The graph of each replay so far."""
    graphs, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: (graphs.append(graph), replay(graph)))
    return graphs


@every_replayable_detector
def test_replays_give_the_plain_losses_gradients_and_statistics(tiny_dataset, model, monkeypatch, replays):
    """Over an epoch without an update, whose last batch is short."""
    plain, replayed = plain_and_replayed(tiny_dataset, model, monkeypatch, batch=6, accumulate=8, warmup_epochs=0)
    plain.run_epoch(), replayed.run_epoch()
    assert len(replays) == 2
    assert replayed.history[0].losses == pytest.approx(plain.history[0].losses, rel=1e-3)
    assert replayed.history[0].gauges == pytest.approx(plain.history[0].gauges, rel=1e-2)
    assert relative_gap(*([own.grad for own in side.optimiser.parameters] for side in (plain, replayed))) < 0.01
    assert relative_gap(plain.detector.buffers(), replayed.detector.buffers()) < 1e-4


@pytest.mark.parametrize("scarce", [False, True], ids=["ample memory", "scarce memory"])
def test_replays_move_the_weights_as_plain_steps_do(tiny_dataset, monkeypatch, replays, scarce):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (0 if scarce else 2**50, 2**50))
    protocol = {"batch": 6, "accumulate": 3, "warmup_epochs": 0, "lr": 1e-5}
    plain, replayed = plain_and_replayed(tiny_dataset, Concat(scale="n"), monkeypatch, **protocol)
    while not plain.complete:
        plain.run_epoch(), replayed.run_epoch()
    momenta = ([own["momentum_buffer"] for own in side.optimiser.inner.state.values()] for side in (plain, replayed))
    assert (len(replays), len(set(replays))) == (8, 3 if scarce else 1)
    assert relative_gap(*momenta) < 0.05


def read_a_value(tensor):
    tensor.sum().item()


def overfill_a_recording(tensor):
    if torch.cuda.is_current_stream_capturing():
        tensor.new_empty(2**42)


def fault_in_a_worker(trial, obstacle, may_replay):
    torch.nn.modules.module.register_module_forward_hook(
        lambda layer, _, output: obstacle(output) if isinstance(layer, torch.nn.Upsample) else None
    )
    job = replace(Job.of("only", trial), gpus=1, may_replay=may_replay)
    return next(word for word in Worker([trial]).run(job) if word.last).fault


@pytest.mark.parametrize(
    ("obstacle", "fault"), [(read_a_value, "unrecordable"), (overfill_a_recording, "out_of_memory")]
)
def test_a_trial_whose_recording_fails_says_so_and_can_run_without(tmp_path, tiny_dataset, obstacle, fault):
    trial = make_trial(tmp_path, tiny_dataset, epochs=1)
    trial.record.write_spec(trial.spec)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as workers:
        faults = [workers.submit(fault_in_a_worker, trial, obstacle, wanted).result() for wanted in (True, False)]
    assert (faults, trial.record.read_state().outcome) == ([fault, None], "trained")


def test_replays_follow_the_loss_scale(tiny_dataset):
    """A replay that kept its first scale would overflow for ever."""
    protocol = tiny_protocol(precision="fp16", batch=2, accumulate=1, epochs=4, lr=1e-5, warmup_epochs=0)
    training = Training(Concat(scale="n"), protocol, 0, tiny_dataset, None, CUDA)
    scaler = training.optimiser.scaler
    scaler.load_state_dict(scaler.state_dict() | {"scale": 2.0**24})
    while not training.complete:
        training.run_epoch()
    assert 2.0**-8 < scaler.get_scale() < 2.0**20


@pytest.mark.parametrize(
    ("factor", "error", "message"), [(1e6, InputError, r"train\.precision"), (math.nan, DivergedError, "not finite")]
)
def test_replayed_fp16_overflow_is_distinguished_from_divergence(tiny_dataset, factor, error, message):
    """BatchNorm cancels a large factor in fp32, but its input overflows fp16."""
    training = Training(Concat(scale="n"), tiny_protocol(precision="fp16", batch=4), 0, tiny_dataset, None, CUDA)
    training.run_epoch()
    training.detector.rgb["1"].conv.weight.data.mul_(factor)
    with pytest.raises(error, match=message):
        training.run_epoch()


@pytest.mark.full
def test_the_compiled_step_is_replayed_and_gives_the_plain_losses(tiny_dataset, replays):
    plain, compiled = (
        Training(Rgb(scale="n"), tiny_protocol(batch=4, lr=1e-5, compile=wanted), 0, tiny_dataset, None, CUDA)
        for wanted in (False, True)
    )
    while not plain.complete:
        plain.run_epoch(), compiled.run_epoch()
        assert compiled.history[-1].losses == pytest.approx(plain.history[-1].losses, rel=0.1)
    assert len(set(replays)) == 2


@every_detector
def test_every_detector_trains_robustly_in_mixed_precision(tiny_dataset, model):
    if "timm" in model.libraries:
        pytest.importorskip("timm")
    training = Training(model, tiny_protocol(precision="fp16", robust=True), 0, tiny_dataset, None, CUDA)
    training.run_epoch()
    assert all(map(math.isfinite, training.history[0].losses.values()))


@pytest.mark.parametrize("name", TESTS)
def test_robustness_tests_give_the_cpus_images(tiny_dataset, name):
    pack, images = Pack(tiny_dataset.test, 64), torch.rand(2, 4, 64, 64)
    here, there = (RobustnessTest(name)(images.to(device), pack, range(2)) for device in (CPU, CUDA))
    torch.testing.assert_close(there.cpu(), here, atol=1e-4, rtol=0)


def test_edge_targets_are_the_cpus(tiny_dataset):
    here, there = (draw_edges(first_batch(tiny_dataset, device).targets, 8, 12, 12, 8) for device in (CPU, CUDA))
    torch.testing.assert_close(there.cpu(), here)


def test_timing_reads_the_gpus_load():
    timing = time_detectors({"only": (place(SimPcsr(scale="n").build(2, 0), CUDA), 96)}, CUDA)
    assert timing.device == torch.cuda.get_device_name()
    assert timing.milliseconds["only"] > 0


def train_until_killed(trial, after_epoch):
    for state in run_trial(trial, CUDA, hang_seconds=20):
        if len(state.epochs) == after_epoch:
            while len(trial.record.read_state().epochs) < after_epoch:  # it is stored behind the next epoch
                time.sleep(0.01)
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGKILL)).start()


def test_a_killed_trial_resumes_in_mixed_precision_and_learns(tmp_path):
    protocol = {"optimizer": "adamw", "lr": 0.002, "batch": 16, "accumulate": 1, "epochs": 8, "scale": 0.25}
    trial = make_trial(tmp_path, load_dataset(Demo()), SimPcsr(scale="n"), precision="fp16", **protocol)
    first = multiprocessing.get_context("spawn").Process(target=train_until_killed, args=(trial, 3))
    first.start(), first.join()
    assert first.exitcode == -signal.SIGKILL
    before = trial.record.read_state().epochs
    assert epochs_told(trial, CUDA) == [3, 4, 5, 6, 7, 8]
    state = trial.record.read_state()
    assert state.epochs[:3] == before
    evaluation = trial.record.read_evaluation(trial.evaluation_keys["test"], state.weights_digest)
    assert evaluation.scores.overall["map50"] > 80
    assert 0 < peak_memory(CUDA).peak < peak_memory(CUDA).total
