"""Refusing a store or a cache that workers could not use, before anything is launched."""

import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.execution.cluster import cluster_address
from orchestrator.execution.resources import Allocation
from trainables.data.dataset import Split
from trainables.data.pack import check_writable
from trainables.errors import InputError
from trainables.storage.disk import DiskPlace
from trainables.storage.place import Place


def check_outlives_job(store: Place) -> None:
    """Under `--working-dir`, relative paths lead into a copy that Ray deletes."""
    if cluster_address() and isinstance(store, DiskPlace) and "working_dir_files" in store.path.parts:
        raise InputError(
            f"store={store} is inside the job's working directory, which Ray deletes. Give an absolute path."
        )


def check_packs_are_writable(packs: Iterable[tuple[Split, int]]) -> None:
    """On a cluster, each node checks its own cache."""
    if not cluster_address():
        check_writable(packs)


def check_nodes_share(store: Place, allocation: Allocation) -> None:
    """Each node that could take a trial looks for a new file in it. If none is up, the autoscaler starts one."""
    if not cluster_address() or not isinstance(store, DiskPlace):
        return
    here = ray.get_runtime_context().get_node_id()
    nodes = [node for node in ray.nodes() if node["Alive"] and allocation.fits(node["Resources"])]
    places: list[dict[str, Any]] = [
        {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)}
        for node in nodes
        if node["NodeID"] != here
    ]
    if not nodes:
        print("Waiting for a first worker, to check that it shares the store.")
        places = [{"num_cpus": allocation.cpus, "num_gpus": allocation.gpus}]
    with tempfile.NamedTemporaryFile(dir=store.path, prefix=".probe-") as probe:
        path = probe.name
        look = ray.remote(lambda: None if Path(path).exists() else ray.util.get_node_ip_address())
        blind: list[str] = []
        for answer in [look.options(**place).remote() for place in places]:
            with suppress(ray.exceptions.RayError):  # the node has gone meanwhile
                blind += filter(None, [ray.get(answer)])
    if blind:
        raise InputError(
            f"store={store} is on a disk that not all nodes share: {', '.join(sorted(set(blind)))} cannot see it. "
            "Use store=s3://BUCKET/PREFIX, or a folder that every node mounts at the same path."
        )
