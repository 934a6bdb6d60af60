"""Finds the catalog's address and token: in the environment, or as `skillramp login` saved them."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from skillramp.core.user_folders import config_root


class Credentials(NamedTuple):
    url: str
    token: str | None


def login_file() -> Path:
    return config_root() / "login.json"


def find_credentials(url: str | None = None) -> Credentials | None:
    """Returns None if no server is chosen. A saved token goes only to its own address."""
    url = (url or os.environ.get("SKILLRAMP_URL", "")).strip()
    token = os.environ.get("SKILLRAMP_TOKEN", "").strip() or None
    if url and token:
        return Credentials(url, token)
    saved = saved_login()
    if saved and not url:
        return Credentials(saved.url, token or saved.token)
    if not url:
        return None
    return Credentials(url, saved.token if saved and url.rstrip("/") == saved.url else None)


def saved_login() -> Credentials | None:
    try:
        data = json.loads(login_file().read_bytes())
        return Credentials(data["url"].strip(), data["token"].strip())
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    except (ValueError, KeyError, TypeError, AttributeError):
        from skillramp.core.errors import SkillrampError  # too slow to import for every hook

        raise SkillrampError(f"{login_file()} is damaged: run `skillramp login URL`") from None
