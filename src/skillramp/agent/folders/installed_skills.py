"""Lets `skillramp run` run a skill from the folder that it was installed to."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skillramp.core.skill.layout import SKILLS


@contextmanager
def as_marketplace(root: Path) -> Iterator[Path]:
    """Yields a marketplace of an installed skill and its siblings, which a workflow may call."""
    if not (root / "SKILL.md").is_file():
        yield root
        return
    with tempfile.TemporaryDirectory(prefix="skillramp-") as made:
        Path(made, SKILLS).symlink_to(root.parent)
        yield Path(made)
