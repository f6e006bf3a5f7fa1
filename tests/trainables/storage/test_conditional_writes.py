"""S3 servers whose conditional writes differ from Amazon's."""

import pytest

from orchestrator.store.store import Store
from trainables.errors import InputError
from trainables.storage.lease import Lease
from trainables.storage.patience import StoreError
from trainables.storage.place import ConflictError

MAX_REQUESTS = 300


@pytest.fixture(autouse=True)
def _end_unbounded_loops(s3, monkeypatch):
    """Take the server down after MAX_REQUESTS, so that a loop fails its test instead of hanging."""
    monkeypatch.setattr("trainables.storage.patience.PATIENCE_SECONDS", 0)
    s3.before = lambda *_: setattr(s3, "down", s3.requests.total() > MAX_REQUESTS)


def list_object_keys(s3, root):
    return [entry["Key"] for entry in s3.client.list_objects_v2(Bucket=root.bucket).get("Contents", ())]


@pytest.mark.parametrize("is_new_store", [True, False])
@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("ignored_headers", {"If-Match"}, "ignores If-Match"),
        ("ignored_headers", {"If-None-Match"}, "ignores If-None-Match"),
        ("rejects_if_match", lambda etag: True, "rejects If-Match"),
    ],
)
def test_a_server_without_conditional_writes_is_refused_for_writing(s3, s3_root, is_new_store, setting, value, message):
    if not is_new_store:
        Store(s3_root).create()
    keys = list_object_keys(s3, s3_root)
    setattr(s3, setting, value)
    store = Store(s3_root)
    assert store.study_logs() == []  # reading needs no conditional write
    with pytest.raises(InputError, match=f"store=s3://.* {message}"):
        store.create()
    assert list_object_keys(s3, s3_root) == keys


def test_a_server_that_rejects_quoted_etags_works_and_still_detects_conflicts(s3, s3_root):
    s3.rejects_if_match = lambda etag: etag.startswith('"')
    Store(s3_root).create()
    lease, file = Lease(s3_root / "lease"), s3_root / "result"
    with lease.take("first") as held:
        held.write(file, b"one")
        stale_version = file.version()
        held.write(file, b"two")
    with pytest.raises(ConflictError):
        file.swap(b"stale", stale_version)
    assert (file.read(), lease.holder()) == (b"two", None)


def test_a_lease_gives_up_when_every_conditional_write_is_rejected(s3, s3_root):
    lease, file = Lease(s3_root / "lease"), s3_root / "result"
    (held := lease.take("first")).write(file, b"one")
    s3.rejects_if_match = lambda etag: True
    for write in (lambda: held.write(file, b"two"), lambda: lease.end("first")):
        with pytest.raises(StoreError, match="conditional writes in a row were rejected"):
            write()
    assert file.read() == b"one"


def test_the_probe_accepts_a_correct_server_whose_responses_get_lost(s3, s3_root, monkeypatch):
    monkeypatch.setattr("trainables.storage.patience.PATIENCE_SECONDS", 60)
    s3.error_share = 0.3
    assert [s3_root.find_conditional_write_fault() for _ in range(4)] == [None] * 4
    assert s3.faults > 3
