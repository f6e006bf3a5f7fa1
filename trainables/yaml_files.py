"""Users' YAML, parsed within fixed limits on size, depth and alias expansion."""

from dataclasses import dataclass
from typing import Any

import yaml

from trainables.errors import InputError

MAX_BYTES = 1_000_000
MAX_VALUES = 25_000  # keys and collections count; enough for a mapping of 10,000 classes
MAX_DEPTH = 32


def parse_yaml(content: str | bytes, origin: str, loader: type[Any] = yaml.BaseLoader) -> Any:
    """Parse `content`, or raise an InputError that names `origin`. The default `loader` keeps scalars as strings."""
    if len(content) > MAX_BYTES:
        raise InputError(f"{origin} is larger than {MAX_BYTES:,} bytes, the limit for YAML. Is it the right file?")
    try:
        _check_limits(content, origin)
        return yaml.load(content, loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{origin}{line} is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{origin} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, LookupError, AttributeError, OverflowError):  # PyYAML's own, as for `!!int x` or "\U99999999"
        raise InputError(f"{origin} is not valid YAML: a value has an invalid !!tag or escape. Remove it.") from None


@dataclass
class _ExpandedSize:
    """The size of a node with its aliases expanded."""

    value_count: int = 1
    character_count: int = 0
    depth: int = 0


def _check_limits(content: str | bytes, origin: str) -> None:
    """Measure the event stream, which PyYAML produces without recursion and without expanding aliases."""
    total = _ExpandedSize(value_count=0)
    anchors: dict[str | None, _ExpandedSize | None] = {}  # None while the anchored collection is open
    stack: list[tuple[str | None, _ExpandedSize]] = []  # the open collections and their anchors
    for event in yaml.parse(content, yaml.BaseLoader):
        location = f"{origin}, line {event.start_mark.line + 1}" if event.start_mark else origin
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append((event.anchor, _ExpandedSize(depth=1)))
            anchors[event.anchor], size = None, _ExpandedSize()
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size = stack.pop()
            anchors[anchor] = size
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = size = _ExpandedSize(character_count=len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            if (aliased := anchors.get(event.anchor, _ExpandedSize())) is None:  # the loader reports an undefined one
                raise InputError(
                    f"{location}: the alias *{event.anchor} refers to a value that contains it. Remove it."
                )
            size = aliased
        else:
            continue

        if stack and not isinstance(event, yaml.CollectionStartEvent):
            parent = stack[-1][1]
            parent.value_count += size.value_count
            parent.character_count += size.character_count
            parent.depth = max(parent.depth, size.depth + 1)
        if not isinstance(event, yaml.CollectionEndEvent):
            total.value_count += size.value_count
            total.character_count += size.character_count
        if len(stack) + size.depth > MAX_DEPTH:
            raise InputError(f"{location}: values are nested more than {MAX_DEPTH} levels deep. Check the brackets.")
        if total.value_count > MAX_VALUES or total.character_count > MAX_BYTES:
            raise InputError(
                f"{location}: with aliases expanded, the YAML exceeds the limit of {MAX_VALUES:,} values or "
                f"{MAX_BYTES:,} characters. Remove values or aliases."
            )
