"""The versions of the files that decide a trial's status, found without reading them."""

import os
from collections.abc import Collection, Mapping

from trainables.record import TRIALS
from trainables.storage.disk import DiskPlace
from trainables.storage.patience import StoreError
from trainables.storage.place import Place

STATE_FILE, WEIGHTS_FILE = "state.json", "weights.safetensors"
MAX_TRIAL_LISTINGS = 256  # for more trials, listing all of trials/ takes fewer requests

FileVersions = dict[str, str]  # by path inside the trial's directory; "" for a missing file


def get_file_versions(root: Place, evaluation_keys: Mapping[str, Collection[str]]) -> dict[str, FileVersions]:
    """Return the versions of each trial's state, weights and evaluations. Both mappings are by trial key."""
    directory = root / TRIALS
    names = {
        key: [STATE_FILE, WEIGHTS_FILE, *(f"evaluations/{evaluation}/evaluation.json" for evaluation in evaluations)]
        for key, evaluations in evaluation_keys.items()
    }
    if isinstance(directory, DiskPlace):
        path = str(directory)
        return {key: {name: _stat_version(f"{path}/{key}/{name}") for name in names[key]} for key in names}
    # The pages of one listing are sequential, so the first hexadecimal digit splits it into 16 parallel ones.
    prefixes = sorted({f"{key}/" if len(names) <= MAX_TRIAL_LISTINGS else key[0] for key in names})
    versions = {file.name: file.version for files in root.for_each(directory.files, prefixes) for file in files}
    return {key: {name: versions.get(f"{key}/{name}", "") for name in names[key]} for key in names}


def _stat_version(path: str) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib takes longer than the system call)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise StoreError(f"Cannot read {path}: {error.strerror}.") from None
    return f"{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_size}"
