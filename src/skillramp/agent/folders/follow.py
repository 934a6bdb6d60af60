"""Decides what happens to each followed folder, and what the engineer and the model are told."""

from collections.abc import Container, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from skillramp.agent.folders.folder import MARKER_FILE, Edits, Folder, Marker
from skillramp.agent.folders.project import Project
from skillramp.agent.folders.report import describe_status, describe_withdrawal
from skillramp.core.atomic_replace import Staging
from skillramp.core.protocol.coding_agents import SkillStanding

if TYPE_CHECKING:
    from skillramp.core.skill.agent_skill import AgentSkill

_WITHDRAWN = ("yanked", "rolled_back")


def needs_release(folder: Folder, digest: str) -> bool:
    return not folder.marker or folder.marker.digest != digest or bool(folder.edits().missing)


def place(
    project: Project,
    folder: Folder,
    name: str,
    held: str | None,
    standing: SkillStanding | None,
    skill: "AgentSkill | None",
) -> tuple[str, str]:
    """Brings a folder to the session's version, unless that would lose someone's work.

    `held` is its version at the check-in, and `skill` the release that it needs, if that arrived.
    Returns what to tell the engineer, and what to tell the model.
    """
    path, shown, edits = folder.path, project.show(folder.path), folder.edits()
    if not folder.marker and folder.files():
        return f"{name} is not followed, because {shown} already exists.", ""
    had, for_user, for_model = folder.version(), "", ""
    if changed := [*edits.changed, *(n for n in edits.added if skill and n in skill.files)]:
        for_user = (
            f"{shown} has local edits ({Edits(changed)}), so it is not updated and its "
            "use is not counted. Delete it to follow the skill again."
        )
    elif not (standing and standing.version and standing.digest):
        if had:
            _swap(folder, None, Marker(name))
            for_model = f"The skill {path.name} was withdrawn. Do not use it."
        cause = "has no version to use" if standing else "is not in the catalog for your token"
        for_user = f"{name} {cause}."
    elif skill:
        version = standing.version
        if needs_release(folder, standing.digest):  # another hook may just have placed it
            _swap(folder, skill, Marker(name, version, standing.digest))
        if had and had != version:
            for_model = (
                f"The skill {path.name} changed from {had} to {version}, and any copy that you "
                f"were given may be the old one. When you use it, follow {path / 'SKILL.md'}."
            )
        if standing.state in _WITHDRAWN:
            for_user = f"You now have {version}."
    return f"{_describe_problem(name, held, standing)} {for_user}".strip(), for_model


def remove_unfollowed(project: Project, directory: Path, followed: Container[str]) -> Iterator[str]:
    """Removes the folders that are no longer listed, and yields a notice for each that stays."""
    markers = directory.glob(f"[!.]*/{MARKER_FILE}") if project.may_write(directory) else ()
    for folder in [Folder(file.parent) for file in markers if file.parent.name not in followed]:
        if (edits := folder.edits()).changed:
            yield f"{project.show(folder.path)} is no longer followed. It stays, because {edits}."
        elif folder.marker and folder.marker.version:
            _swap(folder, None, Marker(folder.marker.name))


def about_locked(project: Project, name: str, version: str, standing: SkillStanding | None) -> str:
    """Returns what a check-in shows to be wrong with a locked skill, which stays as it is."""
    problem = _describe_problem(name, version, standing)
    if standing and standing.state in _WITHDRAWN:
        return f"{problem} Run {project.install_command('--update')}."
    return problem


def _swap(folder: Folder, skill: "AgentSkill | None", marker: Marker) -> None:
    with Staging() as staging:
        folder.swap(staging, skill, marker)


def _describe_problem(name: str, version: str | None, standing: SkillStanding | None) -> str:
    if standing and standing.state in _WITHDRAWN:
        return describe_withdrawal(name, version, standing.reason)
    if standing and standing.state in ("deprecated", "disabled"):
        return f"{describe_status(name, standing.state, standing.replaced_by)}."
    return ""
