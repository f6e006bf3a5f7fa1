"""The private bucket that holds the store. Nothing here deletes it."""

from typing import Any

from botocore.exceptions import ClientError

from orchestrator.cloud.account import Account, error_code, unless_missing
from orchestrator.cloud.changes import Changes, not_ours
from orchestrator.cloud.cluster import Prefix, Setup
from trainables.errors import InputError

PRIVATE: Any = dict.fromkeys(
    ("BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets"), True
)


def plan_bucket(plan: Changes, account: Account, setup: Setup) -> None:
    """It keeps no versions: leases are rewritten every few seconds, and deleted checkpoints should cost nothing."""
    s3, name, cluster = account.s3, setup.bucket, setup.cluster
    try:
        tags = s3.get_bucket_tagging(Bucket=name, ExpectedBucketOwner=cluster.account)["TagSet"]
    except ClientError as error:
        if error_code(error) == "NoSuchTagSet":
            raise not_ours(f"The bucket {name}", "--bucket") from None
        if error_code(error) == "AccessDenied":
            raise InputError(
                f"The bucket {name} is another account's, or you may not read its tags. Give another --bucket."
            ) from None
        if error_code(error) != "NoSuchBucket":
            raise
        plan.add(f"Create the bucket {name}", _create, account, setup)
        blocked = None
    else:
        if not cluster.owns(tags):
            raise not_ours(f"The bucket {name}", "--bucket")
        blocked = unless_missing(
            lambda: s3.get_public_access_block(Bucket=name)["PublicAccessBlockConfiguration"],
            "NoSuchPublicAccessBlockConfiguration",
        )
    if blocked != PRIVATE:
        plan.add(
            f"Block all public access to {name}",
            s3.put_public_access_block,
            Bucket=name,
            PublicAccessBlockConfiguration=PRIVATE,
        )


def check_datasets(plan: Changes, account: Account, setup: Setup) -> None:
    for dataset in setup.datasets:
        if dataset.bucket == setup.bucket and (not dataset.path or dataset.path.startswith(setup.store.path)):
            raise InputError(
                f"The dataset {dataset} overlaps the store, {setup.store}. Give it a folder of its own, such as "
                f"s3://{setup.bucket}/data."
            )
        if not _has_objects(account, dataset):
            plan.notes.append(f"Nothing that you may list is in {dataset}. Upload the dataset before the first study.")


def _create(account: Account, setup: Setup) -> None:
    # Tagged as it is made, so that an interruption cannot leave a bucket that looks like someone else's.
    configuration: Any = {"Tags": setup.cluster.tags}
    if account.region != "us-east-1":  # which S3 refuses to have named
        configuration["LocationConstraint"] = account.region
    account.s3.create_bucket(Bucket=setup.bucket, CreateBucketConfiguration=configuration)
    account.s3.put_bucket_tagging(Bucket=setup.bucket, Tagging={"TagSet": setup.cluster.tags})  # some servers need it


def _has_objects(account: Account, folder: Prefix) -> bool:
    listing = unless_missing(
        lambda: account.s3.list_objects_v2(Bucket=folder.bucket, Prefix=folder.path, MaxKeys=1),
        "NoSuchBucket",
        "AccessDenied",
    )
    return bool(listing and listing.get("Contents"))
