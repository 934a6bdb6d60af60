"""What a user is told about locked and followed skills: their states, and what is wrong."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from skillramp.core import limits
from skillramp.core.errors import InvalidFile
from skillramp.core.skill.agent_skill import NEEDS_STEPS, AgentSkill
from skillramp.core.skill.names import describe_folder_name, folder_name
from skillramp.core.skill.outside_paths import PLUGIN_FILE, outside_paths
from skillramp.core.skill.skill_md import read_skill_md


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
    notes: list[str] = []  # on each SKILL.md that was written, and is not its author's


def describe_change(name: str, skill: AgentSkill) -> str:
    """Returns why a SKILL.md is not as its author wrote it, or ""."""
    why = "; ".join(skill.why_changed)
    return why and f"The SKILL.md of {name} is not as its author wrote it, because {why}."


def advice_about(folders: Mapping[Path, str], root: Path) -> list[str]:
    """Returns warnings about these folders' names, what they lack, and their total size.

    `folders` gives the name of the skill in each.
    """
    found = [f"{text}." for text in map(describe_folder_name, folders.values()) if text]
    found += [text for folder in folders for text in _missing_siblings(folder)]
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
    pages = (
        file for file in (*sorted(folder.rglob("*.md")), folder / PLUGIN_FILE) if file.is_file()
    )
    files = {file.relative_to(folder).as_posix(): file.read_bytes() for file in pages}
    text = files.get("SKILL.md", b"").decode(errors="replace")
    if steps := re.search(rf"(?m)^{NEEDS_STEPS} (.+)\.\r?$", text):
        for step in steps[1].split(", "):
            if not (folder.parent / folder_name(step)).exists():
                yield f"{folder.name} calls {step}, which is not installed beside it."
    for each in (each for each in outside_paths(files) if each.certainty == "certain"):
        if each.needs_plugin:
            yield f"{folder.name} names {each.written}, but is not installed as part of a plugin."
        elif not os.path.lexists(folder.parent / each.target.removeprefix("../")):
            yield f"{folder.name} links to {each.target}, which is not installed beside it."


def _description_sizes(directory: Path) -> Iterator[int]:
    for file in directory.glob("*/SKILL.md"):
        with suppress(OSError, InvalidFile):
            yield len(read_skill_md(file.read_bytes(), "").manifest.data.get("description", ""))
