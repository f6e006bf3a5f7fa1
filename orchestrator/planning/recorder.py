"""The importer that planning uses: it takes user modules and files from the disk, and records which were used."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.metadata import packages_distributions
from pathlib import Path
from types import ModuleType

from trainables.user_code import MANIFEST, UserCode, UserFile, parse_module, select_project_modules
from trainables.user_hooks import Operation, UserCall, find_importing_call
from trainables.user_importer import BaseDirectories, Importer, Namespace, UserModule
from trainables.user_paths import DEPENDENCY_PACKAGES, PROJECT_PACKAGES, is_inside, is_user_path

MAX_INPUT_MIB = 64  # for one trial: its files travel with each job, and each trial stores them
EXTERNAL_DIRECTORY = "_external"  # in code/, for files outside the directory of the target's module


@dataclass
class Usage:
    """What user code has imported and read. A child process sends this to its parent."""

    imported_names: set[str] = field(default_factory=set)
    extensions: dict[str, str] = field(default_factory=dict)
    modules: dict[str, UserModule] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    has_written: bool = False


class Recorder(Importer):
    """It reads each module and file once, so all trials of one command get the same content."""

    def __init__(self, module_name: str, search_directories: Sequence[Path]) -> None:
        super().__init__(Namespace(), BaseDirectories.for_root(Path.cwd()))
        self.namespace.recorder = self
        self.search_directories = tuple(search_directories)
        self.traces: dict[object, UserCode] = {}
        self._search_path = [*map(str, search_directories), *sys.path]
        self._imported_names: set[str] = set()
        self._extensions: dict[str, str] = {}
        self._target_packages: set[str] = set()
        self._specs: dict[str, ModuleSpec] = {}  # of the user's top-level packages, as Python's finders give them
        self.add_target(module_name)

    def add_target(self, module_name: str) -> None:
        """The target's package counts as the user's wherever it is installed."""
        package = module_name.partition(".")[0]
        self._imported_names.add(module_name)
        self._target_packages.add(package)
        with self.activate():
            self._claim_package(package)
            if len(self._target_packages) == 1 and (path := self._find_source(package)):
                self.directories = BaseDirectories.for_root(path.parents[path.name == "__init__.py"])

    def get_usage(self) -> Usage:
        files = {path: self.files[path] for path in self.namespace.read_paths}
        has_written = any(map(os.path.isfile, self.namespace.written_paths))
        return Usage(set(self._imported_names), dict(self._extensions), dict(self.modules), files, has_written)

    def collect_code(self, usage: Usage) -> UserCode:
        """With every module that those used could import, and what this process has used."""
        self.modules |= usage.modules | self.modules
        self.files |= usage.files | self.files
        with self.activate():
            modules, other_names = self._follow_imports(usage.imported_names | self._imported_names)
        return UserCode(
            self.namespace,
            self.directories,
            modules,
            self._name_files(usage.files.keys() | self.namespace.read_paths, modules),
            select_project_modules(other_names),
            _find_distributions({name.partition(".")[0] for name in other_names} - self._packages),
            tuple(sorted((usage.extensions | self._extensions).items())),
        )

    def is_up_to_date(self) -> bool:
        contents = {path: content for path, content in self._get_contents().items() if content or Path(path).exists()}
        return all(Path(path).is_file() and Path(path).read_bytes() == content for path, content in contents.items())

    def prepare_import(self, name: str, call: UserCall) -> None:
        self._claim_package(name.partition(".")[0])
        if call.callee is None:
            self._imported_names.add(name)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if name == package and find_importing_call(self):
            self._claim_package(package)
        if package not in self._isolated:
            return None
        spec = self._find_on_disk(name, path)
        if spec and isinstance(spec.loader, ExtensionFileLoader):
            self._extensions[name] = spec.loader.path
        if name not in self.modules and not (spec and self._read_module(name, _get_source_path(spec))):
            return None
        self._imported_names.add(name)
        served = self._make_spec(self.modules[name])
        if spec and spec.submodule_search_locations:  # a namespace package may have several
            served.submodule_search_locations = list(spec.submodule_search_locations)
        return served

    def _resolve_input(self, original: str, absolute: str, operation: Operation, call: UserCall) -> str | None:
        """The original is used if it can be, since a library may look for further files beside the one it opens."""
        if not self._is_unchanged(original, absolute):
            return super()._resolve_input(original, absolute, operation, call)
        if operation != "stat":
            self.namespace.read_paths.add(original)
        return None

    def _resolve_directory(self, candidates: list[str], absolute: str, operation: Operation) -> str | None:
        return None

    def _resolve_untracked(self, path: str, call: UserCall) -> str | None:
        size = Path(path).stat().st_size + sum(len(self.files[read]) for read in self.namespace.read_paths)
        if size > MAX_INPUT_MIB * 2**20:
            self._reject(
                f"with {path}, the code reads {size / 2**20:.0f} MiB of files, and the limit is {MAX_INPUT_MIB} MiB. "
                "Give pretrained tensors as model.weights, which a detector receives in `load_pretrained`",
                call,
            )
        self.files[path] = Path(path).read_bytes()
        self.namespace.read_paths.add(path)
        return None

    @contextmanager
    def _install(self) -> Iterator[None]:
        if self.is_active:
            yield
            return
        with super()._install():
            sys.path[:] = self._search_path
            try:
                yield
            finally:
                self._search_path = list(sys.path)  # user code may have extended it

    def _claim_package(self, package: str) -> None:
        """Isolate a top-level package if it is the user's. A library that is already loaded keeps its name."""
        if package in self._packages or package in (*PROJECT_PACKAGES, "__main__"):
            return
        is_target, loaded = package in self._target_packages, sys.modules.get(package)
        loaded_spec = getattr(loaded, "__spec__", None)
        is_library = loaded and not (loaded_spec and is_user_path(_get_location(loaded_spec)))
        if loaded and package in DEPENDENCY_PACKAGES:
            spec = loaded_spec
        elif is_library and (not is_target or package in sys.stdlib_module_names):
            return
        else:
            spec = self._find_on_disk(package, None)
        if spec and (is_target or is_user_path(_get_location(spec))):
            self._specs[package] = spec
            if package not in DEPENDENCY_PACKAGES or is_user_path(_get_location(spec)):
                self._packages.add(package)
                self._isolate(package)

    def _find_on_disk(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        finders = (finder for finder in sys.meta_path if not isinstance(finder, Importer))
        return next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)

    def _find_source(self, name: str) -> Path | None:
        """Without importing. None for a name inside a module, and for a module that is not the user's source."""
        package, *inner = name.split(".")
        self._claim_package(package)
        if (spec := self._specs.get(package)) is None:
            return None
        if not inner:
            return _get_source_path(spec)
        for root in spec.submodule_search_locations or ():
            stem = Path(root).joinpath(*inner)
            if stem.with_suffix(".py").is_file() and not (stem / "__init__.py").is_file():
                return stem.with_suffix(".py")
            if stem.is_dir():
                return stem / "__init__.py"
        return None

    def _read_module(self, name: str, path: Path | None) -> UserModule | None:
        if path and name not in self.modules:
            self.modules[name] = parse_module(name, path, path.read_bytes() if path.exists() else b"")[0]
        return self.modules.get(name)

    def _follow_imports(self, names: set[str]) -> tuple[tuple[UserModule, ...], set[str]]:
        """The user's modules among `names` and all that their sources import, and the remaining names."""
        modules: dict[str, UserModule] = {}
        pending, seen = list(names), {""}
        while pending:
            if (name := pending.pop()) in seen or name.startswith("."):
                continue
            seen.add(name)
            if module := self._read_module(name, self._find_source(name)):
                modules[name] = module
                pending += [*parse_module(name, module.path, module.source)[1], name.rpartition(".")[0]]
                # What `from package import *` would import.
                pending += [f"{name}.{inner}" for inner in getattr(sys.modules.get(name), "__all__", ())]
        return tuple(modules[name] for name in sorted(modules)), seen - modules.keys() - {""}

    def _name_files(self, paths: set[str], modules: Sequence[UserModule]) -> tuple[UserFile, ...]:
        """No name depends on where the user's directory is, so that moving it changes no key."""
        root, files = self.directories.root, []
        owners = {MANIFEST: ""} | {module.file_name: str(module.path) for module in modules}
        for path in sorted(paths):
            base_name, number = Path(path).name, 1
            name = os.path.relpath(path, root) if is_inside(path, [root]) else f"{EXTERNAL_DIRECTORY}/{base_name}"
            while owners.setdefault(name, path) != path:
                name = f"{EXTERNAL_DIRECTORY}/{(number := number + 1)}/{base_name}"
            files.append(UserFile(name, path, self.files[path]))
        return tuple(files)


def _get_location(spec: ModuleSpec) -> str:
    """Its file or, for a namespace package, its first directory."""
    return spec.origin or next(iter(spec.submodule_search_locations or ()), "")


def _get_source_path(spec: ModuleSpec) -> Path | None:
    location = _get_location(spec)
    if not spec.origin and location:
        return Path(location, "__init__.py")
    return Path(location) if location.endswith(".py") else None


def _find_distributions(packages: set[str]) -> tuple[str, ...]:
    packages = packages - DEPENDENCY_PACKAGES - sys.stdlib_module_names - set(PROJECT_PACKAGES)
    return tuple(sorted({name for package in packages for name in get_package_distributions().get(package, ())}))


@cache
def get_package_distributions() -> dict[str, list[str]]:
    """By import name. This reads the metadata of every installed package, which takes about a second."""
    return dict(packages_distributions())
