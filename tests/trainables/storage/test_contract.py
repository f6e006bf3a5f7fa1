"""What every kind of store promises. Each test runs on a disk and on S3."""

import json
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.local.processes import wait_until
from tests.support.properties import quick
from trainables.storage.lease import Lease, LeaseHeldError, LeaseLostError
from trainables.storage.place import ConflictError


def test_a_file_is_written_read_replaced_and_deleted(root):
    file = root / "a folder" / "été+1 %41?.json"
    assert (file.read(), file.version(), file.exists()) == (None, None, False)
    file.write(b"")
    assert (file.read(), file.exists()) == (b"", True)
    first = file.version()
    file.write(b"two")
    assert file.fetch() == (b"two", file.version())
    assert file.version() != first
    assert pickle.loads(pickle.dumps(file)).read() == b"two"
    with file.on_disk() as path:
        assert path.read_bytes() == b"two"
    assert [(own.name, own.size, own.version) for own in root.files()] == [
        ("a folder/été+1 %41?.json", 3, file.version())
    ]
    assert abs(root.files()[0].modified - time.time()) < 60
    for _ in range(2):
        file.delete()
    assert file.read() is None
    with pytest.raises(FileNotFoundError, match="missing"):
        file.read_existing()


def test_a_listing_shows_its_own_folder_and_beginning(root):
    for name in ("trials/ab/1", "trials/ab/deep/2", "trials/ac/3", "trials/b", "trials/.DS_Store", "trials2/x/4"):
        (root / name).write(b"x")
    trials = root / "trials"
    assert [own.name for own in trials.files()] == ["ab/1", "ab/deep/2", "ac/3", "b"]
    assert [own.name for own in trials.files("ab")] == ["ab/1", "ab/deep/2"]
    assert (trials.folders(), trials.folders("ac")) == (["ab", "ac"], ["ac"])
    assert ((root / "none").files(), (root / "none").folders()) == ([], [])


def test_a_swap_needs_the_version_that_is_there(root):
    file = root / "file"
    file.swap(b"first", None)
    seen = file.version()
    file.swap(b"second", seen)
    for stale in (None, seen):
        with pytest.raises(ConflictError):
            file.swap(b"late", stale)
    seen = file.version()
    file.delete()
    with pytest.raises(ConflictError):
        file.swap(b"late", seen)
    assert root.files() == []


def test_swaps_at_once_lose_no_update(root):
    (file := root / "names").write(b"")

    def add(name):
        while True:
            data, version = file.fetch()
            with suppress(ConflictError):
                return file.swap(data + bytes([name]), version)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(18)))
    assert sorted(file.read()) == list(range(18))


def test_of_many_takers_one_gets_a_lease(root):
    def take(_):
        with suppress(LeaseHeldError):
            return Lease(root / "lease").take()

    with ThreadPoolExecutor(8) as pool:
        assert len(list(filter(None, pool.map(take, range(8))))) == 1


def test_a_lease_lasts_while_it_is_renewed_and_no_longer(root, monkeypatch):
    clock = SimpleNamespace(now=1000.0, time=lambda: clock.now)
    monkeypatch.setattr("trainables.storage.lease.time", clock)
    lease, at_work, renewal_checks = Lease(root / "lease"), [True], []

    def is_at_work():
        renewal_checks.append(at_work[0])
        return renewal_checks[-1]

    with lease.take("first", 0.04, is_at_work) as first:
        clock.now += 10
        wait_until(lambda: lease.holder() == "first")
        at_work[0] = False
        wait_until(lambda: False in renewal_checks)
        clock.now += 10
        check_count = len(renewal_checks)
        wait_until(lambda: len(renewal_checks) > check_count + 1)
        assert lease.holder() is None
        first.write(root / "result", b"lapsed, but not taken")
        with lease.take("second") as second:
            second.write(root / "result", b"second")
            with pytest.raises(LeaseLostError):
                first.write(root / "result", b"first")
            lease.end("first")
            assert lease.holder() == "second"
    assert ((root / "result").read(), lease.holder()) == (b"second", None)


@pytest.mark.parametrize("earlier", [None, b"earlier"])
def test_a_holder_that_stalls_after_its_check_cannot_overwrite_its_successor(root, monkeypatch, earlier):
    lease, result = Lease(root / "lease"), root / "result"
    if earlier:
        result.write(earlier)
    first = lease.take("first", 0)
    check = first.check

    def stall():
        version = check()
        lease.take("second").write(result, b"second")
        return version

    monkeypatch.setattr(first, "check", stall)
    with pytest.raises(LeaseLostError):
        first.write(result, b"first")
    assert result.read() == b"second"


def test_a_dead_holder_frees_its_lease_at_once_only_on_its_own_machine(root):
    script = "import pickle, sys; pickle.load(sys.stdin.buffer).take('dead')"
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(lease := Lease(root / "lease")), check=True)
    assert (lease.read()[0].holder, lease.holder()) == ("dead", None)
    lease.place.write(json.dumps(json.loads(lease.place.read()) | {"machine": "another"}).encode())
    assert lease.holder() == "dead"
    lease.place.write(b'{"torn')
    assert lease.take("next")


def test_only_the_latest_taker_ever_writes(root):
    rounds = iter(range(10**6))

    @quick
    @given(st.lists(st.tuples(st.sampled_from(["take", "write", "end"]), st.integers(0, 2)), max_size=6))
    def check(steps):
        folder = root / str(next(rounds))
        lease, held, latest, content = Lease(folder / "lease"), {}, None, None
        for number, (action, who) in enumerate(steps):
            if action == "take":
                held[who], latest = lease.take(f"{who}", 0), who
            elif action == "end":
                lease.end(f"{who}")
                latest = None if latest == who else latest
            elif who == latest:
                held[who].write(folder / "result", content := bytes([number]))
            elif who in held:
                with pytest.raises(LeaseLostError):
                    held[who].write(folder / "result", b"stale")
        assert (folder / "result").read() == content

    check()
