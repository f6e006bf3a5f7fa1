"""The Ray cluster: the caller's, the one that this job was submitted to, or else a private one on this machine."""

import os
import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

import ray
import torch
from ray._private.utils import get_num_cpus

from orchestrator.execution.autoscaler import Shape, node_shapes
from orchestrator.execution.private_cluster import private_cluster
from orchestrator.execution.ray_session import is_caller_session, open_ray_session, reload_auth_token
from orchestrator.execution.resources import NodeType
from orchestrator.planning.forking import is_fork_failure, run_forked
from trainables.data.pack import check_room
from trainables.errors import InputError
from trainables.trial import Trial

GPU_MODEL_PREFIX = "accelerator_type:"  # of the resource that names a node's GPU model

_cleanup = ExitStack()  # run by leave_cluster


def cluster_nodes() -> list[NodeType]:
    """What the cluster has or can grow to. A private one is not started for this."""
    if not cluster_address():
        return [NodeType(get_num_cpus(), torch.cuda.device_count(), count=1)]
    _join()
    alive: list[Shape] = [(node["Resources"], 1) for node in ray.nodes() if node["Alive"]]
    return [NodeType(have.get("CPU", 0), have.get("GPU", 0), count) for have, count in _larger(node_shapes(), alive)]


def list_gpu_models() -> list[str]:
    """Return the models that a trial could get, as far as they are known without starting a node."""
    if not cluster_address():
        # In a child: once this process has initialised CUDA, it can no longer fork to check the user's code.
        return run_forked(_read_local_gpu_models, "Reading the GPUs' names")
    _join()
    # Dead nodes count too, so that keys do not change when the cluster shrinks. `ray.nodes` omits their resources.
    registered_nodes = ray._private.worker.global_worker.gcs_client.get_all_node_info().values()  # type: ignore[attr-defined]
    nodes: list[Mapping[str, float]] = [node.resources_total for node in registered_nodes]
    nodes += [resources for resources, _ in node_shapes()]
    names = {name for resources in nodes if resources.get("CPU") and resources.get("GPU") for name in resources}
    return sorted(name.removeprefix(GPU_MODEL_PREFIX) for name in names if name.startswith(GPU_MODEL_PREFIX))


def leave_cluster() -> None:
    """Disconnect from RAY_ADDRESS if this package connected to it, and forget a private cluster's token."""
    _cleanup.close()


def check_room_for(trials: Iterable[Trial]) -> None:
    """Where they all run on this machine. On a cluster, each node checks its own disk."""
    if not cluster_address():
        check_room(pack for trial in trials for pack in trial.packs())


def running_cluster() -> AbstractContextManager[None]:
    """Leaving it ends this command's trials, and a private cluster with them."""
    if cluster_address():
        return _joined()
    (node,) = cluster_nodes()
    _cleanup.callback(reload_auth_token)  # not at shutdown: Ray aborts if a request in flight finds no token
    return private_cluster(int(node.cpus), int(node.gpus))


def is_node_lost(node_id: str) -> bool:
    """A trial's death is known some seconds before Ray gives its node up, so that is asked too."""
    for node in ray.nodes():
        if node["NodeID"] == node_id:
            if node["Alive"]:
                with (
                    suppress(OSError),
                    socket.create_connection((node["NodeManagerAddress"], node["NodeManagerPort"]), 2),
                ):
                    return False
            return True
    return False


def cluster_address() -> str:
    """Empty if the cluster is a private one."""
    if is_caller_session():
        if ray.util.client.ray.is_connected():
            raise InputError(
                "This process is connected through Ray Client (ray://), which cannot run a study. "
                "Call ray.shutdown() to run on this machine, or use `ray job submit`."
            )
        return str(ray.get_runtime_context().gcs_address)
    # Ray sets this for a submitted job. A bare `ray.init()` would also pick up the address of a head that has died.
    address = os.environ.get("RAY_ADDRESS", "")
    return "" if address == "local" else address


def _read_local_gpu_models() -> list[str]:
    try:
        return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    except (RuntimeError, AssertionError) as error:
        if is_fork_failure(error):
            raise
        return []  # a trial reports a GPU that torch cannot use


def _larger(*views: list[Shape]) -> list[Shape]:
    return max(views, key=lambda view: sum(count * have.get("CPU", 0) for have, count in view))


def _join() -> None:
    if ray.is_initialized():
        return
    address = cluster_address()
    remedy = "Use `ray job submit`, or unset RAY_ADDRESS to run on this machine."
    if "://" in address:
        raise InputError(f"RAY_ADDRESS={address} is where jobs are submitted, not where they run. {remedy}")
    try:
        host, _, port = address.rpartition(":")
        if port.isdigit():  # Ray itself would keep trying for many minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        _cleanup.enter_context(open_ray_session(address=address))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot join the Ray cluster at RAY_ADDRESS={address}: {error}. {remedy}") from None


@contextmanager
def _joined() -> Iterator[None]:
    _join()
    try:
        yield
    finally:
        leave_cluster()
