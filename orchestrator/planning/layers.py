"""Where settings come from: the command line, YAML files and the environment, each as a flat mapping of dotted keys.

Values stay text until the typed settings read them. So YAML's guesses (`off` is false, `010` is 8) never apply to a
name, and a path needs no quoting.
"""

import difflib
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from trainables.errors import InputError
from trainables.yaml_files import MAX_BYTES, parse_yaml

GROUPS = ("data", "model")  # `model=concat` is short for `model.name=concat`
COMMAND_LINE = "the command line"
INCLUDE = "include"
MAX_QUOTED_LENGTH = 100  # of an override in an error message
ENVIRONMENT = {"store": "ORCHESTRATOR_STORE", "mlflow.uri": "MLFLOW_TRACKING_URI"}


@dataclass(frozen=True)
class Layer:
    origin: str  # for messages
    values: Mapping[str, Any]
    folders: tuple[Path, ...] = ()  # where the user's modules that it names may be

    @classmethod
    def of(cls, origin: str, nested: object, folders: tuple[Path, ...] = (), *, keep_empty: bool = False) -> "Layer":
        """From a mapping whose keys may be nested, dotted or both. `keep_empty` keeps `key: {}`, as null."""
        if not isinstance(nested, dict):
            raise InputError(f"Expected settings such as `model: concat` in {origin}, but found {nested!r}.")
        values: dict[str, Any] = {}
        for key, value in _flatten(nested, "", keep_empty):
            if key in values:
                raise InputError(f"{key} is set twice in {origin}. Keep one.")
            values[key] = value
        return cls(origin, values, folders)

    def with_included(self) -> "Layer":
        """`include` names a file of settings, which the layer's own keys override."""
        if INCLUDE not in self.values:
            return self
        own = dict(self.values)
        name = str(own.pop(INCLUDE))
        if (path := find_file(name, self)) is None:
            raise InputError(f"{INCLUDE}={name} in {self.origin} is not a file.")
        included = Layer.of(str(path), read_yaml(path)).values
        if INCLUDE in included:
            raise InputError(f"{path} is included, so it cannot include another file.")
        return replace(self, values={**included, **own}, folders=(*self.folders, path.resolve().parent))


def command_line_layer(overrides: Sequence[str]) -> Layer:
    """Hydra's `key=value`. Its `+` is accepted, but cannot add a key: that would let a typo through."""
    values: dict[str, Any] = {}
    for override in overrides:
        key, equals, text = str(override).lstrip("+").partition("=")
        if not isinstance(override, str) or not equals or not key or key.startswith("~"):
            raise InputError(f"'{override}' is not a setting. Write key=value, as in train.epochs=10.")
        structured = text.startswith(("[", "{", "'", '"')) or text == "null"
        origin = f"'{override[:MAX_QUOTED_LENGTH]}{'…' if override[MAX_QUOTED_LENGTH:] else ''}'"
        values |= Layer.of(COMMAND_LINE, {key: parse_yaml(text, origin, _TextLoader) if structured else text}).values
    return Layer(COMMAND_LINE, values).with_included()


def machine_layers() -> list[Layer]:
    """This machine's defaults, the weakest first: the site file, then environment variables."""
    layers = []
    if site := os.environ.get("ORCHESTRATOR_SITE"):
        layers.append(Layer.of(f"the site file {site}", read_yaml(Path(site).expanduser()) or {}))
    return layers + [Layer(name, {key: os.environ[name]}) for key, name in ENVIRONMENT.items() if os.environ.get(name)]


def find_file(name: str, naming: Layer) -> Path | None:
    """Beside the file that names it, or else in the current folder."""
    places = (folder / Path(name).expanduser() for folder in (*naming.folders, Path()))
    return next((path for path in places if path.is_file()), None)


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return parse_yaml(file.read(MAX_BYTES + 1), str(path), _TextLoader)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def suggestion(name: str, choices: Collection[str]) -> str:
    """The end of a message about an unknown name."""
    misspelt = find_misspelt_name(name, choices)
    return f"Did you mean {misspelt}?" if misspelt else f"The choices are: {', '.join(sorted(choices))}."


def find_misspelt_name(name: str, choices: Collection[str]) -> str | None:
    """Return the choice of which `name` is a typo. Another number or an added word makes it a different name."""

    def is_typo(given: str, expected: str) -> bool:
        same_digits = re.findall(r"\d", given) == re.findall(r"\d", expected)
        is_close = difflib.SequenceMatcher(None, expected, given).ratio() >= 0.8
        return same_digits and abs(len(given) - len(expected)) <= 2 and is_close

    lowered, parts = {choice.lower(): choice for choice in choices}, name.lower().split(".")
    for close in difflib.get_close_matches(name.lower(), lowered, n=5, cutoff=0.8):
        # Part by part, since a shared prefix such as `train.` makes any two short names similar.
        close_parts = close.split(".")
        if all(map(is_typo, parts, close_parts)) if len(parts) == len(close_parts) else is_typo(name.lower(), close):
            return lowered[close]
    return None


def _flatten(nested: dict[Any, Any], prefix: str, keep_empty: bool) -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        key = f"{prefix}{name}"
        if value == {} and (keep_empty or key.startswith("search.")):
            yield key, None
        elif isinstance(value, dict):
            yield from _flatten(value, f"{key}.", keep_empty)
        else:
            yield (f"{key}.name" if key in GROUPS else key), value


class _TextLoader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML lets a repeated key win silently, which would lose a copied arm."""
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' appears twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return node
