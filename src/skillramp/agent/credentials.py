"""Finds a catalog's address and token: in the environment, or as `skillramp login` saved them.

A machine keeps one login for each catalog. The latest is the default, for a command that names no
catalog. Every hook loads this module, so it needs only the standard library.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from skillramp.core.user_folders import config_root


class Credentials(NamedTuple):
    url: str
    token: str | None


def login_file() -> Path:
    return config_root() / "login.json"


def find_credentials(url: str | None = None) -> Credentials | None:
    """Returns the catalog that the user chose, or None. SKILLRAMP_TOKEN wins over a saved token.

    `url` must be the user's own choice. For an address from a project's files, use
    `credentials_for`.
    """
    url = (url or _variable("URL")).strip()
    token = _variable("TOKEN") or None
    if url:
        return Credentials(url, token or _saved_token(url))
    latest = next(iter(saved_logins()), None)
    return Credentials(latest.url, token or latest.token) if latest else None


def credentials_for(url: str) -> Credentials | None:
    """Returns the user's login to a project's catalog, or to their own if the project names none.

    The address comes with a clone, so a catalog that the user has not chosen gives None.
    SKILLRAMP_URL stands in for one that has no saved login, as in CI.
    """
    chosen = find_credentials()
    if not url or (chosen and is_same_address(chosen.url, url)):
        return chosen
    saved = next((each for each in saved_logins() if is_same_address(each.url, url)), None)
    return saved or (chosen if _variable("URL") else None)


def is_same_address(one: str, other: str) -> bool:
    """Ignores a last slash, the host's case, a default port, and a user and password."""
    return _address(one) == _address(other)


def saved_logins() -> list[Credentials]:
    """Returns the logins, latest first."""
    try:
        data = json.loads(login_file().read_bytes())
        logins = (data, *data.get("earlier", ()))
        return [Credentials(each["url"].strip(), each["token"].strip()) for each in logins]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    except (ValueError, KeyError, TypeError, AttributeError):
        from skillramp.core.errors import SkillrampError  # too slow to import for every hook

        raise SkillrampError(f"{login_file()} is damaged: run `skillramp login URL`") from None


def save_logins(logins: Sequence[Credentials]) -> None:
    """Replaces the saved logins with these, latest first. Only the user can read the file."""
    from skillramp.agent.cache import write_atomically  # too slow to import for every hook

    if not logins:
        login_file().unlink(missing_ok=True)
        return
    latest, *earlier = (each._asdict() for each in logins)
    write_atomically(login_file(), json.dumps(latest | {"earlier": earlier}).encode())


def _saved_token(url: str) -> str | None:
    return next((each.token for each in saved_logins() if is_same_address(each.url, url)), None)


def _variable(name: str) -> str:
    return os.environ.get(f"SKILLRAMP_{name}", "").strip()


def _address(url: str) -> object:
    try:
        parts = urlsplit(url.strip())
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        return url
    return parts.scheme, parts.hostname, port, parts.path.rstrip("/"), parts.query
