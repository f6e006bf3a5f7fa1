"""A trial's identity."""

import platform
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

import torch
import ultralytics

from trainables.detectors.detector import ModelSettings
from trainables.digests import digest
from trainables.numerics.fingerprint import get_trial_scope
from trainables.training.settings import TrainSettings
from trainables.version import __version__


def library_versions(model: ModelSettings) -> dict[str, str]:
    versions = {library.__name__: str(library.__version__) for library in (torch, ultralytics)}
    return versions | {library: version(library) for library in model.libraries}


def get_recorded_versions(model: ModelSettings) -> dict[str, str]:
    """For a trial's record. It includes libraries that can move a result and are not in the key."""
    unkeyed = {library: version(library) for library in ("numpy", "pillow", "torchvision", "hotcoco")}
    return {"orchestrator": __version__, "Python": platform.python_version()} | library_versions(model) | unkeyed


def code_fingerprint(model: ModelSettings, train: TrainSettings) -> dict[str, str]:
    """The libraries' minor versions, and the entries of the built-in and the user's code that training runs."""
    minor_versions = {library: ".".join(full.split(".")[:2]) for library, full in library_versions(model).items()}
    scope = get_trial_scope(model.target, type(model).__module__, robust=train.robust)
    return minor_versions | scope.compute_fingerprint() | model.outside_code()


@dataclass(frozen=True)
class TrialSpec:
    """All that decides a trial's weights, and nothing else: no name, path or resource."""

    model: ModelSettings
    train: TrainSettings
    seed: int
    data_digest: str
    pretrained_digest: str | None
    code: dict[str, str]

    def settings(self, *, defaults: bool = True) -> dict[str, Any]:
        """The effective settings by their dotted names."""
        values = {"model._target_": self.model.target}
        for section, group in (("model", self.model), ("train", self.train)):
            values |= {f"{section}.{name}": value for name, value in group.effective(defaults=defaults).items()}
        return values | {"model.weights": self.pretrained_digest}

    @cached_property
    def recipe(self) -> str:
        """The key's first half: all but the code.

        Defaults count as code. So when an upgrade adds a setting, older trials still have the same recipe, and are
        recognised as differing by code alone.
        """
        return digest(self.settings(defaults=False), self.seed, self.data_digest)[:16]

    @cached_property
    def code_digest(self) -> str:
        return digest(self.code)[:8]

    @property
    def key(self) -> str:
        return f"{self.recipe}-{self.code_digest}"
