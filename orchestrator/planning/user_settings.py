"""The settings of the user's own class: ours for every model, and its constructor's arguments."""

import inspect
import pickle
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter, create_model
from torch import nn

from orchestrator.planning.layers import Layer
from orchestrator.planning.typed import read_settings
from orchestrator.planning.user_sources import get_target, import_target
from trainables.detectors.detector import Detector
from trainables.detectors.user_model import CHANNEL_ARGUMENTS, UserBlock, UserClass, UserDetector, UserModel
from trainables.errors import InputError
from trainables.settings import Settings
from trainables.user_code import UserCode
from trainables.user_importer import Namespace

SUPPLIED = {UserBlock: (*CHANNEL_ARGUMENTS, "stride"), UserDetector: ("classes", "scale")}


def read_user_model(naming: Layer, layers: Sequence[Layer], code: UserCode | None = None) -> UserModel:
    """`naming` is the layer that gives `model._target_`. Without `code`, the class is imported from the disk."""
    target = str(naming.values["model._target_"])
    code = code or import_target(target, (*naming.folders, Path.cwd()), naming.origin)
    with code.activate():
        kind, signature = _examine(code, code.namespace, target, naming.origin)
        # Fields have made-up names and the arguments' as aliases: an argument may be called `copy` or `_hidden`.
        arguments = read_settings(signature, layers, "model.")
        aliases = {name: str(field.alias) for name, field in signature.model_fields.items()}
        user_class = UserClass(
            target=target,
            code=code,
            pickled_arguments=_pickle_arguments({alias: getattr(arguments, name) for name, alias in aliases.items()}),
            values=arguments.effective(),
            defaults=frozenset(aliases.values()) - arguments.effective(defaults=False).keys(),
        )
    return read_settings(kind, [*layers, Layer(naming.origin, {"model.user_class": user_class})], "model.")


def _pickle_arguments(arguments: dict[str, Any]) -> bytes:
    try:
        return pickle.dumps(arguments)
    except (pickle.PicklingError, AttributeError) as error:
        raise InputError(
            f"An argument of model._target_ cannot be sent to a worker: {error}. Define its type at the top of a "
            "module, under its own name."
        ) from None


@lru_cache(maxsize=64)
def _examine(code: UserCode, _: Namespace, target: str, origin: str) -> tuple[type[UserModel], type[Settings]]:
    """Equal code has other classes in another namespace, so that is in the cache's key."""
    target_class = get_target(code, target, origin)
    if not (isinstance(target_class, type) and issubclass(target_class, nn.Module)):
        raise InputError(f"model._target_={target} in {origin} is not a subclass of torch.nn.Module.")
    kind = UserDetector if issubclass(target_class, Detector) else UserBlock
    reserved = kind.names() | {"name", "_target_"}
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(target_class).parameters.items():
        if name in SUPPLIED[kind] or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        said = f"The argument `{name}` of {target} ({inspect.getfile(target_class)})"
        if name in reserved:
            raise InputError(f"{said} has the name of model.{name}, which is taken. Rename it.")
        required = parameter.default is parameter.empty
        if annotation := _setting_type(parameter, target_class):
            fields[f"argument{len(fields)}"] = annotation, Field(... if required else parameter.default, alias=name)
        elif required:
            raise InputError(f"{said} is not a number, a switch, a text or a list of them. Give it a default.")
    return kind, create_model("Arguments", __base__=Settings, **fields)


def _setting_type(parameter: inspect.Parameter, owner: type) -> Any:
    """None for an argument that a study cannot give, such as a layer's class."""
    default, annotation = parameter.default, parameter.annotation
    with suppress(Exception):  # the annotation and the default are the user's, and may be anything
        if annotation is parameter.empty or annotation is Any:
            annotation = _like(default)
        elif isinstance(annotation, str):
            annotation = eval(annotation, vars(inspect.getmodule(owner.__init__)))  # type: ignore[misc]
        if default is None:
            annotation = annotation | None
        adapter = TypeAdapter(annotation)
        adapter.json_schema()
        if default is not parameter.empty:
            adapter.dump_json(default, warnings=False)
        return annotation
    return None


def _like(default: object) -> Any:
    """An argument without an annotation takes values of its default's kind. A whole number may become a fraction."""
    if isinstance(default, bool | float | str):
        return type(default)
    if isinstance(default, int):
        return Annotated[int | float, Field(union_mode="left_to_right")]
    if isinstance(default, tuple | list):
        return Annotated[type(default), BeforeValidator(_from_text)]
    return Annotated[Any, BeforeValidator(_from_text)]


def _from_text(value: object) -> object:
    if isinstance(value, list):
        return [_from_text(item) for item in value]
    for kind in (int, float, bool):
        with suppress(ValueError):
            return TypeAdapter(kind).validate_python(value)
    return value
