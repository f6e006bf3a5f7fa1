"""No dead knob: a setting that is misspelt, or that no arm uses, is refused."""

from collections.abc import Collection, Sequence

from orchestrator.planning.arms import Arm
from orchestrator.planning.groups import options, settings_class
from orchestrator.planning.layers import GROUPS, Layer
from orchestrator.planning.setting_hints import COMMON_KEYS, suggest_setting
from orchestrator.planning.space_entries import SPACE, is_space_key
from trainables.errors import InputError
from trainables.training.settings import TrainSettings

OFF = {"false", "no", "off", "0"}
TRAIN_KEYS = frozenset(f"train.{name}" for name in TrainSettings.names())


def check_spelling(layer: Layer, command_keys: Collection[str], *, with_spaces: bool = True) -> None:
    """All keys but those of a dataset, a model or a space, which depend on the arm. It needs no slow import."""
    known = {*command_keys, *TRAIN_KEYS}
    for key in layer.values:
        if key not in known and key.partition(".")[0] not in GROUPS and not (with_spaces and is_space_key(key)):
            offered = [*known, SPACE] if with_spaces else known
            hint = suggest_setting(key, offered, (*GROUPS, *COMMON_KEYS))
            raise InputError(f"{key} in {layer.origin} is not a setting there. {hint}")


def check_used(layer: Layer, arms: Sequence[Arm]) -> None:
    for key, value in layer.values.items():
        section = key.partition(".")[0]
        if section not in (*GROUPS, "train"):
            continue
        owners = [arm for arm in arms if key in arm.known_keys()]
        if not owners:
            names = sorted({arm.data_name if section == "data" else arm.model_name for arm in arms})
            choices = {name for arm in arms for name in arm.known_keys() if name.startswith(section)}
            choices = {name for name in choices if name.count(".") == key.count(".")} or choices
            raise InputError(
                f"{key} in {layer.origin} is used by no arm: {section}={' or '.join(names)} has no such setting. "
                + suggest_setting(key, choices, TRAIN_KEYS)
            )
        # Saying that something is off, where it is off anyway, misleads nobody.
        if all(key in arm.idle_keys() for arm in owners) and str(value).lower() not in OFF:
            raise InputError(
                f"{key} in {layer.origin} is used by no arm: other settings switch off what it controls. Remove it."
            )


def check_exists(layer: Layer) -> None:
    """For a site file, which serves every study: each key must belong to some dataset or model."""
    for key in layer.values:
        if (group := key.partition(".")[0]) in GROUPS:
            names = {"name"}.union(*(settings_class(group, option).names() for option in options(group)))
            prefixes = [group, *(f"data.{option}" for option in options(group) if group == "data")]
            if key not in (keys := {f"{prefix}.{name}" for prefix in prefixes for name in names}):
                choices = {choice for choice in keys if choice.count(".") == key.count(".")} or keys
                hint = suggest_setting(key, choices, TRAIN_KEYS)
                raise InputError(f"{key} in {layer.origin} is not a setting. {hint}")
