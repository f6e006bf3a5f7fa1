"""A trial that is planned without Hydra, for the measurements that run no study."""

from pathlib import Path

from benchmarks.speed.setting import NO_JITTER, Setting
from trainables.data.dataset import Dataset
from trainables.detectors.sim_pcsr import SimPcsr
from trainables.evaluation.keys import evaluation_keys
from trainables.record import TrialRecord
from trainables.spec import TrialSpec, code_fingerprint
from trainables.storage.disk import DiskPlace
from trainables.training.settings import TrainSettings
from trainables.trial import Trial


def bare_trial(setting: Setting, dataset: Dataset, store: Path, seed: int = 0, **protocol: object) -> Trial:
    """SIM-PCSR from scratch, under its paper's protocol: scale s, 640 px, batch 8 and SGD."""
    model = SimPcsr(scale="n" if setting.small else "s", weights="none")
    train = TrainSettings.model_validate(NO_JITTER | protocol)
    spec = TrialSpec(model, train, setting.seed + seed, dataset.training_digest, None, code_fingerprint(model, train))
    return Trial(spec, TrialRecord(DiskPlace(store), spec.key), dataset, None, evaluation_keys(dataset))
