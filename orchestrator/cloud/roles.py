"""The head's and the workers' roles, each in an instance profile of the same name."""

import json
from typing import Any

from orchestrator.cloud.account import Account, unless_missing
from orchestrator.cloud.changes import Changes, not_ours
from orchestrator.cloud.cluster import NODE_KINDS, Cluster, Setup
from orchestrator.cloud.policies import TRUST, policy
from trainables.errors import InputError

POLICY = "rgbt-orchestrator"
SPOT = "spot.amazonaws.com"
MISSING = "NoSuchEntity"


def plan_roles(plan: Changes, account: Account, setup: Setup) -> None:
    iam, tags = account.iam, setup.cluster.tags
    for kind in NODE_KINDS:
        name = setup.cluster.role(kind)
        role, profile = _find(account, name)
        for found, what in ((role, "role"), (profile, "instance profile")):
            if found and not setup.cluster.owns(found.get("Tags")):
                raise not_ours(f"The {what} {name}")
        if not role:
            trust = json.dumps(TRUST)
            plan.add(
                f"Create the role {name}", iam.create_role, RoleName=name, AssumeRolePolicyDocument=trust, Tags=tags
            )
        if _stored_policy(account, name) != (wanted := policy(setup, kind)):
            rights = [f"use {setup.store}", *(f"read {dataset}" for dataset in setup.datasets)]
            rights += ["launch and terminate this cluster's instances"] if kind == "head" else []
            plan.add(
                f"Let {name} {', '.join(rights)}",
                iam.put_role_policy,
                RoleName=name,
                PolicyName=POLICY,
                PolicyDocument=json.dumps(wanted),
            )
        if not profile:
            plan.add(
                f"Create the instance profile {name}", iam.create_instance_profile, InstanceProfileName=name, Tags=tags
            )
        if not profile or not profile["Roles"]:
            plan.add(
                f"Put {name} in its profile", iam.add_role_to_instance_profile, InstanceProfileName=name, RoleName=name
            )

    # An account's first spot request makes this role, if the caller may make roles. The head may not.
    if (
        not iam.get_paginator("list_roles")
        .paginate(PathPrefix=f"/aws-service-role/{SPOT}/")
        .build_full_result()["Roles"]
    ):
        plan.add(
            "Create the account's service-linked role for spot", iam.create_service_linked_role, AWSServiceName=SPOT
        )


def plan_roles_removal(plan: Changes, account: Account, cluster: Cluster) -> None:
    iam = account.iam
    for name in map(cluster.role, NODE_KINDS):
        role, profile = _find(account, name)
        if profile and cluster.owns(profile.get("Tags")):
            for held in profile["Roles"]:
                plan.add(
                    f"Take {held['RoleName']} out of its profile",
                    iam.remove_role_from_instance_profile,
                    InstanceProfileName=name,
                    RoleName=held["RoleName"],
                )
            plan.add(f"Delete the instance profile {name}", iam.delete_instance_profile, InstanceProfileName=name)
        elif profile:
            plan.notes.append(f"The instance profile {name} was not made for this cluster, and stays.")
        if role and cluster.owns(role.get("Tags")):
            inline = iam.list_role_policies(RoleName=name)["PolicyNames"]
            attached = [own["PolicyName"] for own in iam.list_attached_role_policies(RoleName=name)["AttachedPolicies"]]
            if added := [*attached, *(own for own in inline if own != POLICY)]:
                raise InputError(f"The role {name} has policies of your own: {', '.join(added)}. Remove them first.")
            if inline:
                plan.add(f"Delete the policy of {name}", iam.delete_role_policy, RoleName=name, PolicyName=POLICY)
            plan.add(f"Delete the role {name}", iam.delete_role, RoleName=name)
        elif role:
            plan.notes.append(f"The role {name} was not made for this cluster, and stays.")


def _find(account: Account, name: str) -> tuple[Any, Any]:
    return (
        unless_missing(lambda: account.iam.get_role(RoleName=name)["Role"], MISSING),
        unless_missing(lambda: account.iam.get_instance_profile(InstanceProfileName=name)["InstanceProfile"], MISSING),
    )


def _stored_policy(account: Account, role: str) -> object:
    return unless_missing(
        lambda: account.iam.get_role_policy(RoleName=role, PolicyName=POLICY)["PolicyDocument"], MISSING
    )
