"""Locates the user's cache folder."""

import os
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    chosen = os.environ.get("SKILLRAMP_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("skillramp")
