"""What `store=` names, and this machine's folder for it."""

from pathlib import Path

from trainables.errors import InputError
from trainables.files import cache_folder
from trainables.storage.disk import DiskPlace
from trainables.storage.place import Place
from trainables.storage.s3 import BUCKET, SCHEME, S3Place


def store_place(text: str) -> Place:
    if "://" not in text:
        if text.lower().startswith("s3:"):
            raise ValueError("it should begin with s3://")
        return DiskPlace(Path(text).expanduser().resolve())
    bucket, *parts = [part for part in text[len(SCHEME) :].split("/") if part] or [""]
    if not text.lower().startswith(SCHEME) or not BUCKET.fullmatch(bucket):
        raise ValueError("it should be a folder, or s3://BUCKET/PREFIX with the bucket's name in lower case")
    if {".", ".."} & set(parts):
        raise ValueError("a prefix in S3 should have no . or .. in it")
    return S3Place(bucket, "/".join(parts))


def local_folder(root: Place) -> Path:
    """For what must be a real file, and follows from the store: reports, and MLflow's database."""
    if isinstance(root, DiskPlace):
        return root.path
    return cache_folder().absolute() / "stores" / str(root).removeprefix(SCHEME)


def explain_write_error(root: Place, error: OSError) -> InputError:
    """Return the error for a failed write to `local_folder(root)`."""
    if isinstance(root, DiskPlace):
        return InputError(f"Cannot write to store={root}: {error.strerror}. Choose another folder.")
    return InputError(
        f"Cannot write the local files of store={root} to the cache {cache_folder().absolute()}: {error.strerror}. "
        "Set ORCHESTRATOR_CACHE to a writable directory with free space."
    )
