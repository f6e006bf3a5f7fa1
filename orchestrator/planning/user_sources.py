"""Importing the class that `model._target_` names, once for each command."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from orchestrator.planning.forking import run_forked
from orchestrator.planning.layers import suggestion
from orchestrator.planning.recorder import Recorder, get_package_distributions
from trainables.errors import InputError
from trainables.user_code import UserCode
from trainables.user_importer import describe_user_error

_imported: dict[tuple[str, tuple[Path, ...]], UserCode] = {}  # in this command, by module name and search directories
_latest_recorders: dict[tuple[Path, ...], Recorder] = {}  # in this process


def clear_import_cache() -> None:
    """Call this as a command starts. It then reads the user's files anew, and keeps their content until it ends."""
    _imported.clear()
    get_package_distributions.cache_clear()


def import_target(target: str, folders: Sequence[Path], origin: str) -> UserCode:
    """Modules are looked for in `folders`, then wherever Python looks."""
    module_name, subject = target.rpartition(".")[0], f"model._target_={target} in {origin}"
    if not module_name or not all(part.isidentifier() for part in target.split(".")):
        raise InputError(f"{subject} is not a dotted name. For the class Gate in my_block.py, write my_block.Gate.")
    if (key := (module_name, tuple(folders))) not in _imported:
        invalidate_caches()
        import_code = partial(_import_code, *key, subject)
        run_forked(lambda: bool(import_code()), f"{subject} cannot be imported. It")
        _imported[key] = import_code()
    return _imported[key]


def get_target(code: UserCode, target: str, origin: str) -> Any:
    module_name, _, name = target.rpartition(".")
    with code.activate():
        module = import_module(module_name)
        if hasattr(module, name):
            return getattr(module, name)
    classes = [key for key, value in vars(module).items() if isinstance(value, type)]
    file, hint = getattr(module, "__file__", None) or module_name, suggestion(name, classes) if classes else ""
    raise InputError(f"model._target_={target} in {origin}: {file} has no {name}. {hint}".strip())


def _import_code(module_name: str, folders: tuple[Path, ...], subject: str) -> UserCode:
    try:
        try:
            return _record_import(Recorder(module_name, folders), module_name)
        except Exception:
            # A module that registers a name with a library may refuse to run a second time in one process.
            if not (latest := _latest_recorders.get(folders)) or not latest.is_up_to_date():
                raise
            latest.add_target(module_name)
            return _record_import(latest, module_name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            directories = " or ".join(dict.fromkeys(map(str, folders)))
            raise InputError(f"{subject}: there is no {module_name.replace('.', '/')}.py in {directories}.") from None
        raise InputError(f"{subject} cannot be imported: {describe_user_error(error)}") from None


def _record_import(recorder: Recorder, module_name: str) -> UserCode:
    with recorder.activate():
        import_module(module_name)
    _latest_recorders[recorder.search_directories] = recorder
    return recorder.collect_code(recorder.get_usage())
