"""A check for the commands that usually run outside a marketplace, such as `install`."""

import os
from pathlib import Path

from skillramp.client.credentials import find_credentials
from skillramp.errors import SkillrampError


def require_catalog(root: Path) -> None:
    """Raises if no catalog is configured, so that a command does not create an empty one."""
    named = find_credentials() or os.environ.get("SKILLRAMP_DB", "").strip()
    if not named and not (root / ".skillramp").is_dir():
        raise SkillrampError(
            "there is no catalog: run `skillramp login URL`, set SKILLRAMP_URL, "
            "or run `skillramp sync` in a marketplace"
        )
