"""A dataset in S3, copied into each node's cache. An interrupted copy goes on from the objects that it has."""

import os
import threading
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from filelock import FileLock

from trainables.data.dataset import Dataset, Origin, Picture, Split
from trainables.data.tree import IMAGE_SUFFIXES, YAML
from trainables.digests import digest
from trainables.errors import InputError
from trainables.files import cache_folder, check_cache_has_room, replacing, write_text, writing_cache
from trainables.progress import map_in_threads
from trainables.storage.patience import PassingStoreError, patiently
from trainables.storage.s3 import SCHEME, is_passing

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

WANTED = (*IMAGE_SUFFIXES, *YAML, ".json", ".txt", ".xml")  # not the archive that lies beside them
CONNECTIONS = 16


@dataclass(frozen=True)
class Mirror:
    origin: Origin
    root: str  # the copy of what `data.root` names


class _Object(NamedTuple):
    key: str
    etag: str
    size: int


def is_url(root: str) -> bool:
    return root.lower().startswith(SCHEME)


@cache  # one command sees one state of the bucket
def mirror_of(url: str) -> Mirror:
    """A YAML file comes with the folder that it is in."""
    place = url[len(SCHEME) :].rstrip("/")
    folder, _, name = place.rpartition("/") if place.lower().endswith(YAML) else (place, "", "")
    origin = _Copy(SCHEME + folder).fetch()
    return Mirror(origin, os.path.join(origin.folder, name) if name else origin.folder)


def on_this_node(dataset: Dataset) -> Dataset:
    """With its pictures in this node's own copy. If that is the planned version already, the bucket is not asked."""
    if (planned := dataset.origin) is None:
        return dataset
    here = patiently(lambda: _Copy(planned.url, waits=True).fetch(unless=planned.version)).folder

    def moved(picture: Picture) -> Picture:
        return picture._replace(source=here + str(picture.source).removeprefix(planned.folder))

    train, val, test = (
        Split(tuple(replace(pair, rgb=moved(pair.rgb), ir=moved(pair.ir)) for pair in split.pairs))
        for split in dataset.splits.values()
    )
    return replace(dataset, train=train, val=val, test=test, origin=planned._replace(folder=here))


class _Copy:
    def __init__(self, url: str, *, waits: bool = False) -> None:
        """A worker `waits` out an outage. A command that has only just begun does not."""
        self._url, self._waits = url, waits
        self._bucket, _, prefix = url[len(SCHEME) :].partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._home = (cache_folder() / "buckets" / digest(url)[:32]).absolute()
        self._files, self._marker = self._home / "files", self._home / "version"
        self._journal = self._home / "journal"  # a line for each object that has arrived

    def fetch(self, unless: str | None = None) -> Origin:
        with writing_cache(f"a copy of {self._url}"), ExitStack() as stack:
            self._home.mkdir(parents=True, exist_ok=True)
            if os.access(self._home, os.W_OK):  # a read-only cache serves while its copy is up to date
                stack.enter_context(FileLock(self._home / "lock"))
            version = self._read_version()
            if version is None or version != unless:
                version = self._update()
        return Origin(self._url, version, str(self._files))

    def _read_version(self) -> str | None:
        return self._marker.read_text(errors="replace") if self._marker.exists() else None

    def _update(self) -> str:
        import boto3  # a bare GPU machine need not have it
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            config = Config(max_pool_connections=CONNECTIONS, connect_timeout=10, retries={"mode": "standard"})
            client = boto3.Session().client("s3", config=config)
            objects = self._list(client)
            self._download(client, objects)
        except (BotoCoreError, ClientError) as error:
            cause = f"Cannot fetch {self._url}: {' '.join(str(error).split()).rstrip('.')}."
            if self._waits and is_passing(error):
                raise PassingStoreError(cause) from None
            raise InputError(
                f"{cause} Check data.root and your AWS credentials. The same command goes on from what has arrived."
            ) from None
        if (version := digest(objects)) != self._read_version():
            write_text(self._marker, version)
        return version

    def _list(self, client: "S3Client") -> dict[str, _Object]:
        """By their paths in the copy."""
        objects = {}
        for page in client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=self._prefix):
            for entry in page.get("Contents", ()):
                parts = [part for part in entry["Key"].removeprefix(self._prefix).split("/") if part]
                # Leaving out what is hidden also leaves out `..`, which would lead out of the copy.
                if entry["Key"].lower().endswith(WANTED) and not any(part.startswith(".") for part in parts):
                    objects[os.path.join(*parts)] = _Object(entry["Key"], entry["ETag"], entry["Size"])
        if not objects:
            raise InputError(f"{self._url} holds no images or labels. Check data.root; an archive must be unpacked.")
        return objects

    def _download(self, client: "S3Client", objects: dict[str, _Object]) -> None:
        lines = self._journal.read_text(errors="replace").splitlines() if self._journal.exists() else []
        etags = {key: etag for key, _, etag in (line.partition(" ") for line in lines)}  # a later line wins
        top = f"{self._files}{os.sep}"
        present = {os.path.join(folder, name).removeprefix(top) for folder, _, own in os.walk(top) for name in own}
        wanted = [
            path
            for path, own in objects.items()
            if path not in present or etags.get(digest(path)) != own.etag or os.path.getsize(top + path) != own.size
        ]
        if not wanted and present == objects.keys():
            return
        self._marker.unlink(missing_ok=True)
        for path in present - objects.keys():
            Path(top, path).unlink()
        for folder, _, _ in os.walk(top, topdown=False):
            if not os.listdir(folder):
                os.rmdir(folder)
        check_cache_has_room(sum(objects[path].size for path in wanted), f"The files of {self._url}")

        noting = threading.Lock()
        with self._journal.open("a", buffering=1) as journal:

            def download(path: str) -> None:
                own = objects[path]
                body = client.get_object(Bucket=self._bucket, Key=own.key, IfMatch=own.etag)["Body"]
                with replacing(Path(top, path)) as partial, partial.open("wb") as file:
                    file.writelines(body.iter_chunks(1 << 20))
                with noting:
                    journal.write(f"{digest(path)} {own.etag}\n")

            map_in_threads(download, wanted, f"Fetching {self._url}", CONNECTIONS)
