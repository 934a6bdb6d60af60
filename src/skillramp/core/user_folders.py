"""The user's folders: one for what can be fetched or built again, and one for settings."""

import hashlib
import os
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    chosen = os.environ.get("SKILLRAMP_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("skillramp")


def config_root() -> Path:
    return platformdirs.user_config_path("skillramp")


def cache_entry(kind: str, identity: str) -> Path:
    """Returns the place in the cache for one thing, such as the archive with a given digest."""
    return cache_root() / kind / hashlib.sha256(os.fsencode(identity)).hexdigest()[:40]


def archive_file(digest: str) -> Path:
    return cache_entry("archives", digest).with_suffix(".zip")
