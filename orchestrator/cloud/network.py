"""The security group: SSH from the user's ranges, and anything between the cluster's own nodes."""

from typing import Any

from orchestrator.cloud.account import Account
from orchestrator.cloud.changes import Changes, not_ours
from orchestrator.cloud.cluster import Cluster, Setup
from trainables.errors import InputError

OUR_RULE = "SSH, from orchestrator cloud --ssh-from"  # a rule's description, which tells ours from the user's


def plan_group(plan: Changes, account: Account, setup: Setup, vpc: str | None) -> None:
    cluster = setup.cluster
    groups = _named_groups(account, cluster)
    if any(not cluster.owns(group.get("Tags")) for group in groups):
        raise not_ours(f"The security group {cluster.label}")
    if not groups:
        vpc = _usable_vpc(account, vpc)
        plan.add(f"Create the security group {cluster.label} in {vpc}", _create, account, cluster, vpc)
    elif vpc and vpc != groups[0]["VpcId"]:
        raise InputError(f"{cluster.name} is set up in {groups[0]['VpcId']}. To move it to {vpc}, use --undo first.")

    rules = _inbound_rules(account, groups[0]["GroupId"]) if groups else []
    between_nodes = [rule for rule in rules if _is_between_nodes(rule)]
    if not between_nodes:
        plan.add("Let the cluster's nodes reach each other", _admit_nodes, account, cluster)
    for source in setup.ssh_ranges:
        if not any(_ssh_source(rule) == source for rule in rules):
            plan.add(f"Open SSH to {source}", _admit_ssh, account, cluster, source)
    for rule in rules:
        if rule in between_nodes or _ssh_source(rule) in setup.ssh_ranges:
            continue
        if rule.get("Description") == OUR_RULE:
            plan.add(
                f"Close SSH to {_ssh_source(rule)}",
                account.ec2.revoke_security_group_ingress,
                GroupId=rule["GroupId"],
                SecurityGroupRuleIds=[rule["SecurityGroupRuleId"]],
            )
        else:
            source = rule.get("CidrIpv4") or rule.get("CidrIpv6") or "other machines"
            plan.notes.append(
                f"The rule {rule['SecurityGroupRuleId']} of {cluster.label} admits {source}. This command did not make "
                "it, so it stays: delete it unless you need it."
            )


def plan_group_removal(plan: Changes, account: Account, cluster: Cluster) -> None:
    for group in _named_groups(account, cluster):
        if cluster.owns(group.get("Tags")):
            plan.add(
                f"Delete the security group {cluster.label}",
                account.ec2.delete_security_group,
                GroupId=group["GroupId"],
            )
        else:
            plan.notes.append(f"The security group {cluster.label} was not made for this cluster, and stays.")


def group_id(account: Account, cluster: Cluster) -> str | None:
    return next(
        (group["GroupId"] for group in _named_groups(account, cluster) if cluster.owns(group.get("Tags"))), None
    )


def _named_groups(account: Account, cluster: Cluster) -> list[Any]:
    named: Any = [{"Name": "group-name", "Values": [cluster.label]}]
    return account.ec2.describe_security_groups(Filters=named)["SecurityGroups"]


def _inbound_rules(account: Account, group: str) -> list[Any]:
    pages = account.ec2.get_paginator("describe_security_group_rules").paginate(
        Filters=[{"Name": "group-id", "Values": [group]}]
    )
    return [rule for page in pages for rule in page["SecurityGroupRules"] if not rule["IsEgress"]]


def _is_between_nodes(rule: Any) -> bool:
    return rule["IpProtocol"] == "-1" and rule.get("ReferencedGroupInfo", {}).get("GroupId") == rule["GroupId"]


def _ssh_source(rule: Any) -> str | None:
    is_ssh = (rule["IpProtocol"], rule.get("FromPort"), rule.get("ToPort")) == ("tcp", 22, 22)
    return rule.get("CidrIpv4") if is_ssh else None


def _usable_vpc(account: Account, vpc: str | None) -> str:
    wanted: Any = {"Name": "vpc-id", "Values": [vpc]} if vpc else {"Name": "is-default", "Values": ["true"]}
    if not (found := account.ec2.describe_vpcs(Filters=[wanted])["Vpcs"]):
        raise InputError(f"{account.region} has no {vpc or 'default VPC'}. Name one of its VPCs with --vpc.")
    vpc = found[0]["VpcId"]
    subnets = account.ec2.describe_subnets(Filters=[{"Name": "vpc-id", "Values": [vpc]}])["Subnets"]
    if not any(subnet["MapPublicIpOnLaunch"] for subnet in subnets):
        raise InputError(f"No subnet of {vpc} gives public addresses, which `ray up` needs. Name another with --vpc.")
    return vpc


def _create(account: Account, cluster: Cluster, vpc: str) -> None:
    account.ec2.create_security_group(
        GroupName=cluster.label,
        Description=f"The nodes of the Ray cluster {cluster.name}",
        VpcId=vpc,
        TagSpecifications=[{"ResourceType": "security-group", "Tags": cluster.tags}],
    )
    # EC2 may not list a new group at once.
    account.ec2.get_waiter("security_group_exists").wait(Filters=[{"Name": "group-name", "Values": [cluster.label]}])


def _admit_nodes(account: Account, cluster: Cluster) -> None:
    group = str(group_id(account, cluster))
    account.ec2.authorize_security_group_ingress(
        GroupId=group, IpPermissions=[{"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group}]}]
    )


def _admit_ssh(account: Account, cluster: Cluster, source: str) -> None:
    rule: Any = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22}
    rule["IpRanges"] = [{"CidrIp": source, "Description": OUR_RULE}]
    account.ec2.authorize_security_group_ingress(GroupId=str(group_id(account, cluster)), IpPermissions=[rule])
