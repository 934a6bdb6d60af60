"""The user's folders: one for what can be fetched or built again, and one for settings."""

import hashlib
import os
import sys
from pathlib import Path


def cache_root() -> Path:
    chosen = os.environ.get("SKILLRAMP_CACHE")
    return Path(chosen).absolute() if chosen else _user_folder("cache", "Caches")


def config_root() -> Path:
    return _user_folder("config", "Application Support")


def _user_folder(kind: str, on_macos: str) -> Path:
    """Returns what platformdirs does. Where hooks run, it saves them the time to import that."""
    if sys.platform == "win32":
        import platformdirs

        return Path(getattr(platformdirs, f"user_{kind}_dir")("skillramp"))
    if (chosen := Path(os.environ.get(f"XDG_{kind.upper()}_HOME", ""))).is_absolute():
        return chosen / "skillramp"
    usual = f"Library/{on_macos}" if sys.platform == "darwin" else f".{kind}"
    return Path.home() / usual / "skillramp"


def cache_entry(kind: str, identity: str) -> Path:
    """Returns the place in the cache for one thing, such as the archive with a given digest."""
    return cache_root() / kind / hashlib.sha256(os.fsencode(identity)).hexdigest()[:40]


def archive_file(digest: str) -> Path:
    return cache_entry("archives", digest).with_suffix(".zip")
