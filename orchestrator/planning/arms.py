"""One arm's typed settings, from its layers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from orchestrator.planning.datasets import dataset_labels, narrowed
from orchestrator.planning.groups import DEFAULT_OPTIONS, defaults_layer, options, settings_class
from orchestrator.planning.layers import Layer, suggestion
from orchestrator.planning.typed import read_settings, strongest
from trainables.errors import InputError
from trainables.settings import Settings
from trainables.training.settings import TrainSettings

if TYPE_CHECKING:
    from trainables.data.listing import Reader
    from trainables.detectors.detector import ModelSettings


@dataclass(frozen=True)
class Arm:
    data_label: str  # differs from the name where a study uses one kind of dataset twice
    data_name: str
    model_name: str  # for the user's own class, its dotted name
    data: "Reader"
    model: "ModelSettings"
    train: TrainSettings
    folds: tuple[int, ...] = ()  # if several are its replicates; `data` is then the first

    def data_by_fold(self) -> "dict[int | None, Reader]":
        return {fold: self.data.model_copy(update={"fold": fold}) for fold in self.folds} or {None: self.data}

    @property
    def sections(self) -> dict[str, Settings]:
        return {"data": self.data, "model": self.model, "train": self.train}

    @cached_property
    def values(self) -> dict[str, Any]:
        """Its settings by their dotted names, with those that are idle."""
        return {
            f"{section}.{name}": value
            for section, settings in self.sections.items()
            for name, value in (settings.model_dump(mode="json") | settings.effective()).items()
        }

    def known_keys(self) -> set[str]:
        sections = self.sections | {f"data.{self.data_label}": self.data}
        keys = {f"{section}.{name}" for section, settings in sections.items() for name in settings.known_names()}
        return keys | {"data.name", f"data.{self.data_label}.name", "model.name", "model._target_"}

    def idle_keys(self) -> set[str]:
        """Settings that this arm has, but that its other settings leave without effect."""
        keys = {f"{section}.{name}" for section, settings in self.sections.items() for name in settings.unused()}
        return keys | ({"train.patience"} if not self.data.has_validation() else set())

    @cached_property
    def essence(self) -> object:
        """Equal for arms that differ in name alone."""
        model = self.model.simplest()
        return self.data_name, self.folds, model.target, [part.effective() for part in (self.data, model, self.train)]


@dataclass(frozen=True)
class ArmLayers:
    """An arm with the layers that made it, on which a search lays its points."""

    arm: Arm
    layers: tuple[Layer, ...]

    def at(self, values: Mapping[str, Any], origin: str = "the search") -> Arm:
        on_datasets = resolve_arm([*self.layers, Layer(origin, values)])
        return next(own for own in on_datasets if own.data_label == self.arm.data_label)


def resolve_arm(layers: Sequence[Layer]) -> list[Arm]:
    """The arm on each of its datasets. Layers come weakest first, and all are stronger than a dataset's protocol."""
    return [_on_dataset(label, own) for label, own in _by_dataset(layers).items()]


def resolve_data(layers: Sequence[Layer]) -> "list[tuple[str, Reader, TrainSettings]]":
    """Each dataset's name, reader and protocol; one for each fold. It needs no model, and so no torch."""
    found = []
    for own in _by_dataset(layers).values():
        name = _chosen_option("data", own)
        own = [defaults_layer(name, DEFAULT_OPTIONS["model"]), *own]
        data, folds = _read_data(settings_class("data", name), own)
        readers = [data.model_copy(update={"fold": fold}) for fold in folds] or [data]
        found += [(name, reader, read_settings(TrainSettings, own, "train.")) for reader in readers]
    return found


def _by_dataset(layers: Sequence[Layer]) -> dict[str, list[Layer]]:
    labels = dataset_labels(layers)
    origin = naming.origin if (naming := strongest(layers, "data.name")) else "the defaults"
    return {
        label: [Layer(origin, {"data.name": label}), *(narrowed(layer, label, labels) for layer in layers)]
        for label in labels
    }


def _on_dataset(label: str, layers: Sequence[Layer]) -> Arm:
    data_name = _chosen_option("data", layers)
    naming = next((layer for layer in reversed(layers) if {"model.name", "model._target_"} & layer.values.keys()), None)
    own = naming is not None and "model._target_" in naming.values
    model_name = DEFAULT_OPTIONS["model"] if own else _chosen_option("model", layers)
    layers = [defaults_layer(data_name, model_name), *layers]
    train = read_settings(TrainSettings, layers, "train.")
    data, folds = _read_data(settings_class("data", data_name), layers)
    if not data.has_validation():
        train = train.model_copy(update={"patience": 0})
    if naming is None or not own:
        model = read_settings(settings_class("model", model_name), layers, "model.")
        return Arm(label, data_name, model_name, data, model, train, folds)

    from orchestrator.planning.user_settings import read_user_model  # it imports torch, which a typo need not wait for

    if "model.name" in naming.values:
        raise InputError(f"{naming.origin} gives both model and model._target_. Keep one.")
    user_model = read_user_model(naming, layers)
    return Arm(label, data_name, user_model.target, data, user_model, train, folds)


def _read_data(kind: "type[Reader]", layers: Sequence[Layer]) -> "tuple[Reader, tuple[int, ...]]":
    """`data.fold` may be a list, or `all`."""
    layer = strongest(layers, "data.fold")
    if layer is None or not kind.all_folds:
        return read_settings(kind, layers, "data."), ()
    given = layer.values["data.fold"]
    listed = kind.all_folds if str(given).lower() == "all" else given.split(",") if isinstance(given, str) else given
    readers = [
        read_settings(kind, [*layers, replace(layer, values={"data.fold": fold})], "data.")
        for fold in listed or [given]
    ]
    by_fold = dict(sorted({reader.model_dump()["fold"]: reader for reader in readers}.items()))
    if len(by_fold) < len(readers):
        raise InputError(f"data.fold in {layer.origin} repeats a fold, which would count one trial twice.")
    return by_fold[min(by_fold)], tuple(by_fold) if len(by_fold) > 1 else ()


def _chosen_option(group: str, layers: Sequence[Layer]) -> str:
    if (layer := strongest(layers, f"{group}.name")) is None:
        return DEFAULT_OPTIONS[group]
    name = str(layer.values[f"{group}.name"])
    if name.lower() not in options(group):
        raise InputError(f"{group}={name} in {layer.origin} is unknown. {suggestion(name, options(group))}")
    return name.lower()
