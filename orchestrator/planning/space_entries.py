"""A space as it is written: files that `search.space` names, and `search.SETTING.FIELD` keys that add to them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import search_spaces
from orchestrator.planning.layers import Layer, find_file, read_yaml, suggestion
from trainables.errors import InputError

BUILT_IN = Path(search_spaces.__file__).parent
SPACE = "search.space"
SECTIONS = ("model", "train")
RANGE = ("low", "high", "log", "step")
FIELDS = (*RANGE, "choices", "when", "gauge", "reason")


@dataclass
class Entry:
    """What the layers say of one setting, still as text."""

    name: str
    origins: list[str] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)
    when: dict[str, Any] = field(default_factory=dict)

    def error(self, problem: str) -> InputError:
        return InputError(f"The search over {self.name} in {' and '.join(self.origins)}: {problem}")


def is_space_key(key: str) -> bool:
    return key == SPACE or key.startswith(tuple(f"search.{section}." for section in (*SECTIONS, "data")))


def built_in_spaces() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN.glob("*.yaml"))}


def read_entries(study_layers: Sequence[Layer], command_line: Layer) -> dict[str, Entry]:
    """The study's spaces and its arm's combine. One that the command line names replaces all that the study says."""
    entries: dict[str, Entry] = {}
    for layer in [command_line] if SPACE in command_line.values else [*study_layers, command_line]:
        own = {key.removeprefix("search."): value for key, value in layer.values.items() if is_space_key(key)}
        names = own.pop("space", None) or []
        for name in names if isinstance(names, list) else str(names).split(","):
            _merge(entries, _space_file(str(name).strip(), layer))
        _merge(entries, Layer(layer.origin, own))
    return entries


def _space_file(name: str, naming: Layer) -> Layer:
    built_in = built_in_spaces()
    path = built_in.get(name.lower()) or find_file(name, naming)
    if path is None:
        raise InputError(
            f"{SPACE}={name} in {naming.origin} is neither a built-in space nor a file. {suggestion(name, built_in)}"
        )
    if not isinstance(content := read_yaml(path), dict):
        raise InputError(f"{path} holds no entry. Write one for each setting: `model.window: {{low: 2, high: 16}}`.")
    return Layer.of(path.name, content, keep_empty=True)


def _merge(entries: dict[str, Entry], layer: Layer) -> None:
    """Field by field. Choices replace a weaker layer's range, and a range its choices."""
    written: dict[str, Entry] = {}
    for key, value in layer.values.items():
        parts = key.split(".")
        name = ".".join(parts[:2] if parts[0] in (*SECTIONS, "data") else parts[:1])
        own, part = written.setdefault(name, Entry(name, [layer.origin])), key.removeprefix(name).lstrip(".")
        if parts[0] not in SECTIONS:
            raise own.error("only settings that start with model. or train. can be searched.")
        if part.startswith("when."):
            own.when[part.removeprefix("when.")] = value
        elif part == "when" and value is None:
            own.fields["when"] = None
        elif part == "when":
            own.when |= dict.fromkeys(map(str, value if isinstance(value, list) else [value]), "true")
        elif part == "choices" or (not part and isinstance(value, list)):
            own.fields["choices"] = value
        elif not part:
            raise own.error("it needs a list of choices, such as [4,8], or a range, such as {low: 2, high: 16}.")
        elif part in FIELDS:
            own.fields[part] = value
        else:
            raise own.error(f"'{part}' is not a part of an entry. {suggestion(part, FIELDS)}")

    for name, own in written.items():
        is_range = not own.fields.keys().isdisjoint(RANGE)
        if is_range and "choices" in own.fields:
            raise own.error("it has both choices and a range. Keep one.")
        replaced = ("choices",) if is_range else RANGE if "choices" in own.fields else ()
        entry = entries.setdefault(name, Entry(name))
        entry.fields = {part: value for part, value in entry.fields.items() if part not in replaced} | own.fields
        entry.when = {} if "when" in own.fields else entry.when | own.when
        entry.origins += own.origins
