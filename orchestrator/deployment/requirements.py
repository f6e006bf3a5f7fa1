"""The libraries that an exported MLflow model needs, read from its sources' imports."""

from collections.abc import Iterable, Mapping
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from pathlib import Path

from packaging.version import Version

from trainables.sources import examine_source, source_digests
from trainables.user_code import UserCode
from trainables.user_paths import PROJECT_PACKAGES


def requirements_of(modules: Iterable[str], user_files: Mapping[str, bytes]) -> list[str]:
    """At this machine's versions. MLflow's own inference would run the model again, and misses lazy imports."""
    code = UserCode.from_stored_files(user_files)
    imported = [name for module in code.modules for name in examine_source(module.source, module.path, module.name)[1]]
    own_packages = {*PROJECT_PACKAGES, *(module.name.partition(".")[0] for module in code.modules)}
    ours = [*modules, *PROJECT_PACKAGES, *code.imports]
    for module in source_digests(*ours):
        if (spec := find_spec(module)) and spec.origin:
            imported += examine_source(Path(spec.origin).read_bytes(), Path(spec.origin), module)[1]
    installed = packages_distributions()
    packages = {name.partition(".")[0] for name in imported} - own_packages
    libraries = {library for package in packages for library in installed.get(package, ())}
    libraries |= set(code.distributions) & {library for names in installed.values() for library in names}
    # A local label, as in 2.14.1+cpu, names a build that no public index has.
    return sorted((f"{library}=={Version(version(library)).public}" for library in libraries), key=str.lower)
