"""Running user code in isolation: its modules and input files come from memory, and only while it is active."""

import linecache
import os
import sys
import tempfile
import threading
import traceback
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any, ClassVar, NamedTuple, NoReturn, Self
from weakref import WeakValueDictionary

from trainables.user_hooks import Operation, UserCall, find_importing_call, install_handler
from trainables.user_paths import (
    DEPENDENCY_PACKAGES,
    PROJECT_PACKAGES,
    format_user_location,
    is_input_file,
    is_inside,
    is_user_path,
)

_LOCK = threading.RLock()  # sys.modules and the hooks belong to the whole process
_UNTRACKED_REMEDY = "so it is not in the trial's key. Move that into the constructor or to the top of the module"


class UserCodeError(Exception):
    """User code did what a trial does not allow. The message has its file and line."""


@dataclass(frozen=True)
class UserModule:
    name: str
    path: Path  # where it was read; for a package without a file, where its `__init__.py` would be
    source: bytes = field(repr=False)
    digest: str

    @property
    def is_package(self) -> bool:
        return self.path.name == "__init__.py"

    @property
    def file_name(self) -> str:
        return self.name.replace(".", "/") + ("/__init__.py" if self.is_package else ".py")


class BaseDirectories(NamedTuple):
    """On the machine that planned the trial."""

    root: str  # from which the target's module was imported
    working: str
    home: str

    @classmethod
    def for_root(cls, root: Path) -> Self:
        return cls(str(root), str(Path.cwd()), str(Path.home()))


class Namespace:
    """The module objects of one import of a target. Its trials share them, so a process runs each module once."""

    _by_id: ClassVar["WeakValueDictionary[str, Namespace]"] = WeakValueDictionary()

    def __init__(self, identifier: str | None = None) -> None:
        self._id = identifier or uuid.uuid4().hex
        self._by_id[self._id] = self
        self.modules: dict[str, ModuleType] = {}
        self.read_paths: set[str] = set()  # of input files, which those modules may have cached
        self.written_paths: set[str] = set()
        self.active_importers: list[Importer] = []  # the innermost last
        self.recorder: Any = None  # only in the process that planned
        self._copies: dict[frozenset[str], str] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _get_namespace, (self._id,)

    @cached_property
    def _directory(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="orchestrator-code-")

    def write_copies(self, contents: dict[str, bytes]) -> str:
        """The directory that has each of `contents` at its absolute path."""
        if (paths := frozenset(contents)) not in self._copies:
            directory = tempfile.mkdtemp(dir=self._directory.name)
            for path, content in contents.items():
                copy = Path(directory + os.path.normpath(f"/{path}"))  # never above `directory`
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
            self._copies[paths] = directory
        return self._copies[paths]

    def is_copy(self, path: str) -> bool:
        return is_inside(path, self._copies.values())


def _get_namespace(identifier: str) -> Namespace:
    return Namespace._by_id.get(identifier) or Namespace(identifier)


class _Loader(SourceFileLoader):
    """Compiles the source that was hashed. It neither reads nor writes `__pycache__`."""

    def __init__(self, module: UserModule) -> None:
        super().__init__(module.name, str(module.path))
        self._source = module.source

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._source, self.path, "exec", dont_inherit=True)

    def get_source(self, fullname: str) -> str:
        return decode_source(self._source)

    def get_data(self, path: str) -> bytes:
        return Path(path).read_bytes()


class Importer(MetaPathFinder):
    """Serves `modules`, and `files` by their original paths. Other user files are an error if `strict`."""

    def __init__(
        self,
        namespace: Namespace,
        directories: BaseDirectories,
        modules: Iterable[UserModule] = (),
        files: Iterable[tuple[str, bytes]] = (),
        *,
        strict: bool = False,
    ) -> None:
        self.namespace, self.directories, self._strict = namespace, directories, strict
        self.modules, self.files = {module.name: module for module in modules}, dict(files)
        self._packages = {name.partition(".")[0] for name in self.modules}
        self._hidden: dict[str, ModuleType] = {}
        self._isolated: set[str] = set()
        self._violation: UserCodeError | None = None

    @property
    def is_active(self) -> bool:
        return self in self.namespace.active_importers

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Calls nest. Each raises UserCodeError for `sys.exit`, and for a violation that user code has caught."""
        with _LOCK, self._install():
            try:
                yield
            except SystemExit as error:
                *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
                if str(innermost.f_globals.get("__name__")).startswith(("ray.", "orchestrator.")):
                    raise  # from a signal handler
                raise UserCodeError(f"the code calls sys.exit({error.code!r}){locate_error(error)}") from error
            if self._violation:
                raise self._violation

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if name in self.modules:
            return self._make_spec(self.modules[name]) if package in self._isolated else None
        if self._strict and package not in DEPENDENCY_PACKAGES and (call := find_importing_call(self)):
            spec = PathFinder.find_spec(name, path or [*sys.path, self.directories.root])
            if spec and spec.origin and spec.origin.endswith(".py") and is_user_path(spec.origin):
                self._reject(f"the code imports {name}, but did not before launch, {_UNTRACKED_REMEDY}", call)
        return None

    def prepare_import(self, name: str, call: UserCall) -> None:
        """The set of modules is fixed."""

    def is_user_frame(self, frame: FrameType) -> bool:
        loader, file = frame.f_globals.get("__loader__"), frame.f_code.co_filename
        return (isinstance(loader, _Loader) and loader.name in self.modules) or file in self.files

    def resolve_path(self, path: str, operation: Operation, call: UserCall) -> str | None:
        absolute = os.path.abspath(path)  # noqa: PTH100
        if operation == "write":
            self.namespace.written_paths.add(absolute)
        if absolute in self.namespace.written_paths or self.namespace.is_copy(absolute):
            return None
        candidates = self._get_original_paths(path, absolute)
        if original := next((candidate for candidate in candidates if candidate in self.files), None):
            return self._resolve_input(original, absolute, operation, call)
        if operation in ("stat", "list"):
            return self._resolve_directory(candidates, absolute, operation)
        for candidate in filter(os.path.isfile, candidates):
            if self._is_input(candidate, named_by_user=call.has_argument(absolute)):
                return self._resolve_untracked(candidate, call)
        return None

    def _resolve_input(self, original: str, absolute: str, operation: Operation, call: UserCall) -> str | None:
        if operation != "stat":
            self.namespace.read_paths.add(original)
        if operation != "observed_read":
            return self._get_copy(original)
        if not self._is_unchanged(original, absolute):
            self._reject(f"{original} has changed or is missing here. Read it with `open` to get the keyed copy", call)
        return None

    def _resolve_directory(self, candidates: list[str], absolute: str, operation: Operation) -> str | None:
        """A listing has only the keyed files, so that one that is added during the study has no effect."""
        if Path(absolute).exists() and not (operation == "list" and self.files):
            return None
        paths = self._get_contents()
        known = (candidate for candidate in candidates if any(is_inside(path, [candidate]) for path in paths))
        return next(map(self._get_copy, known), None)

    def _resolve_untracked(self, path: str, call: UserCall) -> str | None:
        if self._strict:
            self._reject(f"the code reads {path}, but did not before launch, {_UNTRACKED_REMEDY}", call)
        return None

    def _is_input(self, path: str, *, named_by_user: bool) -> bool:
        if not named_by_user and any(path == str(module.path) for module in self.modules.values()):
            return False  # as when a compiler reads a function's source
        root = self.directories.root
        if not is_user_path(root) and is_inside(path, (f"{root}/{package}" for package in self._isolated)):
            return True  # data of the target's package, which is installed
        return is_input_file(path, root, named_by_user=named_by_user)

    def _is_unchanged(self, original: str, local: str) -> bool:
        return Path(local).is_file() and Path(local).read_bytes() == self.files[original]

    def _get_original_paths(self, path: str, absolute: str) -> list[str]:
        """What `path` may have meant in planning, where the working and home directories may have been others."""
        working, home = self.directories.working, self.directories.home
        paths = [os.path.normpath(Path(working, path)), absolute]
        for local, original in ((Path.cwd(), working), (Path.home(), home)):
            if is_inside(absolute, [str(local)]):
                paths.append(str(Path(original, Path(absolute).relative_to(local))))
        return list(dict.fromkeys(paths))

    def _get_contents(self) -> dict[str, bytes]:
        return {str(module.path): module.source for module in self.modules.values()} | self.files

    def _get_copy(self, original: str) -> str:
        return self.namespace.write_copies(self._get_contents()) + original

    def _reject(self, reason: str, call: UserCall) -> NoReturn:
        self._violation = UserCodeError(f"{reason} ({call.frame.f_code.co_filename}, line {call.frame.f_lineno})")
        raise self._violation

    def _make_spec(self, module: UserModule) -> ModuleSpec:
        spec = ModuleSpec(module.name, _Loader(module), origin=str(module.path))
        spec.has_location = True
        if module.is_package:
            directory = str(module.path.parent)
            spec.submodule_search_locations = [directory if module.path.parent.is_dir() else self._get_copy(directory)]
        _cache_lines(module)
        return spec

    @contextmanager
    def _install(self) -> Iterator[None]:
        if self.is_active:
            yield
            return
        search_path = list(sys.path)
        self.namespace.active_importers.append(self)
        for package in self._packages:
            self._isolate(package)
        for module in self.modules.values():
            _cache_lines(module)
        sys.meta_path.insert(0, self)
        try:
            with install_handler(self):
                yield
        finally:
            sys.meta_path.remove(self)
            self.namespace.modules |= self._pop_modules(self._isolated)
            sys.modules.update(self._hidden)
            sys.path[:] = search_path
            self.namespace.active_importers.pop()
            self._hidden, self._isolated, self._violation = {}, set(), None

    def _isolate(self, package: str) -> None:
        """Hide the process's modules of this name. A loaded dependency stays, as our code uses its classes too."""
        if package in PROJECT_PACKAGES or (package in DEPENDENCY_PACKAGES and package in sys.modules):
            return
        self._isolated.add(package)
        self._hidden |= self._pop_modules({package})
        for name, module in self.namespace.modules.items():
            is_untracked = name not in self.modules and isinstance(getattr(module, "__loader__", None), _Loader)
            if name.partition(".")[0] == package and not (self._strict and is_untracked):
                sys.modules[name] = module

    def _pop_modules(self, packages: set[str]) -> dict[str, ModuleType]:
        """Searching `sys.modules` for submodules takes a millisecond, so it is skipped for single-file modules."""
        prefixes = tuple(
            f"{name}."
            for name in packages
            if name not in self.modules or self.modules[name].is_package or hasattr(sys.modules.get(name), "__path__")
        )
        names = [name for name in list(sys.modules) if name.startswith(prefixes)] if prefixes else []
        return {name: sys.modules.pop(name) for name in (*packages, *names) if name in sys.modules}


def locate_error(error: BaseException) -> str:
    """` (FILE, line N)` for the innermost line of user code that it passed, or an empty string."""
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    syntax = [(error.filename, error.lineno)] if isinstance(error, SyntaxError) and error.filename else []
    return format_user_location([*frames, *syntax])


def describe_user_error(error: BaseException) -> str:
    """One line, with the file and line of user code."""
    if isinstance(error, UserCodeError):
        return str(error)
    reason = error.msg if isinstance(error, SyntaxError) else " ".join(str(error).split())[:400]
    return f"{type(error).__name__}: {reason}{locate_error(error)}"


def _cache_lines(module: UserModule) -> None:
    """Tracebacks then show the lines that ran, whatever is on the disk."""
    path = str(module.path)
    linecache.cache[path] = (len(module.source), None, decode_source(module.source).splitlines(keepends=True), path)
