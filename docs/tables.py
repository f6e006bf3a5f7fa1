"""Write the manual's tables of settings from the code: `python -m docs.tables`. A field's meaning is its docstring."""

import ast
import inspect
import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from hydra.utils import get_class
from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from orchestrator.planning.groups import defaults_layer, options, settings_class
from trainables.settings import Settings

TABLE = re.compile(r"(<!-- settings: (\S+) (\S+) -->\n)(?:\|.*\n)*")  # the keys' prefix, and their class or group
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
HUGE = 2**32  # a bound that nobody meets


def with_fresh_tables(page: str) -> str:
    return TABLE.sub(lambda found: found[1] + _table(found[2].removesuffix("*"), found[3]), page)


def _table(prefix: str, source: str) -> str:
    is_group = "." not in source
    kinds: dict[str, Any] = (
        {name: settings_class(source, name) for name in options(source)} if is_group else {"": get_class(source)}
    )
    inherited = settings_class("model", "concat").names() if prefix == "model." and not is_group else set()
    demo = {key: _shown(value) for key, value in defaults_layer("demo", "concat").values.items()}
    owners: dict[tuple[str, ...], list[str]] = {}
    for option, kind in kinds.items():
        for name, field in kind.model_fields.items():
            if not field.exclude and name not in inherited:
                key = prefix + (field.alias or name)
                default = "" if field.default_factory else _shown(field.default)
                default += f"{'; ' * bool(default)}{demo[key]} on `demo`" if demo.get(key, default) != default else ""
                owners.setdefault((f"`{key}`", default, _values(field), _meaning(kind, name)), []).append(option)
    rows: list[tuple[str, ...]] = [("Key", "Default", "Values", "Meaning", "For"), ("---",) * 5]
    rows += [(*row, "all" if len(own) == len(kinds) else _listed(own)) for row, own in owners.items()]
    return "".join(f"| {' | '.join(row if is_group else row[:-1])} |\n" for row in rows)


def _meaning(kind: type[Settings], name: str) -> str:
    owner = next(base for base in kind.__mro__ if name in vars(base).get("__annotations__", ()))
    (definition,) = ast.parse(inspect.getsource(owner)).body
    for first, second in pairwise(ast.iter_child_nodes(definition)):
        match first, second:
            case ast.AnnAssign(target=ast.Name(id=own)), ast.Expr(value=ast.Constant(value=str(text))) if own == name:
                return " ".join(text.split())
    raise LookupError(f"{owner.__name__}.{name} needs a docstring")


def _values(field: FieldInfo) -> str:
    def limits(schema: dict[str, Any]) -> Iterator[str]:
        yield from (f"`{choice}`" for choice in schema.get("enum", ()))
        yield from (f"{sign} {schema[bound]:,}" for bound, sign in BOUNDS.items() if schema.get(bound, HUGE) < HUGE)
        for part in schema.get("anyOf", ()):
            yield from limits(part)

    return ", ".join(limits(TypeAdapter(field.rebuild_annotation()).json_schema()))


def _shown(value: object) -> str:
    if value is None or value == ():
        return ""
    if isinstance(value, tuple):
        return f"`[{','.join(map(str, value))}]`"
    text = value if isinstance(value, str) else json.dumps(value)
    return text.removesuffix(".0") if re.fullmatch(r"[\d.]+", text) else f"`{text}`"


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    for path in Path(__file__).parent.glob("*.md"):
        path.write_text(with_fresh_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
