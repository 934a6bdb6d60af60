"""For the commands that people mostly run in a project that is no marketplace."""

import os
from pathlib import Path

from skillramp.errors import SkillrampError


def require_catalog(root: Path) -> None:
    """Without this they would leave an empty database there, and say that it is empty."""
    named = any(os.environ.get(f"SKILLRAMP_{name}", "").strip() for name in ("URL", "DB"))
    if not named and not (root / ".skillramp").is_dir():
        raise SkillrampError(
            "there is no catalog: set SKILLRAMP_URL, or run `skillramp sync` in a marketplace"
        )
