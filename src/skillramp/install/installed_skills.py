"""Running a skill from wherever it was installed."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skillramp.package.layout import SKILLS


@contextmanager
def as_marketplace(root: Path) -> Iterator[Path]:
    """An installed folder stands for itself and its neighbours, which a workflow may call."""
    if not (root / "SKILL.md").is_file():
        yield root
        return
    with tempfile.TemporaryDirectory(prefix="skillramp-") as made:
        Path(made, SKILLS).symlink_to(root.parent)
        yield Path(made)
