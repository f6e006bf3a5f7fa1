"""Content digests, from which keys and random seeds derive."""

import hashlib
import json


def digest_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest(*parts: object) -> str:
    """A digest of JSON-like values that ignores the order of mappings."""
    return digest_bytes(json.dumps(parts, sort_keys=True, allow_nan=False).encode())


def derive_seed(seed: int, *purpose: str | int) -> int:
    """An independent seed for each purpose, so that one use of randomness never shifts another."""
    return int(digest(seed, *purpose)[:15], 16)
