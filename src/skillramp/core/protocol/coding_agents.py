"""A coding agent's check-in, and the inventory of the skills that its folders hold."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from skillramp.core import limits
from skillramp.core.protocol.events import SessionId, Word

VersionState = Literal[
    "yanked",
    "rolled_back",
    "disabled",
    "deprecated",
    "experimental",
    "canary",
    "stable",
    "outdated",
]


class CheckIn(Struct):
    follow: Annotated[list[str], Meta(max_length=limits.FOLDER_SKILLS)]
    session: Annotated[SessionId | None, Meta(description="Default: no canary")] = None
    revision: str | None = None
    held: Annotated[
        dict[str, str],
        Meta(max_length=limits.FOLDER_SKILLS, description="The versions on disk, by name"),
    ] = {}
    known: Annotated[str | None, Meta(description="The last response's `fingerprint`")] = None


class SkillStanding(Struct):
    """`version` and `digest` are the session's. `state` and `reason` are about the held version."""

    name: str
    version: str | None
    digest: str | None
    state: VersionState
    reason: str | None
    replaced_by: str | None


class CheckInResult(Struct):
    revision: str
    may_report: bool
    skills: dict[str, SkillStanding]
    fingerprint: str = ""


class HeldSkill(Struct):
    name: Word
    version: Word
    followed: bool = False
    edited: bool = False
    used: bool = False  # since the folder's last report


class Installation(Struct):
    """One token's copies of one version. `used_at` is the last use of any version in them."""

    skill: str
    version: str
    token: str
    state: VersionState
    seen_at: float
    used_at: float | None
    followed: bool
    edited: bool


class FolderContents(Struct):
    folder: Annotated[Word, Meta(description="A random id that stands for the folder")]
    skills: Annotated[list[HeldSkill], Meta(max_length=limits.FOLDER_SKILLS)]


class Recorded(Struct):
    recorded: int


class InventoryQuery(Struct):
    skill: str = ""


class Inventory(Struct):
    installed: list[Installation]
