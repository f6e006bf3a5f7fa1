"""From layers of text to typed settings, with errors that name the setting and where it was given."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import ValidationError

from orchestrator.planning.layers import Layer
from trainables.errors import InputError
from trainables.settings import Settings

S = TypeVar("S", bound=Settings)


class UnsetError(InputError):
    """A setting without a default was given no value."""


def strongest(layers: Sequence[Layer], key: str) -> Layer | None:
    """Layers come weakest first."""
    return next((layer for layer in reversed(layers) if key in layer.values), None)


def read_settings(kind: type[S], layers: Sequence[Layer], prefix: str = "") -> S:
    """Takes the keys that `kind` has. Whether any others are typos is for the caller to judge."""
    sources = {name: layer for name in kind.names() if (layer := strongest(layers, prefix + name))}
    try:
        return kind.model_validate({name: layer.values[prefix + name] for name, layer in sources.items()})
    except ValidationError as error:
        first: Mapping[str, Any] = error.errors()[0]
        name = first["loc"][0]
        if name not in sources:
            raise UnsetError(f"{prefix}{name} has no default, and is not set. Add {prefix}{name}=VALUE.") from None
        value = sources[name].values[prefix + name]
        shown = f"[{','.join(map(str, value))}]" if isinstance(value, list) else "null" if value is None else value
        reason = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        end = "" if reason.endswith("?") else "."
        raise InputError(f"{prefix}{name}={shown} in {sources[name].origin}: {reason}{end}") from None
