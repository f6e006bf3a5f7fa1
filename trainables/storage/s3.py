"""The store's files in S3, or in a service with its interface and its conditional writes."""

import os
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from trainables.storage.patience import PassingStoreError, StoreError, patiently
from trainables.storage.place import CONNECTIONS, ConflictError, Content, Listed, Place

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

T = TypeVar("T")
BUCKET = re.compile(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")
SCHEME = "s3://"
NOT_SO = ("NoSuchKey", "404", "PreconditionFailed", "412")
# The answer to a HEAD has no body, so there an expired token is a bare 400.
PASSING = ("RequestTimeout", "ConditionalRequestConflict", "ExpiredToken", "BadDigest", "IncompleteBody", "400")

_making_client = threading.Lock()


@dataclass(frozen=True)
class S3Place(Place):
    bucket: str
    key: str
    remote = True

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.bucket, self._prefix + name)

    def __str__(self) -> str:
        return f"{SCHEME}{self.bucket}/{self.key}".rstrip("/")

    def fetch(self) -> Content | None:
        def get(client: "S3Client") -> Content:
            answer = client.get_object(Bucket=self.bucket, Key=self.key)
            return Content(answer["Body"].read(), answer["ETag"])

        return self._call("read", get)

    def version(self) -> str | None:
        return self._call("read", lambda client: client.head_object(Bucket=self.bucket, Key=self.key)["ETag"])

    def write(self, data: bytes) -> None:
        self._call("write", lambda client: client.put_object(Bucket=self.bucket, Key=self.key, Body=data))

    def swap(self, data: bytes, version: str | None) -> None:
        def put(client: "S3Client", condition: dict[str, Any]) -> object:
            return client.put_object(Bucket=self.bucket, Key=self.key, Body=data, **condition)

        # Some servers match only an unquoted ETag. It is tried if the quoted one fails on an unchanged object.
        conditions = [{"IfMatch": version}, {"IfMatch": version.strip('"')}] if version else [{"IfNoneMatch": "*"}]
        for condition in conditions:
            if self._call("write", partial(put, condition=condition)) is not None:
                return
            stored = self.fetch()
            if stored and stored.data == data:  # the response was lost, and the retry failed on our own write
                return
            if stored is None or stored.version != version:
                break
        raise ConflictError(str(self))

    def delete(self) -> None:
        self._call("delete", lambda client: client.delete_object(Bucket=self.bucket, Key=self.key))

    def files(self, beginning: str = "") -> list[Listed]:
        return [
            Listed(own["Key"].removeprefix(self._prefix), own["ETag"], own["Size"], own["LastModified"].timestamp())
            for own in self._list("Contents", Prefix=self._prefix + beginning)
            if not own["Key"].rpartition("/")[2].startswith(".") and not own["Key"].endswith("/")
        ]

    def folders(self, beginning: str = "") -> list[str]:
        found = self._list("CommonPrefixes", Prefix=self._prefix + beginning, Delimiter="/")
        return sorted({own["Prefix"].removeprefix(self._prefix).removesuffix("/") for own in found})

    @property
    def _prefix(self) -> str:
        return f"{self.key}/" if self.key else ""

    def _list(self, part: str, **query: Any) -> list[Any]:
        def get_page(client: "S3Client", **arguments: Any) -> Any:
            return client.list_objects_v2(Bucket=self.bucket, **arguments)

        found: list[Any] = []
        while True:  # page by page, so that a fault repeats one page
            page: Any = self._call("list", partial(get_page, **query))
            found += page.get(part, ())
            if not page["IsTruncated"]:
                return found
            if (token := page.get("NextContinuationToken")) in (None, query.get("ContinuationToken")):
                raise StoreError(f"Cannot list {self}: the server truncates the listing, and gives no next page.")
            query["ContinuationToken"] = token

    def _call(self, verb: str, request: Callable[["S3Client"], T]) -> T | None:
        """None if there is no such object, or a condition on it fails."""
        from botocore.exceptions import BotoCoreError, ClientError  # a bare GPU machine need not have it

        def attempt() -> T | None:
            try:
                return request(_client())
            except (BotoCoreError, ClientError, ValueError) as error:
                if isinstance(error, ClientError) and error.response["Error"].get("Code") in NOT_SO:
                    return None
                reason = " ".join(str(error).split()).rstrip(".")
                raise (PassingStoreError if is_passing(error) else StoreError)(
                    f"Cannot {verb} {self}: {reason}."
                ) from None

        return patiently(attempt)


def is_passing(error: Exception) -> bool:
    from botocore import exceptions

    if isinstance(error, exceptions.ClientError):
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        return error.response["Error"].get("Code") in PASSING or status in (408, 429, 500, 502, 503, 504)
    lost = exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError
    return isinstance(error, (*lost, exceptions.FlexibleChecksumError))


def _client() -> "S3Client":
    with _making_client:
        return _client_for(frozenset(item for item in os.environ.items() if item[0].startswith("AWS_")))


@cache
def _client_for(_settings: frozenset[tuple[str, str]]) -> "S3Client":
    import boto3
    import botocore.session
    from botocore.config import Config
    from botocore.utils import parse_timestamp

    def quick_timestamp(text: str) -> datetime:
        """botocore's own parser takes most of the time of a long listing."""
        return datetime.fromisoformat(text) if text[4:5] == "-" else parse_timestamp(text)

    session = botocore.session.get_session()
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=quick_timestamp)
    # `patiently` does the trying again.
    config = Config(
        max_pool_connections=2 * CONNECTIONS, connect_timeout=10, read_timeout=30, retries={"total_max_attempts": 1}
    )
    return boto3.Session(botocore_session=session).client("s3", config=config)
