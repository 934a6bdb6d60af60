"""Decides what happens to each followed folder, and what the engineer and the model are told."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from skillramp.agent.coding_agents.hook.scopes import Scope
from skillramp.agent.folders.edits import Edits, list_files
from skillramp.agent.folders.followed import (
    MARKER_FILE,
    Marker,
    edits_in,
    read_marker,
    replace_folder,
)

if TYPE_CHECKING:
    from skillramp.core.skill.agent_skill import AgentSkill

Standing = Mapping[str, Any]  # the catalog's `SkillStanding`

_WITHDRAWN = {"yanked": "is yanked", "rolled_back": "was rolled back"}


@dataclass
class Messages:
    for_user: list[str] = field(default_factory=list)
    for_model: dict[str, str] = field(default_factory=dict)  # by the folder that changed


@dataclass(frozen=True)
class FollowedSkill:
    """A followed skill after a check-in. `standing` is None if the catalog does not show it."""

    name: str
    folder: str
    held_version: str | None
    standing: Standing | None
    release: "AgentSkill | None"  # set if the folder needs it, and it has arrived


def place(scope: Scope, skill: FollowedSkill, messages: Messages) -> None:
    """Brings one folder to the session's version, unless that would lose someone's work."""
    path, standing = scope.skills_dir / skill.folder, skill.standing
    marker, shown = read_marker(path), scope.show(path)
    if marker is None and list_files(path):
        messages.for_user.append(f"{skill.name} is not followed, because {shown} already exists.")
        return
    had = marker.version if marker else ""
    edits = edits_in(path, marker) if marker else Edits([], [], [])
    in_the_way = [each for each in edits.added if skill.release and each in skill.release.files]
    problem = standing and describe_problem(skill.name, skill.held_version, standing)
    sentences = [problem] if problem else []

    if changed := edits.changed + in_the_way:
        sentences.append(
            f"{shown} has local edits ({Edits(changed, [], [])}), so it is not updated and its "
            "use is not counted. Delete it to follow the skill again."
        )
    elif not (standing and standing["version"]):
        if had:
            replace_folder(path, Marker(skill.name, "", "", {}), None, edits.added)
            messages.for_model[skill.folder] = (
                f"The skill {skill.folder} was withdrawn. Do not use it."
            )
        cause = "has no version to use" if standing else "is not in the catalog for your token"
        sentences.append(f"{skill.name} {cause}.")
    elif skill.release:
        version = standing["version"]
        if had != version or edits.missing:  # another hook may just have placed it
            marker = Marker(skill.name, version, standing["digest"], {})
            replace_folder(path, marker, skill.release, edits.added)
        if had and had != version:
            messages.for_model[skill.folder] = (
                f"The skill {skill.folder} changed from {had} to {version}, and any copy that you "
                f"were given may be the old one. When you use it, follow {path / 'SKILL.md'}."
            )
        if standing["state"] in _WITHDRAWN:
            sentences.append(f"You now have {version}.")
    if sentences:
        messages.for_user.append(" ".join(sentences))


def remove_unfollowed(scope: Scope, followed: Mapping[str, str]) -> Iterator[str]:
    """Removes the folders that are no longer listed, and yields a notice for each that stays."""
    markers = scope.skills_dir.glob(f"[!.]*/{MARKER_FILE}") if scope.may_write else ()
    for path in [file.parent for file in markers if file.parent.name not in followed]:
        if not ((marker := read_marker(path)) and marker.version):
            continue
        if (edits := edits_in(path, marker)).changed:
            yield f"{scope.show(path)} is no longer followed. It stays, because {edits}."
        else:
            replace_folder(path, Marker(marker.name, "", "", {}), None, edits.added)


def about_locked(scope: Scope, name: str, version: str, standing: Standing) -> Iterator[str]:
    if problem := describe_problem(name, version, standing):
        update = f" Run `skillramp install --update{' --global' * scope.is_global}`."
        yield problem + (update if standing["state"] in _WITHDRAWN else "")


def describe_problem(name: str, version: str | None, standing: Standing) -> str | None:
    """Returns a sentence on what is wrong with the version that was held at the check-in."""
    if (state := standing["state"]) in _WITHDRAWN:
        reason = f": {standing['reason'].rstrip('.')}" if standing["reason"] else ""
        return f"{name} {version} {_WITHDRAWN[state]}{reason}."
    if state in ("deprecated", "disabled"):
        hint = f": use {standing['replaced_by']}" if standing["replaced_by"] else ""
        return f"{name} is {state}{hint}."
    return None
