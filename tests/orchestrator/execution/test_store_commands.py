"""A study on each kind of store: its cap and its cost, `status`, `gc` and `report`."""

import json
import os
import re
import time

import pytest

from orchestrator.store import index
from orchestrator.store.store import Store
from tests.orchestrator.search.conftest import points, write_study
from tests.orchestrator.test_refusals import assert_refused
from trainables.cache_use import using_cache
from trainables.files import cache_folder
from trainables.storage import patience

TWO = {"near": {"aim": 0.8}, "far": {"aim": 0.2}}


def statuses(command, root):
    return {own["name"]: own for own in command("status", f"store={root}").json["studies"]}


def test_a_study_is_read_from_another_machine(root, sweep, command, monkeypatch, tmp_path):
    first = sweep(TWO, f"store={root}", seeds=2)
    assert (first.status, first.counts) == (0, {"trained": 4})
    assert all(weights.startswith(f"{root}/trials/") for weights in first.by_trial("weights").values())
    monkeypatch.setenv("ORCHESTRATOR_CACHE", str(tmp_path / "laptop"))
    report = command("report", f"store={root}")
    assert report.json["contrasts"] == first.json["contrasts"]
    assert "near" in report.report_file().read_text()
    assert report.report_file().is_relative_to(tmp_path / "laptop") == root.remote
    assert sweep(TWO, f"store={root}", seeds=2).counts == {"reused": 4}


@pytest.mark.integration
def test_a_cap_stops_cleanly_and_the_same_command_goes_on(root, sweep, command):
    arms, capped = {"slow": {"pause": 0.1}}, [f"store={root}", "resources.gpu_hours=0.0002"]
    assert "no epoch of such a model has been measured" in (plan := sweep(arms, *capped, "--plan", seeds=2)).out
    assert plan.json["estimate"] == {"gpu_hours": None, "cost": None, "unmeasured_trials": 2}
    assert root.files() == []

    stopped = sweep(arms, *capped, seeds=2)
    assert (stopped.status, stopped.counts) == (1, {"pending": 2})
    assert "Stopped at resources.gpu_hours=0.0002" in stopped.out
    assert statuses(command, root)["study"]["counts"] == {"done": 0, "running": 0, "failed": 0, "pending": 2}
    told = [int(number) for number in re.findall(r"epoch (\d)/6", stopped.out)]
    assert stopped.by_trial("epochs") == {("slow", 0): told[-1], ("slow", 1): 0}

    whole = sweep(arms, f"store={root}", seeds=2)
    assert whole.by_trial("weights_digest") == sweep(arms, seeds=2).by_trial("weights_digest")
    assert f"slow seed 0: epoch {told[-1]}/6" in whole.out

    more = sweep(arms, f"store={root}", "resources.price=3", "--plan", seeds=5)
    epochs = [epoch for own in whole.json["trials"] for epoch in Store(root).trial(own["key"]).read_state().epochs]
    seconds = [epoch.step_seconds + epoch.validation_seconds for epoch in epochs]
    hours = more.json["estimate"]["gpu_hours"]
    assert min(seconds) <= hours * 3600 / (3 * 6) <= max(seconds)
    assert more.json["estimate"]["cost"] == pytest.approx(3 * hours)
    assert re.search(r"Cost: .* GPU-hours, or [\d.]+ at 3 an hour", more.out)


def test_status_counts_each_kind_and_says_why_a_trial_failed(root, sweep, command):
    failed = sweep({"good": {}, "bug": {"fault": "crash"}, "nan": {"fault": "nan"}}, f"store={root}", name="faults")
    assert failed.out.count("bug seed 0: epoch 0/6") == 1  # a bug is not tried again
    record = Store(root).trial(failed.by_trial("key")["bug", 0])
    assert 'raise RuntimeError("a bug of the user\'s")' in record.read_state().traceback
    begun = sweep({"slow": {"pause": 0.1}}, f"store={root}", "resources.gpu_hours=0.0002", seeds=3, name="begun")
    (record := Store(root).trial(begun.json["trials"][0]["key"])).lease.take()

    shown, found = command("status", f"store={root}").out, statuses(command, root)
    assert found["faults"]["counts"] == {"done": 1, "running": 0, "failed": 2, "pending": 0}
    assert found["begun"]["counts"] == {"done": 0, "running": 1, "failed": 0, "pending": 2}
    state = record.read_state()
    assert found["begun"]["seconds_left"] == pytest.approx(state.seconds / len(state.epochs) * (18 - len(state.epochs)))
    assert "bug seed 0: RuntimeError: a bug of the user's" in shown
    assert "nan seed 0: the loss is not finite" in shown
    assert "faults" not in command("status", "begun", f"store={root}").out


def test_the_index_spares_requests_and_never_misleads(s3, s3_root, sweep, command, monkeypatch):
    for module in (index.__name__, "orchestrator.store.glimpse"):
        monkeypatch.setattr(f"{module}.FEW", 1)
    store = f"store={s3_root}"
    first = sweep(TWO, store, seeds=2)
    sweep({"other": {"aim": 0.5}}, store, name="other")  # which must keep the first's entries
    paths = []
    s3.before = lambda _, path: paths.append(path)
    planned = sweep(TWO, store, "--plan", seeds=2)
    assert planned.json["trials"] == first.json["trials"]
    assert not [path for path in paths if "/trials/" in path]

    gone = Store(s3_root).trial(first.json["trials"][0]["key"])
    for file in gone.folder.files():
        (gone.folder / file.name).delete()
    assert sweep(TWO, store, "--plan", seeds=2).counts == {"reused": 3, "pending": 1}
    stale = (s3_root / "index.json.gz").read()
    sweep(TWO, store, "resources.gpu_hours=1e-9", seeds=2)  # which brings its folder back
    for content in (stale, b"damaged"):
        (s3_root / "index.json.gz").write(content)
        assert statuses(command, s3_root)["study"]["counts"]["done"] == 3


@pytest.mark.integration
def test_gc_frees_only_what_nothing_needs_and_only_when_told(root, sweep, command, workspace, monkeypatch, tmp_path):
    monkeypatch.setenv("ORCHESTRATOR_CACHE", str(tmp_path / "cache"))
    write_study(workspace)
    searched = command("sweep", "blobs.yaml", f"store={root}", "search.trials=8", "seeds=1")
    assert statuses(command, root)["blobs"]["counts"]["done"] == len(searched.json["trials"])
    sweep({"slow": {"pause": 0.1}}, f"store={root}", "resources.gpu_hours=0.0002")
    in_use, *pruned = (own["key"] for own in points(searched) if own["status"] == "pruned")
    assert pruned
    Store(root).trial(in_use).lease.take()
    (mine := cache_folder() / "datasets" / "my own").mkdir(parents=True)

    def stored():
        return {own.name: own.version for own in root.files() if not own.name.startswith("leases/")}

    (root / "studies/other-0123456789/invocations/truncated.json").write(b'{"time"')  # it may list any trial
    assert "checkpoints of pruned trials" not in command("gc", f"store={root}").out
    (root / "studies/other-0123456789/invocations/truncated.json").delete()

    before, shown = stored(), command("gc", f"store={root}")
    assert "Add --delete" in shown.out
    assert stored() == before
    assert {"checkpoints of pruned trials", "decoded images"} <= {item["kind"] for item in shown.json["items"]}
    with using_cache():
        assert "cache is in use" in command("gc", f"store={root}", "--delete").out
    assert list(cache_folder().glob("packs/*"))
    gone = [name for name in before if name.split("/")[1:2] in [[key] for key in pruned] and "/checkpoint-" in name]
    assert len(gone) >= len(pruned)
    assert stored() == {name: version for name, version in before.items() if name not in gone}
    command("gc", f"store={root}", "--delete")
    assert (list(cache_folder().glob("packs/*")), mine.exists()) == ([], True)
    assert command("gc", f"store={root}").out == "There is nothing to free.\n"


def test_gc_takes_a_half_written_file_only_once_it_is_old(sweep, command, workspace):
    sweep({"one": {}}, "train.epochs=1")
    old, new = (workspace.store / "truth" / f"{name}.json.{'0' * 32}.partial" for name in ("old", "new"))
    for path in (old, new):
        path.write_text("half")
    os.utime(old, (0, time.time() - 2 * 86400))
    command("gc", "--delete")
    assert (old.exists(), new.exists()) == (False, True)


def test_a_long_outage_ends_the_command_and_loses_nothing(s3, s3_root, sweep, monkeypatch):
    monkeypatch.setattr(patience, "PATIENCE_SECONDS", 0.2)
    s3.before = lambda _, path: "checkpoint-0003" in path and setattr(s3, "down", True)
    cut = sweep({"one": {}}, f"store={s3_root}")
    assert cut.status == 1
    assert re.search(r"error: Cannot \w+ s3://.* the same command goes on", cut.err)
    s3.recover()
    (lease,) = (s3_root / "leases").files()
    file = s3_root / "leases" / lease.name  # its holder is this very process, which would have died
    file.write(json.dumps(json.loads(file.read()) | {"expires": 1}).encode())
    resumed = sweep({"one": {}}, f"store={s3_root}")
    assert re.findall(r"epoch (\d)/6", resumed.out) == list("23456")
    assert resumed.by_trial("weights_digest") == sweep({"one": {}}).by_trial("weights_digest")


@pytest.mark.parametrize(
    ("store", "words"),
    [
        ("s3://no-such-bucket/results", "NoSuchBucket"),
        ("s3://", "s3://BUCKET/PREFIX"),
        ("s3:/bucket/results", "begin with s3://"),
        ("gs://bucket/results", "s3://BUCKET/PREFIX"),
        ("s3://bucket/../up", "no . or .."),
    ],
)
def test_a_store_that_cannot_be_used_is_refused(s3, sweep, workspace, store, words):
    assert_refused(sweep(TWO, f"store={store}"), workspace, words)


def test_s3_that_does_not_answer_at_first_is_not_waited_for(s3, s3_root, command, workspace):
    s3.down = True
    assert_refused(command("status", f"store={s3_root}"), workspace, "Cannot read s3://", "credentials")


@pytest.mark.parametrize("pattern", ["studies/*/invocations/*.json", "trials/*/state.json"])
def test_a_damaged_file_is_named(sweep, command, workspace, pattern):
    sweep({"one": {}}, "train.epochs=1")
    next(workspace.store.glob(pattern)).write_bytes(b"\xff")
    shown = command("status")
    assert shown.status == 2
    assert f"{next(workspace.store.glob(pattern))} is damaged" in shown.err
