"""What all the measurements of one run share."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.generated_pairs import generate
from benchmarks.speed.peer.files import peer_files
from benchmarks.speed.peer.trial import PeerTrial
from trainables.data.dataset import Dataset
from trainables.data.loading import load_dataset
from trainables.data.readers.dronevehicle import DroneVehicle
from trainables.trial import Trial

PAIRS = {"train": 1000, "val": 1469, "test": 64}  # validation is of DroneVehicle's size
SMALL_PAIRS = {"train": 16, "val": 12, "test": 4}
# Ultralytics skips colour jitter on four channels, so neither side has any.
NO_JITTER = {"hsv_h": 0.0, "hsv_s": 0.0, "hsv_v": 0.0}


@dataclass(frozen=True)
class Setting:
    scratch: Path
    overrides: tuple[str, ...] = ()  # the user's, as on a sweep's command line
    seed: int = 0  # of what is generated, and of the first trial
    small: bool = False  # only to see that the code runs
    peer_reuses_actors: bool = False

    @property
    def has_own_data(self) -> bool:
        return any(override.startswith("data=") for override in self.overrides)

    @cached_property
    def dataset(self) -> Dataset:
        """For the measurements that run no study."""
        if self.has_own_data:
            from benchmarks.speed.studies import plan_trials  # needs Hydra, which a bare machine may lack

            return plan_trials("seed_stability", (*self.overrides, "model.weights=none"), self.scratch)[0].dataset
        generate(root := self.scratch / "generated", SMALL_PAIRS if self.small else PAIRS, self.seed)
        return load_dataset(DroneVehicle(root=str(root)))

    def for_peer(self, trial: Trial) -> PeerTrial:
        spec, data = trial.spec, peer_files(trial.dataset, self.scratch)
        return PeerTrial(spec.model, spec.train, spec.seed, trial.pretrained, data, validates=bool(trial.dataset.val))
