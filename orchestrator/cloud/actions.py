"""Setting a cluster up, and undoing that. Each compares AWS with what is wanted, so either can be run again."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from orchestrator.cloud.account import Account
from orchestrator.cloud.bucket import check_datasets, plan_bucket
from orchestrator.cloud.changes import Changes
from orchestrator.cloud.choices import checked_bucket, checked_datasets, checked_ranges
from orchestrator.cloud.cluster import Cluster, Setup
from orchestrator.cloud.contents import LAUNCHER, contents, instance_types
from orchestrator.cloud.folder import Record, plan_files, read_record
from orchestrator.cloud.instances import LATEST, check_name_is_free, check_offered, find_image, our_instances
from orchestrator.cloud.network import group_id, plan_group, plan_group_removal
from orchestrator.cloud.roles import plan_roles, plan_roles_removal
from orchestrator.planning.layers import command_line_layer
from trainables.errors import InputError


@dataclass(frozen=True)
class Options:
    """From the command line. What is not given is as it was at the last set-up."""

    name: str
    folder: Path
    region: str | None
    ssh_from: list[str]
    bucket: str | None
    vpc: str | None
    image: str | None
    overrides: list[str]
    overwrite: bool
    yes: bool


def set_up(options: Options) -> None:
    last = read_record(options.folder)
    ssh_ranges = checked_ranges(options.ssh_from or last.ssh_ranges)
    given = command_line_layer(options.overrides).values
    # Another dataset does not inherit the last one's root.
    kept = {key: value for key, value in last.site.items() if not (key.startswith("data.") and "data.name" in given)}
    site = {key: value for key, value in (kept | dict(given)).items() if value is not None}
    datasets = checked_datasets(site)
    bucket = checked_bucket(options.bucket) if options.bucket else last.bucket

    account, cluster = _connect(options, last)
    setup = Setup(cluster, bucket or f"{cluster.name}-{cluster.account}-{cluster.region}", ssh_ranges, site, datasets)
    # The image stays as it was unless asked, since `ray up` replaces a head whose image has changed.
    image = find_image(account, options.image or last.image or LATEST)
    chosen = Record(
        name=cluster.name,
        account=cluster.account,
        region=cluster.region,
        bucket=setup.bucket,
        vpc=options.vpc or last.vpc,
        image=image.id,
        ssh_ranges=ssh_ranges,
        site=site,
    )

    def files() -> Changes:
        texts = contents(setup, options.folder, image, group_id(account, cluster) or "to be made")
        plan_files(own := Changes(), options.folder, texts, chosen, overwrite=options.overwrite)
        return own

    check_name_is_free(account, cluster)
    plan = Changes()
    plan_bucket(plan, account, setup)
    plan_roles(plan, account, setup)
    plan_group(plan, account, setup, chosen.vpc)
    check_datasets(plan, account, setup)
    check_offered(plan, account, instance_types())
    if _agreed(cluster, [plan, files()], options.yes):
        plan.carry_out()
        files().carry_out()  # planned again, now that the security group has an id
        print(f"Results will be in store={setup.store}. Start the cluster with:\n  ray up {_launcher(options)}")


def undo(options: Options) -> None:
    last = read_record(options.folder)
    account, cluster = _connect(options, last)
    if left := our_instances(account, cluster):
        raise InputError(
            f"{cluster.name} still has instances: {', '.join(sorted(left))}. Run `ray down {_launcher(options)}`, or "
            "terminate them in the EC2 console. Try again once they are gone."
        )
    plan = Changes()
    plan_group_removal(plan, account, cluster)
    plan_roles_removal(plan, account, cluster)
    bucket = f"The bucket {last.bucket}" if last.bucket else "The bucket"
    plan.notes.append(f"{bucket} stays, with your results. So do Ray's key pair and the files in {options.folder}.")
    if _agreed(cluster, [plan], options.yes):
        plan.carry_out()
        print("Undone.")


def _connect(options: Options, last: Record) -> tuple[Account, Cluster]:
    account = Account(options.region or last.region)
    cluster = account.cluster(options.name)
    if last.name and (last.name, last.account, last.region) != (cluster.name, cluster.account, cluster.region):
        # Its up.yaml may be the only way to take that cluster down.
        raise InputError(
            f"{options.folder} belongs to {last.name} in {last.region} of account {last.account}, and this is "
            f"{cluster.name} in {cluster.region} of account {cluster.account}. Give another --folder."
        )
    return account, cluster


def _agreed(cluster: Cluster, plans: list[Changes], yes: bool) -> bool:
    """Shows the plans, and says whether to go on."""
    changes = [change.description for plan in plans for change in plan.changes]
    print(f"The cluster {cluster.name}, in {cluster.region} of account {cluster.account}:")
    for line in changes or ["Nothing to change"]:
        print(f"  {line}")
    for note in (note for plan in plans for note in plan.notes):
        print(f"Note: {note}")
    if changes and not yes:
        print("Nothing was changed. To do this, add --yes.")
    return yes or not changes


def _launcher(options: Options) -> str:
    return shlex.quote(str(options.folder / LAUNCHER))
