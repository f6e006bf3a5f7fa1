"""Intercepting file access and imports while user code runs.

An audit hook sees every file that Python opens, but cannot substitute another, and does not see compiled libraries.
So the usual functions for reading are also wrapped, for as long as a handler is installed.
"""

import builtins
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial, wraps
from importlib.machinery import SourceFileLoader
from importlib.util import resolve_name
from types import CodeType, FrameType
from typing import Any, Literal, NamedTuple, Protocol

from trainables.user_paths import DEPENDENCY_PACKAGES

# `read` can be given another path, and `observed_read` cannot.
Operation = Literal["read", "observed_read", "write", "stat", "list"]


class Handler(Protocol):
    def is_user_frame(self, frame: FrameType) -> bool: ...

    def resolve_path(self, path: str, operation: Operation, call: "UserCall") -> str | None:
        """The path to use instead of `path`, if any."""

    def prepare_import(self, name: str, call: "UserCall") -> None: ...


class UserCall(NamedTuple):
    """The innermost frame of user code, and the frame of the library function that it called, if there is one."""

    frame: FrameType
    callee: FrameType | None

    def has_argument(self, path: str) -> bool:
        """Whether user code itself passed `path`."""
        if self.callee is None:
            return True
        code, variables = self.callee.f_code, self.callee.f_locals
        values: list[Any] = [
            variables.get(name) for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + 1]
        ]
        values += [item for value in values if type(value) in (tuple, list) for item in value[:8]]
        return path in (os.path.abspath(text) for text in map(_decode_path, values) if text)  # noqa: PTH100


class _PathFunction(NamedTuple):
    module: str
    attribute: str
    parameter: str
    operation: Operation = "read"
    position: int = 0
    has_mode: bool = False  # as its next parameter


_PATH_FUNCTIONS = (
    *(_PathFunction(module, "open", "file", has_mode=True) for module in ("builtins", "io")),
    _PathFunction("io", "open_code", "path"),
    *(_PathFunction("os", name, "path", "stat") for name in ("stat", "lstat", "access")),
    *(_PathFunction("os", name, "path", "list") for name in ("listdir", "scandir")),
    *(_PathFunction("numpy", name, "fname") for name in ("loadtxt", "genfromtxt")),
    *(_PathFunction(f"safetensors{module}", "safe_open", "filename") for module in ("", ".torch", ".numpy")),
    *(_PathFunction(module, "load", "f") for module in ("torch", "torch.jit")),
    _PathFunction("torch", "from_file", "filename"),
    *(_PathFunction("torchvision.io", name, "path") for name in ("read_file", "read_image")),
    _PathFunction("torchvision.io", "decode_image", "input"),
    _PathFunction("cv2", "imread", "filename"),
    _PathFunction("h5py", "File.__init__", "name", position=1, has_mode=True),
    _PathFunction("onnxruntime", "InferenceSession.__init__", "path_or_bytes", position=1),
)
_LIBRARY_PACKAGES = DEPENDENCY_PACKAGES | sys.stdlib_module_names
_WRAPPED_PACKAGES = {function.module.partition(".")[0] for function in _PATH_FUNCTIONS}

# The import system and a library that is being imported read for themselves. `linecache` reads to show source lines.
_UNATTRIBUTED_FUNCTIONS = {"_find_and_load", "find_spec", "updatecache", "checkcache"}

_handlers: list[Handler] = []  # the innermost last
_patches = ExitStack()
_patched: set[_PathFunction] = set()
_thread_state = threading.local()


@contextmanager
def install_handler(handler: Handler) -> Iterator[None]:
    """Calls nest. The caller must hold a lock against other threads."""
    if not _handlers:
        _add_audit_hook()
        _patch(builtins, "__import__", _wrap_import_statement)
        _patch(importlib, "import_module", _wrap_import_module)
        _patch(SourceFileLoader, "get_code", _wrap_get_code)
        _patch_path_functions()
    _handlers.append(handler)
    try:
        yield
    finally:
        _handlers.pop()
        if not _handlers:
            _patches.close()
            _patched.clear()


def find_user_call(handler: Handler, frame: FrameType | None) -> UserCall | None:
    """The call of user code on whose behalf `frame` runs."""
    callee = None
    while frame and not handler.is_user_frame(frame):
        if frame.f_code.co_name in _UNATTRIBUTED_FUNCTIONS:
            return None
        if frame.f_globals is not globals():
            callee = frame
        frame = frame.f_back
    return UserCall(frame, callee) if frame else None


def find_importing_call(handler: Handler) -> UserCall | None:
    """For a finder's `find_spec`: the call of user code that imports the module."""
    frame: FrameType | None = sys._getframe(2)
    while frame and (frame.f_globals is globals() or "importlib" in frame.f_code.co_filename):
        frame = frame.f_back
    return find_user_call(handler, frame)


def _dispatch(action: Callable[[Handler, UserCall], str | None]) -> str | None:
    """The first result of `action` for a handler whose code is running. What it opens itself is not intercepted."""
    if getattr(_thread_state, "is_dispatching", False):
        return None
    _thread_state.is_dispatching = True
    try:
        for handler in _handlers[::-1]:
            if (call := find_user_call(handler, sys._getframe())) and (result := action(handler, call)):
                return result
        return None
    finally:
        _thread_state.is_dispatching = False


def _decode_path(value: object) -> str | None:
    return os.fsdecode(value) if isinstance(value, str | os.PathLike) or type(value) is bytes else None


def _resolve_path(value: object, operation: Operation) -> str | None:
    if not _handlers or not (path := _decode_path(value)) or "\0" in path:
        return None
    return _dispatch(lambda handler, call: handler.resolve_path(path, operation, call))


@cache
def _add_audit_hook() -> None:
    """Once, since Python cannot remove it."""

    def observe_open(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _handlers:
            path, _, flags = arguments
            _resolve_path(path, "write" if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC) else "observed_read")

    sys.addaudithook(observe_open)


def _patch(owner: object, name: str, wrap: Callable[[Any], Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, wraps(original, updated=())(wrap(original)))
    _patches.callback(setattr, owner, name, original)


def _patch_path_functions() -> None:
    """Those whose module is loaded."""
    for function in set(_PATH_FUNCTIONS) - _patched:
        class_name, _, name = function.attribute.rpartition(".")
        owner = sys.modules.get(function.module)
        owner = getattr(owner, class_name, None) if class_name else owner
        if owner is not None and hasattr(owner, name):
            _patched.add(function)
            _patch(owner, name, partial(_wrap_path_function, function=function))


def _wrap_path_function(original: Callable[..., Any], function: _PathFunction) -> Callable[..., Any]:
    def call_with_resolved_path(*args: Any, **kwargs: Any) -> Any:
        index, operation = function.position, function.operation
        is_positional = len(args) > index
        mode = args[index + 1] if len(args) > index + 1 else kwargs.get("mode", "r")
        if function.has_mode and set(str(mode)) & set("wax"):
            operation = "write"
        path = args[index] if is_positional else kwargs.get(function.parameter, "." if operation == "list" else None)
        if kwargs.get("dir_fd") is None and (resolved := _resolve_path(path, operation)):
            if is_positional:
                args = (*args[:index], resolved, *args[index + 1 :])
            else:
                kwargs[function.parameter] = resolved
        return original(*args, **kwargs)

    return call_with_resolved_path


def _wrap_get_code(original: Callable[..., Any]) -> Callable[..., Any]:
    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        """A module that user code loads by its path is a file that it reads, and its bytecode cache is not."""
        if not _handlers or sys._getframe(2).f_code.co_name == "_load_unlocked":  # an ordinary import
            return original(loader, name)
        with open(loader.path, "rb") as file:  # noqa: PTH123
            return compile(file.read(), loader.path, "exec", dont_inherit=True)

    return get_code


def _import(name: str, caller: FrameType, run_import: Callable[[], Any]) -> Any:
    package = name.partition(".")[0]
    is_direct = any(handler.is_user_frame(caller) for handler in _handlers)
    if is_direct or package not in _LIBRARY_PACKAGES:  # torch's functions import from torch very often
        _dispatch(lambda handler, call: handler.prepare_import(name, call))
    module = run_import()
    if is_direct and package in _WRAPPED_PACKAGES:
        _patch_path_functions()
    return module


def _wrap_import_statement(original: Callable[..., Any]) -> Callable[..., Any]:
    def import_name(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        run_import = partial(original, name, globals, locals, fromlist, level)
        # A relative import's top-level package is loaded, and native threads may import without a Python caller.
        caller = None if level else sys._getframe().f_back
        return _import(name, caller, run_import) if caller else run_import()

    return import_name


def _wrap_import_module(original: Callable[..., Any]) -> Callable[..., Any]:
    def import_module(name: str, package: str | None = None) -> Any:
        return _import(resolve_name(name, package), sys._getframe(1), partial(original, name, package))

    return import_module
