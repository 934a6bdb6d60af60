"""A coding agent's check-in, and the inventory of the skills that its folders hold."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from skillramp.core import limits
from skillramp.core.judge import Judge
from skillramp.core.protocol.events import SessionId, ShortText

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
    follow: Annotated[
        list[str], Meta(max_length=limits.FOLDER_SKILLS, description="Each is a name, or `@SET`")
    ]
    session: Annotated[SessionId | None, Meta(description="Default: no canary")] = None
    revision: str | None = None
    held: Annotated[
        dict[str, str],
        Meta(max_length=limits.FOLDER_SKILLS, description="The versions on disk, by name"),
    ] = {}
    known: Annotated[str | None, Meta(description="The last response's `fingerprint`")] = None


class SkillStanding(Struct):
    """`version` and `digest` are the session's. `state` and `reason` are about the held version.

    `replaced_by` is the next name, from the manifest or a rename. `successor` is where that chain
    ends: the skill to hold in place of this one, which the caller can get. `requires` names the
    skills that `version` needs directly, as far as the caller can get them. `judge` is the plan's,
    for a followed skill and a caller that may report.
    """

    name: str
    version: str | None
    digest: str | None
    state: VersionState
    reason: str | None
    replaced_by: str | None
    successor: str | None = None
    requires: list[str] = []
    judge: Judge | None = None


class CheckInResult(Struct):
    """A folder should hold exactly the skills that the lists in `resolved` name.

    `resolved` has a list for each entry of `follow`: the skill or the set's members, with each
    successor in place of the skill that it replaces, and then all that those require. Each has a
    `version`. An empty list means that there is nothing to hold now. An entry is missing if the
    catalog has no such skill or set for this caller.

    `skills` has every name in those lists, and the names of `follow` and `held` as they were sent,
    unless the caller may not see them. A skill that is only held has no `version`.

    Without a `session`, the versions are the stable ones and nothing is stored. So a check-in also
    tells `install` of a name's successor and requirements.
    """

    revision: str
    may_report: bool
    skills: dict[str, SkillStanding]
    fingerprint: str = ""
    resolved: dict[str, list[str]] = {}
    token_expires_at: float | None = None  # for `tokens.expiry_warning`


class SkillSet(Struct):
    name: str
    skills: list[str]
    required: list[str]  # the other skills that come with them


class SkillSets(Struct):
    sets: list[SkillSet]


class HeldSkill(Struct):
    name: ShortText
    version: ShortText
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
    silent: bool = False  # not heard from for a long time, and listed only since it is withdrawn


class FolderContents(Struct):
    folder: Annotated[ShortText, Meta(description="A random id that stands for the folder")]
    skills: Annotated[list[HeldSkill], Meta(max_length=limits.FOLDER_SKILLS)]


class Recorded(Struct):
    recorded: int


class InventoryQuery(Struct):
    skill: str = ""


class Inventory(Struct):
    installed: list[Installation]
