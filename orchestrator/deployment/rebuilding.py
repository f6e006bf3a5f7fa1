"""A trial's network, built again from its settings, its weights and the user's sources."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch

from orchestrator.planning.layers import Layer
from orchestrator.planning.typed import read_settings
from orchestrator.planning.user_settings import read_user_model
from trainables.detectors.detector import Detector, ModelSettings
from trainables.devices import place
from trainables.errors import InputError
from trainables.numerics.identifiers import import_class
from trainables.tensors import Tensors
from trainables.user_code import UserCode
from trainables.user_importer import describe_user_error

ORIGIN = "the stored trial"


class StoredCode:
    """The content of a trial's code/, whose modules Python sees only while `running`.

    So a notebook can hold two versions of one block, and a later study still finds the user's file of that name.
    """

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.files = dict(files)

    @cached_property
    def user_code(self) -> UserCode | None:
        return UserCode.from_stored_files(self.files) if self.files else None

    def running(self) -> AbstractContextManager[None]:
        return self.user_code.activate() if self.user_code else nullcontext()

    def write(self, folder: Path) -> None:
        for name, source in self.files.items():
            if not (path := folder / name).resolve().is_relative_to(folder.resolve()):
                raise InputError(f"{name} is not the name of a module's file. The trial's code/ folder is damaged.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source)


class Rebuilt(NamedTuple):
    model: ModelSettings
    network: Detector


def rebuild(
    settings: Mapping[str, Any], code: StoredCode, classes: int, weights: Tensors, device: torch.device
) -> Rebuilt:
    """This runs the user's code, if the trial has any."""
    try:
        with code.running():
            model = _read_model({**settings, "model.weights": "none"}, code)
            network = model.build(classes, seed=0)
            _load_weights(network, weights)
            return Rebuilt(model, place(network, device).eval())
    except InputError:
        raise
    except Exception as error:  # the user's code, or a class that an upgrade has moved
        raise InputError(f"{settings['model._target_']} cannot be built: {describe_user_error(error)}.") from None


def _load_weights(network: Detector, weights: Tensors) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"The stored weights do not fit the detector that today's code builds. {reason}…") from None


def _read_model(settings: Mapping[str, Any], code: StoredCode) -> ModelSettings:
    kind = None if code.files else import_class(settings["model._target_"])
    model: ModelSettings
    if isinstance(kind, type) and issubclass(kind, ModelSettings):
        model = read_settings(kind, [Layer(ORIGIN, settings)], "model.")
    else:
        layer = Layer(ORIGIN, settings)
        model = read_user_model(layer, [layer], code.user_code)
    known = {f"model.{name}" for name in ("_target_", *model.known_names())}
    if lost := sorted(name for name in settings if name.startswith("model.") and name not in known):
        raise InputError(f"Today's code lacks the trial's setting {', '.join(lost)}.")
    return model
