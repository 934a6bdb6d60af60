"""Decides what happens to each followed folder, and what the engineer and the model are told."""

from collections.abc import Container, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from skillramp.agent.folders.folder import (
    MARKER_FILE,
    Edits,
    Marker,
    find_edits,
    list_files,
    read_marker,
    swap,
)
from skillramp.agent.folders.project import Project
from skillramp.agent.folders.report import describe_status, describe_withdrawal
from skillramp.core.atomic_replace import Staging
from skillramp.core.protocol.coding_agents import SkillStanding

if TYPE_CHECKING:
    from skillramp.core.skill.agent_skill import AgentSkill

_WITHDRAWN = ("yanked", "rolled_back")


class Messages(Struct):
    for_user: list[str] = []
    for_model: dict[str, str] = {}  # by the folder that changed


class Followed(Struct):
    """A followed skill after a check-in. `standing` is None if the catalog does not show it."""

    name: str
    path: Path
    held_version: str | None
    standing: SkillStanding | None
    skill: "AgentSkill | None" = None  # set if the folder needs its release, and that has arrived


def needs_release(path: Path, digest: str) -> bool:
    marker = read_marker(path)
    return not marker or marker.digest != digest or bool(find_edits(path, marker.hashes).missing)


def place(project: Project, followed: Followed, messages: Messages) -> None:
    """Brings one folder to the session's version, unless that would lose someone's work."""
    name, path, standing, skill = followed.name, followed.path, followed.standing, followed.skill
    marker, shown = read_marker(path), project.show(path)
    if marker is None and list_files(path):
        messages.for_user.append(f"{name} is not followed, because {shown} already exists.")
        return
    had = marker.version if marker else ""
    edits = find_edits(path, marker.hashes) if marker else Edits()
    in_the_way = [each for each in edits.added if skill and each in skill.files]
    problem = standing and _describe_problem(name, followed.held_version, standing)
    sentences = [problem] if problem else []

    if changed := [*edits.changed, *in_the_way]:
        sentences.append(
            f"{shown} has local edits ({Edits(changed)}), so it is not updated and its "
            "use is not counted. Delete it to follow the skill again."
        )
    elif not (standing and standing.version and standing.digest):
        if had:
            _swap(path, None, Marker(name), edits)
            messages.for_model[path.name] = f"The skill {path.name} was withdrawn. Do not use it."
        cause = "has no version to use" if standing else "is not in the catalog for your token"
        sentences.append(f"{name} {cause}.")
    elif skill:
        version = standing.version
        if needs_release(path, standing.digest):  # another hook may just have placed it
            _swap(path, skill, Marker(name, version, standing.digest), edits)
        if had and had != version:
            messages.for_model[path.name] = (
                f"The skill {path.name} changed from {had} to {version}, and any copy that you "
                f"were given may be the old one. When you use it, follow {path / 'SKILL.md'}."
            )
        if standing.state in _WITHDRAWN:
            sentences.append(f"You now have {version}.")
    if sentences:
        messages.for_user.append(" ".join(sentences))


def remove_unfollowed(project: Project, directory: Path, followed: Container[str]) -> Iterator[str]:
    """Removes the folders that are no longer listed, and yields a notice for each that stays."""
    markers = directory.glob(f"[!.]*/{MARKER_FILE}") if project.may_write(directory) else ()
    for path in [file.parent for file in markers if file.parent.name not in followed]:
        if not ((marker := read_marker(path)) and marker.version):
            continue
        if (edits := find_edits(path, marker.hashes)).changed:
            yield f"{project.show(path)} is no longer followed. It stays, because {edits}."
        else:
            _swap(path, None, Marker(marker.name), edits)


def about_locked(
    project: Project, name: str, version: str, standing: SkillStanding
) -> Iterator[str]:
    """Yields what a check-in shows to be wrong with a locked skill, which stays as it is."""
    if problem := _describe_problem(name, version, standing):
        update = f" Run {project.install_command('--update')}."
        yield problem + (update if standing.state in _WITHDRAWN else "")


def _swap(path: Path, skill: "AgentSkill | None", marker: Marker, edits: Edits) -> None:
    """Added files are carried over, since a script's output must not hold up a rollback."""
    with Staging() as staging:
        swap(staging, path, skill, marker, keep=edits.added)


def _describe_problem(name: str, version: str | None, standing: SkillStanding) -> str | None:
    """Returns a sentence on what is wrong with the version that was held at the check-in."""
    if standing.state in _WITHDRAWN:
        return describe_withdrawal(name, version, standing.reason)
    if standing.state in ("deprecated", "disabled"):
        return f"{describe_status(name, standing.state, standing.replaced_by)}."
    return None
