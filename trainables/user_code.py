"""The user's modules and the files that they read, carried inside a trial.

Workers get them from here and not from a disk. So they reach every node, the code that runs is the code in the key,
and an edit while a study runs cannot touch it.
"""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from trainables.digests import digest_bytes
from trainables.sources import examine_source
from trainables.user_importer import BaseDirectories, Importer, Namespace, UserModule
from trainables.user_paths import PROJECT_PACKAGES

USER_PREFIX = "user:"  # marks the files in a trial's code/ among its code digests
MANIFEST = "_manifest.json"
MANIFEST_FORMAT = "1"  # stands for its digest, since paths must not enter a key


@dataclass(frozen=True)
class UserFile:
    """A file that user code opens."""

    name: str  # in the key and in code/
    path: str
    content: bytes = field(repr=False)

    @cached_property
    def digest(self) -> str:
        return digest_bytes(self.content)


class Manifest(BaseModel):
    """What the files in a trial's code/ do not show."""

    directories: BaseDirectories
    module_paths: dict[str, str]  # by name in code/
    file_paths: dict[str, str]
    imports: tuple[str, ...]
    distributions: tuple[str, ...]
    extensions: dict[str, str]


@dataclass(frozen=True)
class UserCode:
    namespace: Namespace = field(compare=False, repr=False)
    directories: BaseDirectories
    modules: tuple[UserModule, ...]
    files: tuple[UserFile, ...] = ()
    imports: tuple[str, ...] = ()  # of this project's modules, which every node has
    distributions: tuple[str, ...] = ()  # the installed packages that it imports, apart from our dependencies
    extensions: tuple[tuple[str, str], ...] = ()  # the name and path of each compiled module of the user's

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_importers"}

    def activate(self, *, strict: bool = False) -> AbstractContextManager[None]:
        """All calls of user code belong inside. If `strict`, reading a user file that is not keyed is an error."""
        return self._importers[strict].activate()

    def ensure_active(self) -> AbstractContextManager[None]:
        """Keeps an importer that is already active for these modules, which may be recording or strict."""
        importers = self.namespace.active_importers
        return importers[-1].activate() if importers else self.activate()

    def load(self, target: str) -> Any:
        """The object at the dotted name `target`."""
        module, _, name = target.rpartition(".")
        with self.ensure_active():
            return getattr(import_module(module), name)

    def compute_fingerprint(self) -> dict[str, str]:
        """Packages and compiled modules are this machine's, so that a worker with other ones refuses the trial."""
        digests = {module.file_name: module.digest for module in self.modules}
        digests |= {file.name: file.digest for file in self.files}
        digests |= {MANIFEST: MANIFEST_FORMAT} if self._needs_manifest else {}
        return (
            {name.replace(".", "-"): _get_version(name) for name in self.distributions}
            | {
                f"the compiled module {name.replace('.', '/')}": _digest_extension(path)
                for name, path in self.extensions
            }
            | {USER_PREFIX + name: value for name, value in digests.items()}
        )

    def to_stored_files(self) -> dict[str, bytes]:
        """The content of a trial's code/."""
        stored = {module.file_name: module.source for module in self.modules}
        stored |= {file.name: file.content for file in self.files}
        if self._needs_manifest:
            manifest = Manifest(
                directories=self.directories,
                module_paths={module.file_name: str(module.path) for module in self.modules},
                file_paths={file.name: file.path for file in self.files},
                imports=self.imports,
                distributions=self.distributions,
                extensions=dict(self.extensions),
            )
            stored[MANIFEST] = manifest.model_dump_json(indent=1).encode()
        return stored

    @classmethod
    def from_stored_files(cls, stored: Mapping[str, bytes]) -> Self:
        namespace = Namespace()
        if MANIFEST not in stored:
            root = Path(namespace.write_copies(dict(stored)))
            modules, imports = _parse_modules(
                stored, {name: str(root / name) for name in stored if name.endswith(".py")}
            )
            return cls(namespace, BaseDirectories.for_root(root), modules, imports=imports)
        manifest = Manifest.model_validate_json(stored[MANIFEST])
        return cls(
            namespace,
            manifest.directories,
            _parse_modules(stored, manifest.module_paths)[0],
            tuple(UserFile(name, path, stored[name]) for name, path in manifest.file_paths.items()),
            manifest.imports,
            manifest.distributions,
            tuple(manifest.extensions.items()),
        )

    @property
    def _needs_manifest(self) -> bool:
        return bool(self.files or self.distributions or self.extensions or self._has_computed_imports)

    @cached_property
    def _has_computed_imports(self) -> bool:
        """Of this project's modules. A target that is itself one of them has no sources to store."""
        sources = {module.file_name: module.source for module in self.modules}
        return bool(sources) and _parse_modules(sources, {name: name for name in sources})[1] != self.imports

    @cached_property
    def _importers(self) -> dict[bool, Importer]:
        files = [(file.path, file.content) for file in self.files]
        return {
            strict: Importer(self.namespace, self.directories, self.modules, files, strict=strict)
            for strict in (False, True)
        }


def select_project_modules(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({name for name in names if name.partition(".")[0] in PROJECT_PACKAGES}))


@cache
def parse_module(name: str, path: Path, source: bytes) -> tuple[UserModule, list[str]]:
    """The module, and the dotted names that it imports."""
    digest, imported = examine_source(source, path, name)
    return UserModule(name, path, source, digest), imported


def _parse_modules(
    sources: Mapping[str, bytes], paths: Mapping[str, str]
) -> tuple[tuple[UserModule, ...], tuple[str, ...]]:
    """The modules, and the modules of this project that they import."""
    parsed = [
        parse_module(name.removesuffix(".py").removesuffix("/__init__").replace("/", "."), Path(path), sources[name])
        for name, path in paths.items()
    ]
    return tuple(module for module, _ in parsed), select_project_modules(name for _, names in parsed for name in names)


def _get_version(distribution: str) -> str:
    """Without a local label such as +cu130, which may differ between a head and its workers."""
    try:
        return version(distribution).partition("+")[0]
    except PackageNotFoundError:
        return "not installed"


def _digest_extension(path: str) -> str:
    if not Path(path).is_file():
        return "missing"
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
