"""Fingerprints of the code that a trial runs, blind to comments, docstrings, layout and the Python version."""

import ast
from collections.abc import Container
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from trainables.digests import digest


def source_digests(*modules: str, without: Container[str] = ()) -> dict[str, str]:
    """A digest for each module given, and for each that they import from the same top-level packages."""
    packages = {module.partition(".")[0] for module in modules}
    digests: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module in digests or module in without or module.partition(".")[0] not in packages:
            continue
        if (path := _source_file(module)) is not None:
            digests[module], imported = _read(path, module)
            waiting += imported
    return dict(sorted(digests.items()))


@cache
def _source_file(module: str) -> Path | None:
    """Found without importing. None if `module` is really a name inside a module."""
    package, *inner = module.split(".")
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        return None
    if not inner:
        return Path(spec.origin)
    stem = Path(spec.origin).parent.joinpath(*inner)
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)


# Read once a process, as Python imports once: a later edit on disk does not change the code that this process runs.
@cache
def _read(path: Path, module: str) -> tuple[str, list[str]]:
    return examine_source(path.read_bytes(), path, module)


def examine_source(source: bytes, path: Path, module: str) -> tuple[str, list[str]]:
    """A module's digest, and the dotted names that it imports, of which some are not modules."""
    tree = ast.parse(source, path)
    package = module.split(".") if path.name == "__init__.py" else module.split(".")[:-1]
    imported: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) - node.level + 1] if node.level else []
            origin = ".".join([*parents, node.module] if node.module else parents)
            imported += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            imported += [str(name.value) for name in node.args[:1] if isinstance(name, ast.Constant)]
    return digest(_canonical(tree)), imported


def _canonical(node: object) -> object:
    """The syntax tree as plain data. `ast.dump` will not do: each Python version adds fields, empty in older code."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # some versions pad f-strings with empty strings
        return ["JoinedStr", [part for part in map(_canonical, node.values) if part != "''"]]
    if isinstance(node, ast.AST):
        fields = {name: _canonical(value) for name, value in ast.iter_fields(node)}
        return [type(node).__name__, {name: value for name, value in fields.items() if value not in (None, [])}]
    if isinstance(node, list):
        return [_canonical(item) for item in node if not _is_docstring(item)]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
