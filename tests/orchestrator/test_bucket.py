"""Datasets in S3, on a local server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3
import pytest
from botocore.client import BaseClient
from botocore.exceptions import EndpointConnectionError

from tests.orchestrator.test_refusals import assert_refused
from tests.support.datasets import draw, make_llvip, voc_xml
from tests.support.forks import as_fork
from trainables.data.bucket import mirror_of, on_this_node
from trainables.data.loading import load_dataset
from trainables.data.pack import Pack
from trainables.data.readers.llvip import Llvip
from trainables.data.readers.yolo import Yolo
from trainables.errors import InputError


@pytest.fixture(autouse=True)
def s3(s3):
    s3.client.create_bucket(Bucket="pairs")
    return s3.client


@pytest.fixture
def fetched(monkeypatch):
    """The keys that are downloaded. Set `fetched.limit` for the connection to fail after so many."""

    class Keys(list):
        limit = None

    keys, call = Keys(), BaseClient._make_api_call

    def counted(client, operation, arguments):
        if operation == "GetObject":
            if keys.limit is not None and len(keys) >= keys.limit:
                raise EndpointConnectionError(endpoint_url="the server")
            keys.append(arguments["Key"])
        return call(client, operation, arguments)

    monkeypatch.setattr(BaseClient, "_make_api_call", counted)
    return keys


def upload(s3, root, prefix):
    def put(path):
        s3.put_object(Bucket="pairs", Key=f"{prefix}/{path.relative_to(root)}", Body=path.read_bytes())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put, (path for path in root.rglob("*") if path.is_file())))
    return f"s3://pairs/{prefix}"


def load_anew(kind, root):
    mirror_of.cache_clear()
    return load_dataset(kind(root=str(root)))


@pytest.mark.full
def test_a_study_trains_from_a_bucket_of_more_than_a_thousand_objects(s3, workspace):
    root = make_llvip(workspace.folder / "llvip")
    for number in range(20, 340):
        for seed, modality in enumerate(("visible", "infrared")):
            draw(root / f"{modality}/train/01{number:04}.jpg", [(5, 5, 25, 45)], seed=[number, seed])
        (root / f"Annotations/01{number:04}.xml").write_text(voc_xml((5, 5, 25, 45)))
    url = upload(s3, root, "наборы/LLVIP 1")
    assert s3.list_objects_v2(Bucket="pairs", Prefix="наборы/")["IsTruncated"]
    protocol = ["model.scale=n", "model.weights=none", "train.imgsz=64", "train.epochs=1", "data.fraction=0.1"]
    study = ["modality", "arms=[ir]", "seeds=1", "data=llvip", "resources.gpus=0", *protocol]
    finished = workspace.sweep(*study, f"data.root={url}")
    assert (finished.status, finished.counts) == (0, {"trained": 1}), finished.err
    assert finished.json["data"][0]["pairs"] == {"train": 31, "val": 34, "test": 4}
    assert workspace.sweep(*study, f"data.root={root}", "--plan").counts == {"reused": 1}


def test_a_fetch_resumes_and_then_follows_the_bucket(s3, tmp_path, fetched):
    url = upload(s3, root := make_llvip(tmp_path), "resumed")
    for litter in ("resumed/archive.zip", "resumed/visible/", "resumed/../outside.txt", "resumed-too/a.jpg"):
        s3.put_object(Bucket="pairs", Key=litter, Body=b"litter")
    fetched.limit = 30
    with pytest.raises(InputError, match="goes on from what has arrived"):
        load_anew(Llvip, url)
    fetched.limit = None
    assert load_anew(Llvip, url).training_digest == load_anew(Llvip, root).training_digest
    assert len(fetched) == len(set(fetched)) == 72

    s3.put_object(Bucket="pairs", Key="resumed/Annotations/010000.xml", Body=voc_xml((6, 10, 25, 50)))
    s3.delete_object(Bucket="pairs", Key="resumed/infrared/train/010001.jpg")
    changed = load_anew(Llvip, url)
    assert fetched[72:] == ["resumed/Annotations/010000.xml"]
    assert changed.train.pairs[0].boxes[0, 1] == 6
    assert changed.problems == (f"{url}/visible/train/010001.jpg has no infrared image: dropped from train",)


def test_a_truncated_copy_is_fetched_again_and_an_unusable_cache_is_named(s3, tmp_path, fetched, monkeypatch):
    url = upload(s3, make_llvip(tmp_path / "llvip", train=10, test=1), "truncated")
    expected = load_anew(Llvip, url)
    Path(expected.train.pairs[0].rgb.source).write_bytes(b"\xff\xd8")
    fetched.clear()
    assert load_anew(Llvip, url).training_digest == expected.training_digest
    assert fetched == ["truncated/visible/train/010000.jpg"]

    (tmp_path / "file").touch()
    monkeypatch.setenv("ORCHESTRATOR_CACHE", str(tmp_path / "file"))
    with pytest.raises(InputError, match=f"copy of {url} to the cache .* Set ORCHESTRATOR_CACHE"):
        load_anew(Llvip, url)


def test_another_node_fetches_once_for_all_its_trials(s3, tmp_path, fetched, monkeypatch):
    as_fork(make_llvip(tmp_path / "llvip"), tmp_path / "fork", "yolofuse")
    planned = load_anew(Yolo, upload(s3, tmp_path / "fork", "fork") + "/data.yaml")
    fetched.clear()
    monkeypatch.setenv("ORCHESTRATOR_CACHE", str(tmp_path / "other node"))
    with ThreadPoolExecutor(3) as pool:
        here, *_ = pool.map(on_this_node, [planned] * 3)
    assert len(fetched) == 73
    assert all(pair.ir.source.startswith(str(tmp_path / "other node")) for pair in here.train.pairs)
    assert len(Pack(here.train, 64)) == 18
    monkeypatch.setattr(boto3, "Session", None)  # a later trial does not even list the bucket
    assert on_this_node(planned).training_digest == planned.training_digest


def test_a_worker_waits_out_an_outage_while_it_fetches(s3, tmp_path, fetched, monkeypatch):
    planned = load_anew(Llvip, upload(s3, make_llvip(tmp_path / "llvip"), "waited"))
    monkeypatch.setenv("ORCHESTRATOR_CACHE", str(tmp_path / "other node"))
    fetched.limit = len(fetched) + 5
    threading.Timer(1, setattr, [fetched, "limit", None]).start()
    assert len(Pack(on_this_node(planned).train, 64)) == 18


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("s3://absent/a", "NoSuchBucket"),
        ("s3://pairs/absent", "holds no images"),
        ("s3://pairs/top", "data.root=s3://pairs/top/LLVIP?"),
    ],
)
def test_a_wrong_url_is_refused(s3, command, workspace, url, words):
    upload(s3, make_llvip(workspace.folder / "llvip", train=1, test=1), "top/LLVIP")
    assert_refused(command("check-data", "data=llvip", f"data.root={url}"), workspace, url, words)
