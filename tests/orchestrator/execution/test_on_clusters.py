"""Studies on Ray clusters of several nodes, with simulated GPUs and a scratch folder for each node."""

import json
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from benchmarks.local.cluster import LocalCluster
from benchmarks.local.processes import family, wait_until
from orchestrator.store.store import Store
from tests.support.blob_studies import write_blob_study
from tests.support.commands import Workspace, is_alive, mlflow_ui, search_ui_runs

pytestmark = pytest.mark.integration
FP32 = "train.precision=fp32"
COMMAND_LISTS = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
NO_SETUP = {f"{name}_commands": [] for name in COMMAND_LISTS} | {
    "auth": {},
    "file_mounts": {},
    "cluster_synced_files": [],
}


@pytest.fixture(scope="module")
def cluster(_s3_server, tmp_path_factory):
    """A head that trains nothing, a node with one GPU and a node with two."""
    environment = _s3_server.environment | {"BLOBS_NOTES": str(tmp_path_factory.mktemp("notes"))}
    with LocalCluster("--num-cpus=0", "--num-gpus=0", environment=environment) as cluster:
        for gpus in (1, 2):
            cluster.add_node(cpus=2 * gpus, gpus=gpus)
        yield cluster


@pytest.fixture
def driver(cluster, workspace):
    workspace.environment = cluster.driver_environment | {"ORCHESTRATOR_STORE": str(workspace.store)}
    return workspace


@contextmanager
def watching_gpus(cluster):
    """Yields the most trials that were seen at once on each GPU, which Blobs notes during each batch."""
    most, done, notes = Counter(), threading.Event(), cluster.environment["BLOBS_NOTES"]

    def watch():
        while not done.wait(0.05):
            for gpu, count in Counter(path.name.partition("@")[0] for path in Path(notes).glob("*@*")).items():
                most[gpu] = max(most[gpu], count)

    (thread := threading.Thread(target=watch)).start()
    try:
        yield most
    finally:
        done.set()
        thread.join()


@pytest.mark.full
def test_a_study_on_s3_uses_every_gpu_and_shares_one_only_when_its_memory_is_known_to_fit(cluster, driver, s3_root):
    study = [write_blob_study(driver, "study", {"one": {"pause": 1.2, "noting": 1}}, seeds=5), f"store={s3_root}", FP32]
    with watching_gpus(cluster) as most:
        alone = driver.sweep(*study)
    assert (alone.status, alone.counts) == (0, {"trained": 5}), alone.out + alone.err
    assert most == {"node2-0": 1, "node3-0": 1, "node3-1": 1}
    assert all(list((cluster.home / node).glob("packs/*/pixels.npy")) for node in ("node2", "node3"))

    (file,) = (s3_root / "paces").files()  # no real GPU is here to measure
    paces = json.loads((s3_root / "paces" / file.name).read())
    paces = {kind: pace | {"memory": {"peak": 8e9, "total": 24e9}} for kind, pace in paces.items()}
    (s3_root / "paces" / file.name).write(json.dumps(paces).encode())
    with watching_gpus(cluster) as most:
        shared = driver.sweep(*study, "seeds=12")
    assert shared.counts == {"trained": 7, "reused": 5}
    assert most == {"node2-0": 2, "node3-0": 2, "node3-1": 2}

    laptop = Workspace(driver.folder)
    laptop.environment["ORCHESTRATOR_CACHE"] = str(driver.folder / "laptop")
    with mlflow_ui(laptop, f"store={s3_root}") as (link, _):
        runs = search_ui_runs(link)
    assert [run["info"]["status"] for run in runs] == ["FINISHED"] * (12 + 1)


@pytest.mark.full
def test_two_overlapping_studies_train_each_shared_trial_once(cluster, driver, root):
    (batches := Path(cluster.environment["BLOBS_NOTES"], "batches")).write_text("")
    arms = {
        name: {"aim": aim, "pause": 0.3, "noting": 1} for name, aim in zip("abcd", (0.2, 0.4, 0.6, 0.8), strict=True)
    }
    studies = [
        write_blob_study(driver, names, {name: arms[name] for name in names}, seeds=2) for names in ("abc", "abd")
    ]
    started = [driver.start(study, f"store={root}", FP32, "--json", f"{study}.json") for study in studies]
    outputs = [process.communicate(timeout=600)[0] for process in started]
    assert [process.returncode for process in started] == [0, 0], outputs
    # Two seeds, of six epochs, of two batches.
    assert Counter(map(float, batches.read_text().split())) == {own["aim"]: 2 * 6 * 2 for own in arms.values()}
    counts = [json.loads((driver.folder / f"{study}.json").read_text())["counts"] for study in studies]
    assert [sum(own[kind] for own in counts) for kind in ("trained", "reused")] == [8, 4]


@pytest.mark.full
def test_a_trial_that_dies_hangs_or_runs_out_of_memory_is_restarted_and_one_with_a_bug_is_not(driver, s3_root):
    faults = ("none", "die_once", "hang_once", "memory_once", "crash")
    study = write_blob_study(driver, "faults", {fault: {"fault": fault} for fault in faults})
    finished = driver.sweep(study, f"store={s3_root}", FP32, "resources.gpus=0.5", "resources.hang_minutes=0.2")
    assert finished.counts == {"trained": 4, "failed": 1}, finished.out + finished.err
    assert len(set(finished.by_trial("weights_digest").values()) - {None}) == 1
    for words in ("die_once seed 0: its worker died", "hang_once seed 0: it hung", "memory_once seed 0: ran out of"):
        assert words in finished.out
    assert "time.sleep(3600)" in finished.err
    assert finished.out.count("crash seed 0: epoch 0/6") == 1
    assert "a bug of the user's" in Store(s3_root).trial(finished.by_trial("key")["crash", 0]).read_state().traceback


@pytest.mark.full
def test_a_trial_goes_on_if_it_cannot_share_its_gpu_or_record_its_step(driver, s3_root):
    faults = ("none", "busy_once", "recording_once")
    study = write_blob_study(driver, "gpu_faults", {fault: {"fault": fault} for fault in faults})
    finished = driver.sweep(study, f"store={s3_root}", FP32, "resources.gpus=0.5")
    assert (finished.status, finished.counts) == (0, {"trained": 3}), finished.out + finished.err
    assert len(set(finished.by_trial("weights_digest").values())) == 1
    assert "busy_once seed 0: its GPU admits one process only" in finished.out
    assert "recording_once seed 0: its step could not be recorded (CUDA error: operation not" in finished.out


def test_a_folder_that_a_node_does_not_share_is_refused_before_launch(cluster, driver):
    driver.store.mkdir()
    hiding = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(driver.store)]
    if subprocess.run([*hiding, "true"]).returncode:
        pytest.skip("a folder cannot be hidden from a node here")
    node = cluster.add_node(cpus=1, gpus=1, wrapper=hiding)
    try:
        refused = driver.sweep(write_blob_study(driver, "study", {"one": {}}), FP32)
    finally:
        cluster.kill_node(node)
    assert (refused.status, refused.err.count("\n")) == (2, 1)
    assert "not all nodes share" in refused.err
    assert [path.name for path in driver.store.iterdir()] == ["store.json"]


@pytest.mark.parametrize("newer", [0, 1], ids=["the autoscaler of ray start", "that of ray up"])
@pytest.mark.full
def test_workers_grow_from_zero_and_go_as_soon_as_no_trial_needs_them(workspace, s3_root, newer):
    head_id = "f" * 51 + "00000"  # as the provider names it
    environment = {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_CLOUD_INSTANCE_ID": head_id}
    environment |= {"RAY_enable_autoscaler_v2": str(newer), "RAY_OVERRIDE_NODE_ID_FOR_TESTING": head_id}
    config = workspace.folder / "autoscaling.yaml"
    cluster = LocalCluster("--num-cpus=0", "--num-gpus=0", f"--autoscaling-config={config}", environment=environment)
    provider = {"type": "fake_multinode", "gcs_address": cluster.address, "launch_multiple": True}
    if newer:  # it would read the provider's defaults, which Ray's wheel lacks
        module = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
        provider |= {"type": "external", "module": module, "head_node_id": head_id}
    provider |= dict.fromkeys(("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"), True)
    types = {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "gpu": {"resources": {"CPU": 1, "GPU": 1, "object_store_memory": 10**8}, "node_config": {}, "max_workers": 3},
    }
    settings = {"cluster_name": "test", "max_workers": 3, "idle_timeout_minutes": 0.05, "upscaling_speed": 100}
    settings |= {"provider": provider, "available_node_types": types, "head_node_type": "ray.head.default"}
    config.write_text(json.dumps(settings | NO_SETUP))

    def workers():
        return sum(is_raylet(process) for process in family(cluster.nodes[0].pid)) - 1

    with cluster:
        workspace.environment = cluster.driver_environment
        arms = {"a": {"aim": 0.2, "pause": 1}, "b": {"aim": 0.4, "pause": 1}, "long": {"pause": 4}}
        assert workers() == 0
        process = workspace.start(write_blob_study(workspace, "study", arms), f"store={s3_root}", FP32)
        wait_until(lambda: workers() == 3 or process.poll() is not None, pause=0.5)
        assert process.poll() is None, process.communicate()
        wait_until(lambda: workers() == 1, pause=0.5)
        assert [bool(Store(s3_root).trial(key).read_state().outcome) for key in (s3_root / "trials").folders()].count(
            False
        ) == 1
        out, err = process.communicate(timeout=300)
        assert process.returncode == 0, out + err
        wait_until(lambda: workers() == 0, pause=0.5)


def is_raylet(process):
    with suppress(psutil.NoSuchProcess):
        return process.name() == "raylet" and is_alive(process)
    return False
