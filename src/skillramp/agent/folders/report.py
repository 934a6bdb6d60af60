"""What a user is told about locked and followed skills: their states, and what is wrong."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from skillramp.core import limits
from skillramp.core.errors import InvalidFile
from skillramp.core.skill.agent_skill import NEEDS_STEPS
from skillramp.core.skill.names import folder_name
from skillramp.core.skill.skill_md import read_skill_md

# A Markdown link that climbs out of its folder, or such a path to a SKILL.md in running text.
_PARENT_PATH = r"(?<=\]\()\.\./[\w./-]{1,200}|(?<![\w./])\.\./[\w./-]{1,200}/SKILL\.md"


class FolderRow(Struct):
    name: str
    version: str
    range: str
    folder: str
    state: str


class FolderReport(Struct):
    """What `install` or `connect` did or found."""

    skills: list[FolderRow] = []
    warnings: list[str] = []
    errors: list[str] = []  # these make the command exit 1


def advice_about(folders: Sequence[Path], root: Path) -> list[str]:
    """Returns warnings about what these skills need of each other, and about their total size."""
    found = [text for folder in folders for text in _missing_siblings(folder)]
    for directory in dict.fromkeys(path.parent for path in folders):
        sizes = list(_description_sizes(directory))
        if sum(sizes) > limits.FOLDER_DESCRIPTION_CHARS:
            shown = directory.relative_to(root) if directory.is_relative_to(root) else directory
            found.append(
                f"The {len(sizes):,} skills in {shown} put {sum(sizes):,} characters of "
                "descriptions into every conversation. Keep only those that you need here, "
                "or let the agent search for skills through `skillramp mcp`."
            )
    return list(dict.fromkeys(found))


def _missing_siblings(folder: Path) -> Iterator[str]:
    for file in sorted(folder.rglob("*.md")):
        text = file.read_text(errors="replace") if file.is_file() else ""
        steps = re.search(rf"(?m)^{NEEDS_STEPS} (.+)\.$", text)
        if steps and file == folder / "SKILL.md":
            for step in steps[1].split(", "):
                if not (folder.parent / folder_name(step)).exists():
                    yield f"{folder.name} calls {step}, which is not installed beside it."
        for link in re.findall(_PARENT_PATH, text):
            target = posixpath.normpath(file.parent.relative_to(folder) / link)
            if target.startswith("../") and not (folder.parent / target[3:]).exists():
                yield f"{folder.name} links to {target}, which is not installed beside it."


def _description_sizes(directory: Path) -> Iterator[int]:
    for file in directory.glob("*/SKILL.md"):
        with suppress(OSError, InvalidFile):
            yield len(read_skill_md(file.read_bytes(), "").manifest.data.get("description", ""))
