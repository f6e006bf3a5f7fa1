"""The machines: their image, whether the region has their types, and which of them exist now."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from orchestrator.cloud.account import Account, unless_missing
from orchestrator.cloud.changes import Changes
from orchestrator.cloud.cluster import RAY_CLUSTER_TAG, Cluster
from orchestrator.cloud.network import group_id
from trainables.errors import InputError

LATEST = "latest"
# Where AWS publishes, in each region, its newest Ubuntu 24.04 with NVIDIA's driver.
LATEST_IMAGE = "/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id"
NOT_TERMINATED = ["pending", "running", "shutting-down", "stopping", "stopped"]


@dataclass(frozen=True)
class Image:
    id: str
    root_device: str


def find_image(account: Account, wanted: str) -> Image:
    if wanted == LATEST:
        published = unless_missing(lambda: account.ssm.get_parameter(Name=LATEST_IMAGE), "ParameterNotFound")
        if not published:
            raise InputError(
                f"AWS publishes no Deep Learning Base GPU AMI for Ubuntu 24.04 in {account.region}. Give --image, "
                "with an image that has Python 3.12, pip and NVIDIA's driver."
            )
        wanted = published["Parameter"]["Value"]
    missing = (f"InvalidAMIID.{reason}" for reason in ("NotFound", "Malformed", "Unavailable"))
    if not (found := unless_missing(lambda: account.ec2.describe_images(ImageIds=[wanted])["Images"], *missing)):
        raise InputError(f"{account.region} has no image {wanted}. Give another --image, or --image {LATEST}.")
    return Image(wanted, found[0]["RootDeviceName"])


def check_offered(plan: Changes, account: Account, types: Collection[str]) -> None:
    offers = account.ec2.describe_instance_type_offerings(Filters=[{"Name": "instance-type", "Values": list(types)}])
    if missing := sorted(set(types) - {offer["InstanceType"] for offer in offers["InstanceTypeOfferings"]}):
        plan.notes.append(f"{account.region} has no {', '.join(missing)}. Choose other types in up.yaml.")


def check_name_is_free(account: Account, cluster: Cluster) -> None:
    """`ray up` would take over another Ray cluster of this name, and the head's role could terminate it."""
    if others := _instances(account, f"tag:{RAY_CLUSTER_TAG}", cluster.name) - our_instances(account, cluster):
        raise InputError(
            f"Another Ray cluster in {cluster.region} is called {cluster.name} ({min(others)}). Give another --name."
        )


def our_instances(account: Account, cluster: Cluster) -> set[str]:
    group = group_id(account, cluster)
    return _instances(account, "instance.group-id", group) if group else set()


def _instances(account: Account, key: str, value: str) -> set[str]:
    filters: Any = [{"Name": key, "Values": [value]}, {"Name": "instance-state-name", "Values": NOT_TERMINATED}]
    pages = account.ec2.get_paginator("describe_instances").paginate(Filters=filters)
    return set(pages.search("Reservations[].Instances[].InstanceId"))
