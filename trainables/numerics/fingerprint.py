"""The entries by which built-in code enters a key. There are three kinds:

- `MODULE`: a constant from baseline_sources.json, the hashes of release 0.1.0. They make keys at numerics version 1
  equal to that release's, whatever has been renamed or moved since. That file is never edited.
- `numerics:COMPONENT`: a numerics version above 1.
- `local:MODULE`: the hash of a module that differs from released_sources.json, as after an edit in a user's clone.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

from trainables.numerics.identifiers import BUILT_IN_DETECTORS
from trainables.numerics.versions import NUMERICS_VERSIONS
from trainables.sources import source_digests

NUMERICS_PREFIX, LOCAL_PREFIX = "numerics:", "local:"
BASELINE_SOURCES = Path(__file__).with_name("baseline_sources.json")
RELEASED_SOURCES = Path(__file__).with_name("released_sources.json")

# These make keys, and compute no result.
_KEY_MODULES = frozenset(
    {"trainables.sources", "trainables.version"}
    | {f"{__package__}.{name}" for name in ("fingerprint", "identifiers", "versions")}
)


@dataclass(frozen=True)
class CodeScope:
    """The built-in code that computes one kind of result."""

    components: tuple[str, ...]
    modules: tuple[str, ...]  # today's entry points; their imports are followed
    baseline_modules: tuple[str, ...] = ()  # the entry points of release 0.1.0; never changed
    excluded_modules: frozenset[str] = frozenset()  # imported but not run; by their names in both trees

    def extend(self, components: Iterable[str], module: str, baseline_module: str) -> Self:
        return replace(
            self,
            components=(*self.components, *components),
            modules=(*self.modules, module),
            baseline_modules=(*self.baseline_modules, baseline_module),
        )

    def hash_sources(self) -> dict[str, str]:
        return source_digests(*self.modules, without=self.excluded_modules | _KEY_MODULES)

    def get_versions(self) -> dict[str, int]:
        return {component: NUMERICS_VERSIONS[component] for component in sorted(self.components)}

    def compute_fingerprint(self) -> dict[str, str]:
        released = _read_released_sources()
        return (
            _get_baseline_hashes(self.baseline_modules, self.excluded_modules)
            | {NUMERICS_PREFIX + name: str(version) for name, version in self.get_versions().items() if version > 1}
            | {LOCAL_PREFIX + name: value for name, value in self.hash_sources().items() if released.get(name) != value}
        )


DECODING = CodeScope(("image_decoding",), ("trainables.data.pack",), ("trainables.data.pack",))
IMAGE_METADATA = CodeScope(("image_decoding", "readers"), ("trainables.data.survey",), ("trainables.data.survey",))
TRAINING = CodeScope(
    ("image_decoding", "augmentation", "training", "validation"),
    ("trainables.training.loop",),
    ("trainables.training.loop",),
    frozenset({"trainables.data.robust"}),
)
ROBUST_TRAINING = replace(TRAINING, components=(*TRAINING.components, "corruptions"), excluded_modules=frozenset())
EVALUATION = CodeScope(
    ("image_decoding", "validation", "evaluation"),
    ("trainables.evaluation.evaluate",),
    ("trainables.evaluation.evaluate",),
)
# A test's key has its own row of the table of tests, so that a new row leaves the other tests' results valid.
ROBUSTNESS = CodeScope(
    ("corruptions", "robustness"),
    ("trainables.evaluation.robustness",),
    ("trainables.evaluation.robustness",),
    frozenset({"trainables.evaluation.robustness_tests"}),
)

_USER_MODEL = ("yolo", "concat"), "trainables.detectors.user_model", "trainables.detectors.user_model"


def get_trial_scope(identifier: str, module: str, *, robust: bool) -> CodeScope:
    """For the detector with this stored identifier, whose settings class is in `module`."""
    scope = ROBUST_TRAINING if robust else TRAINING
    if detector := BUILT_IN_DETECTORS.get(identifier):
        return scope.extend(detector.components, module, identifier.rpartition(".")[0])
    return scope.extend(*_USER_MODEL)


def get_reader_scope(*reader_modules: str) -> CodeScope:
    return CodeScope(("image_decoding", "readers"), ("trainables.data.loading", *reader_modules))


def fingerprint_imports(modules: tuple[str, ...]) -> dict[str, str]:
    """For the modules of ours that a custom model imports.

    The numerics versions of its trial cover the loop and the public interface. No version covers what else it
    borrows, such as a layer of a built-in detector, so those modules count by their hashes.
    """
    versioned = TRAINING.extend(*_USER_MODEL).hash_sources().keys() | _KEY_MODULES
    return _get_baseline_hashes(modules, frozenset()) | source_digests(*modules, without=versioned)


def _get_baseline_hashes(modules: Iterable[str], excluded_modules: frozenset[str]) -> dict[str, str]:
    baseline, hashes, pending = _read_baseline_sources(), {}, list(modules)
    while pending:
        module = pending.pop()
        if module in baseline and module not in hashes and module not in excluded_modules:
            hashes[module], imports = baseline[module]
            pending += imports
    return dict(sorted(hashes.items()))


@cache
def _read_baseline_sources() -> dict[str, tuple[str, list[str]]]:
    return json.loads(BASELINE_SOURCES.read_bytes())


@cache
def _read_released_sources() -> dict[str, str]:
    return json.loads(RELEASED_SOURCES.read_bytes())
