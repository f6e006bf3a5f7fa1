"""S3's errors and a full disk."""

import pickle
import shutil
import subprocess
import sys
import threading

import pytest

from trainables.storage import patience
from trainables.storage.lease import Lease
from trainables.storage.patience import PassingStoreError, StoreError
from trainables.storage.s3 import S3Place

ON_A_SMALL_DISK = """
import glob, sys, threading
from pathlib import Path
from trainables.storage.disk import DiskPlace
from trainables.storage.patience import PassingStoreError, impatiently
(file := DiskPlace(Path(sys.argv[1], "file"))).write(b"kept")
(filler := Path(sys.argv[1], "filler")).write_bytes(bytes(900_000))
for write in (lambda: file.write(bytes(500_000)), lambda: file.swap(bytes(500_000), file.version())):
    try:
        with impatiently():
            write()
    except PassingStoreError as error:
        print(str(error).rpartition(": ")[2], file.read(), sorted(glob.glob("*", root_dir=sys.argv[1])))
threading.Timer(0.3, filler.unlink).start()
file.write(bytes(500_000))
print(len(file.read()))
"""


def test_errors_and_lost_answers_change_no_outcome(s3, s3_root):
    s3.error_share = 0.3
    for number in range(8):
        with Lease(s3_root / f"lease{number}").take("me") as held:
            held.write(s3_root / "result", bytes([number]))
            assert (s3_root / "result").read() == bytes([number])
    assert s3.faults > 10
    assert len(s3_root.files()) == 9


def test_an_outage_is_waited_out_for_a_while(s3, s3_root, monkeypatch):
    (file := s3_root / "file").write(b"before")
    s3.down = True
    threading.Timer(0.5, s3.recover).start()
    assert file.read() == b"before"
    s3.down = True
    monkeypatch.setattr(patience, "PATIENCE_SECONDS", 0.2)
    with pytest.raises(PassingStoreError, match="Cannot write s3://"):
        file.write(b"after")
    s3.recover()
    assert file.read() == b"before"


def test_after_an_interrupt_no_thread_waits_out_an_outage(s3, s3_root, monkeypatch):
    monkeypatch.setattr(patience, "interrupted", interrupted := threading.Event())
    s3.down, before = True, set(threading.enumerate())
    threading.Timer(0.2, interrupted.set).start()
    with pytest.raises(PassingStoreError):
        s3_root.for_each(lambda name: (s3_root / name).read(), "ab")
    for thread in set(threading.enumerate()) - before:
        if not thread.daemon:  # as Python waits for them at its exit
            thread.join(30)
            assert not thread.is_alive()


def test_a_fault_that_will_stay_is_not_waited_out(s3):
    paths = []
    s3.before = lambda _, path: paths.append(path)
    with pytest.raises(StoreError, match="NoSuchBucket") as raised:
        S3Place("no-such-bucket", "file").read()
    assert not isinstance(raised.value, PassingStoreError)
    assert paths.count("/no-such-bucket/file") == 1
    assert pickle.loads(pickle.dumps(raised.value)).args == raised.value.args


def test_a_listing_goes_past_its_first_page(s3, s3_root):
    names = [f"{number:04}" for number in range(1003)]
    s3_root.for_each(lambda name: (s3_root / name / "file").write(b""), names)
    assert s3_root.folders() == names
    assert [own.name for own in s3_root.files()] == [f"{name}/file" for name in names]


@pytest.mark.integration
def test_a_full_disk_damages_nothing_and_is_waited_out(tmp_path):
    mount = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs -o size=1m none "$0" && exec "$@"']
    if not shutil.which("unshare") or subprocess.run([*mount, tmp_path, "true"]).returncode:
        pytest.skip("a small disk cannot be mounted here")
    printed = subprocess.check_output([*mount, tmp_path, sys.executable, "-c", ON_A_SMALL_DISK, tmp_path], text=True)
    assert printed.splitlines() == ["No space left on device. b'kept' ['file', 'filler']"] * 2 + ["500000"]
