"""Decides what happens to each followed folder, and what the engineer is told.

A hook loads this module for every prompt, so it imports only the standard library.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NotRequired, TypedDict

from skillramp.agent.folders.folder import (
    MARKER_FILE,
    Edits,
    Folder,
    Marker,
    make_writable,
    set_aside,
)
from skillramp.agent.folders.project import Project
from skillramp.core.skill.names import FOLDER_FORMAT
from skillramp.core.user_folders import config_root

if TYPE_CHECKING:
    from skillramp.core.judge import Judge
    from skillramp.core.skill.agent_skill import AgentSkill

_INSTALL_ENDS_WITHIN_S = 600


class Standing(TypedDict):
    """The protocol's `SkillStanding` as plain JSON, since a hook has no time to load msgspec."""

    name: str
    version: str | None
    digest: str | None
    state: str
    reason: str | None
    replaced_by: str | None
    successor: str | None
    judge: NotRequired["Judge | None"]


def is_withdrawn(standing: Standing | None) -> bool:
    return standing is not None and standing["state"] in ("yanked", "rolled_back")


def followed_folders(directory: Path) -> list[Folder]:
    """Returns the folders that hold a version of a followed skill, listed or not."""
    try:
        folders = [Folder(each) for each in sorted(directory.iterdir())]
    except OSError:
        return []
    return [each for each in folders if each.marker and each.marker.version]


def is_someone_elses(folder: Folder) -> bool:
    """Whether it holds a locked skill, or something of the user's."""
    try:
        return not folder.marker and bool(folder.files())
    except OSError:
        return True


def needs_release(folder: Folder, digest: str | None, is_thorough: bool) -> bool:
    """Whether a folder has another release, or lacks a file. Without SKILL.md it is half done.

    A thorough look also finds a folder of an earlier format, which is then written again.
    """
    if not folder.marker or folder.marker.digest != digest:
        return True
    if is_thorough and folder.marker.folder_format in range(FOLDER_FORMAT):
        return True
    names = folder.marker.hashes if is_thorough else ["SKILL.md"]
    return not all(os.path.lexists(f"{folder.path}/{name}") for name in names)


def place(
    project: Project, folder: Folder, standing: Standing, skill: "AgentSkill", must_go: bool
) -> str:
    """Puts a release in a folder. Returns why not, if that would disturb someone's work.

    With `must_go`, the version that is there is withdrawn, and edits are set aside.
    """
    if not must_go and (edits := folder.edits_since_placed(skill.files)).hold_work:
        return describe_edits(project, folder, edits)
    marker = Marker(standing["name"], standing["version"] or "", standing["digest"] or "")
    folder.path.parent.resolve().mkdir(parents=True, exist_ok=True)  # it may be a link to nothing
    folder.rewrite(marker, skill, edits_folder(project, folder.path, folder.version()))
    return ""


def remove(project: Project, folder: Folder, must_go: bool) -> str:
    """Takes a skill out of its folder. Returns why not, if it is edited and may stay."""
    if not must_go and (changed := folder.edits_since_placed().changed):
        shown = project.show(folder.path)
        return f"{shown} is no longer followed. It stays, because {Edits(changed)}."
    if folder.marker:
        keep = edits_folder(project, folder.path, folder.version())
        folder.rewrite(Marker(folder.marker.name), None, keep)
    return ""


def edits_folder(project: Project, folder: Path, version: str) -> Path:
    """Returns where the edits of a withdrawn version are kept. No agent looks for skills there."""
    beside = folder.parent.parent / "skillramp-edits"
    name = re.sub(r"[^\w.+-]", "-", f"{folder.name}-{version}")[:200]
    # A marker, its "edits" and a link to where they should go can all come with a clone.
    is_linked = beside.is_symlink() or (beside / name).is_symlink()
    parent = beside if beside.exists() else beside.parent
    is_usable = project.may_write(beside) and os.access(parent, os.W_OK, effective_ids=True)
    return (beside if is_usable and not is_linked else config_root() / "edits") / name


def clear_interrupted_swaps(project: Project, directory: Path) -> Iterator[str]:
    """Moves away what a killed swap left, which may hold a live SKILL.md and the user's files."""
    for left in directory.glob(".skillramp-*/"):
        with suppress(OSError), ExitStack() as modes:
            is_old = abs(time.time() - left.lstat().st_mtime) > _INSTALL_ENDS_WITHIN_S
            was_followed = any(left.glob(f"*/{MARKER_FILE}"))
            if left.is_symlink() or not (is_old or was_followed):
                continue
            make_writable(directory.resolve(), modes)
            for file in left.glob("*/SKILL.md"):
                if not file.parent.is_symlink():
                    make_writable(file.parent, modes)
                    file.rename(file.with_name("SKILL.md.edited"))
            keep = edits_folder(project, directory / "interrupted", "updates")
            set_aside(left, keep, left.name.removeprefix("."))
            yield f"the files of an interrupted update were moved to {project.show(keep)}."


def describe_edits(project: Project, folder: Folder, edits: Edits) -> str:
    return (
        f"{project.show(folder.path)} has local edits ({edits._replace(missing=())}), so it is not "
        "updated and its use is not counted. Delete it to follow the skill again."
    )


def describe_withdrawal(name: str, version: str | None, yanked: str | None) -> str:
    """Returns a sentence on a release that was yanked for this reason, or else rolled back."""
    what = "was rolled back" if yanked is None else f"is yanked: {yanked.rstrip('.')}"
    return f"{name} {version} {what}."


def describe_status(name: str, status: str, replaced_by: str | None) -> str:
    return f"{name} is {status}" + (f": use {replaced_by}" if replaced_by else "")


def describe_problem(version: str | None, standing: Standing | None) -> str:
    """Returns what a check-in shows to be wrong with a held version, or ""."""
    if standing and is_withdrawn(standing):
        return describe_withdrawal(standing["name"], version, standing["reason"])
    if standing and standing["state"] in ("deprecated", "disabled"):
        return f"{describe_status(standing['name'], standing['state'], standing['replaced_by'])}."
    return ""
