"""Which source files are the user's, and which of the files that user code reads are inputs of a trial."""

import os
import re
import site
import sys
import sysconfig
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path, PurePath

from trainables.files import cache_folder

PROJECT_PACKAGES = ("trainables", "orchestrator", "search_spaces")

# Import names of what is installed with this project. Adding or removing one changes the keys of its importers.
DEPENDENCY_PACKAGES = frozenset(
    {"boto3", "cmaes", "filelock", "hotcoco", "hydra", "jinja2", "matplotlib", "mlflow", "numpy", "onnx", "onnx_ir"}
    | {"onnxruntime", "onnxscript", "optuna", "packaging", "pandas", "PIL", "psutil", "pycocotools", "pydantic", "ray"}
    | {"pylatexenc", "requests", "rich", "safetensors", "scipy", "sqlalchemy", "timm", "torch", "torchvision", "yaml"}
    | {"ultralytics", "cv2", "functorch", "huggingface_hub", "mpl_toolkits", "networkx", "omegaconf", "polars", "pylab"}
    | {"pyarrow", "sklearn", "sympy", "thop", "tqdm", "triton", "typing_extensions"}
)

_SYSTEM_DIRECTORIES = ("/proc", "/sys", "/etc", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/share")
_INSTALLED_PATH = re.compile(r"/((site|dist)-packages|__pycache__)/")
_SECRET_PATH = re.compile(
    r"/(\.(ssh|aws|azure|gnupg|kube|docker)|secrets)/"
    r"|/(\.env(\.\w+)?|[._]netrc|\.pgpass|\.pypirc|\.git-credentials|id_(rsa|dsa|ecdsa|ed25519)|kaggle\.json"
    r"|([^/]*[._-])?(credentials?|secrets?|passwords?|token|api_?key)(\.(txt|json|ya?ml|toml|ini|cfg))?"
    r"|[^/]+\.(pem|key|p12|pfx|env))$",
    re.IGNORECASE,
)
_LIBRARY_CACHE_PATH = re.compile(r"/(\.|torchinductor_|torch_compile_debug)")
_LIBRARY_CACHE_VARIABLES = re.compile(r"_CACHE(_DIR|_HOME)?$|CONFIG_?(DIR|HOME)$|^(HF|TORCH)_HOME$|_EXTENSIONS_DIR$")


def is_inside(path: str, directories: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{directory.rstrip('/')}/") for directory in directories)


def is_user_path(path: str | PurePath) -> bool:
    """True for an absolute path outside the standard library, the installed packages and this project."""
    return PurePath(path).is_absolute() and not is_inside(str(path), _get_library_directories())


def is_input_file(path: str, root: str, *, named_by_user: bool) -> bool:
    """Whether a file that is read during a call of user code belongs in the trial's key and in the store.

    `named_by_user` is false if a library chose the path, as for its cache or configuration. `root` is the directory
    from which the target's module is imported.
    """
    excluded = (*_SYSTEM_DIRECTORIES, str(cache_folder().absolute()), sys.executable, os.path.realpath(sys.executable))
    if not is_user_path(path) or is_inside(path, excluded) or _INSTALLED_PATH.search(path):
        return False
    relative = path.removeprefix(root.rstrip("/")) if is_inside(path, [root]) else path
    if _SECRET_PATH.search(relative):
        return False
    if named_by_user:
        return True
    caches = [value for name, value in os.environ.items() if value and _LIBRARY_CACHE_VARIABLES.search(name)]
    caches += [tempfile.gettempdir(), sys.prefix, "/usr", "/var"]
    in_cache = is_inside(path, (cache for cache in caches if relative == path or not is_inside(root, [cache])))
    return not in_cache and not _LIBRARY_CACHE_PATH.search(relative)


def format_user_location(frames: Iterable[tuple[str, int | None]]) -> str:
    """` (FILE, line N)` for the innermost of the user's frames, or an empty string. `frames` start at the outermost."""
    locations = [f" ({file}, line {line})" for file, line in frames if is_user_path(file)]
    return locations[-1] if locations else ""


@cache
def _get_library_directories() -> tuple[str, ...]:
    project = [str(Path(__file__).parents[1] / package) for package in PROJECT_PACKAGES]
    return sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), *project
