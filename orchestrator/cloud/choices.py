"""Checking what the user gave, before AWS is asked anything."""

import re
from collections.abc import Mapping, Sequence
from ipaddress import ip_network
from typing import Any

from orchestrator.cloud.cluster import Prefix
from orchestrator.planning.arms import resolve_data
from orchestrator.planning.knobs import check_exists, check_spelling
from orchestrator.planning.layers import COMMAND_LINE, Layer
from orchestrator.planning.run_settings import Locations, RunSettings, read_run_settings
from trainables.data.bucket import is_url
from trainables.data.folder_reader import FolderReader
from trainables.data.tree import YAML
from trainables.errors import InputError
from trainables.storage.s3 import BUCKET, SCHEME

NAME = re.compile(r"[a-z][a-z0-9-]{0,22}[a-z0-9]")  # short enough for a bucket's name, with the account and region
WIDEST_RANGE = 16  # bits; a whole university
NOT_ON_THE_INTERNET = ("0.0.0.0/8", "10.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16")
RANGE_REMEDY = "Give your public IPv4 address or your network's range, as in --ssh-from 203.0.113.0/24."


def checked_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise InputError(f"--name {name} should be 2 to 24 small letters, digits and hyphens, as in night-runs.")
    return name


def checked_bucket(bucket: str) -> str:
    if not BUCKET.fullmatch(bucket):
        raise InputError(f"--bucket {bucket} should be a bare name of 3 to 63 small letters, digits, dots and hyphens.")
    return bucket


def checked_ranges(given: Sequence[str]) -> tuple[str, ...]:
    if not given:
        raise InputError(f"--ssh-from is missing: it says who may reach the nodes. {RANGE_REMEDY}")
    return tuple(sorted({_checked_range(part.strip()) for text in given for part in text.split(",")}))


def checked_datasets(site: Mapping[str, Any]) -> tuple[Prefix, ...]:
    """The folders that the nodes will read under these settings."""
    if taken := sorted(site.keys() & Locations.names()):
        raise InputError(f"{taken[0]} is set by this command. Leave it out; --bucket names the store's bucket.")
    if "data.name" not in site:
        raise InputError("No dataset is given. Add one, as in data=llvip data.root=s3://BUCKET/LLVIP, or data=demo.")
    layer = Layer(COMMAND_LINE, site)
    check_spelling(layer, RunSettings.names(), with_spaces=False)
    check_exists(layer)
    read_run_settings([layer])
    readers = [reader for _, reader, _ in resolve_data([layer]) if isinstance(reader, FolderReader)]
    return tuple(dict.fromkeys(_folder_of(reader.root) for reader in readers))


def _checked_range(text: str) -> str:
    try:
        network = ip_network(text, strict=False)
    except ValueError:
        raise InputError(f"--ssh-from '{text}' is not an address or a range. {RANGE_REMEDY}") from None
    if network.version != 4:
        raise InputError(f"--ssh-from {text} is IPv6, and Ray reaches the head over IPv4. {RANGE_REMEDY}")
    if network.prefixlen < WIDEST_RANGE:
        raise InputError(
            f"--ssh-from {text} would open SSH to {network.num_addresses:,} addresses, and the widest range allowed is "
            f"/{WIDEST_RANGE}. {RANGE_REMEDY}"
        )
    if any(network.overlaps(ip_network(local)) for local in NOT_ON_THE_INTERNET):
        raise InputError(f"--ssh-from {text} is a local address, which AWS would never see. {RANGE_REMEDY}")
    return str(network)


def _folder_of(root: str | None) -> Prefix:
    if not root:
        raise InputError("data.root is not set. Add data.root=s3://BUCKET/FOLDER.")
    bucket, _, path = root[len(SCHEME) :].rstrip("/").partition("/")
    if not is_url(root) or not BUCKET.fullmatch(bucket):
        raise InputError(f"data.root={root} is not in S3, so the nodes cannot read it. Give s3://BUCKET/FOLDER.")
    if path.lower().endswith(YAML):  # it comes with the folder that it is in
        path = path.rpartition("/")[0]
    return Prefix(bucket, f"{path}/" if path else "")
