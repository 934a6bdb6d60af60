"""Sends a client only the part of a snapshot that has changed, and merges it there.

Removed skills are not listed, since the server does not know which of them the caller could see,
and must not name the others. The client notices a removal by the count, and fetches the whole.
"""

from dataclasses import dataclass
from typing import Any

from skillramp.package.names import key
from skillramp.snapshot.model import Caller, SkillState, Snapshot, is_offered
from skillramp.snapshot.view import View


@dataclass(frozen=True)
class Partial:
    oldest_revision: int
    skill_count: int


@dataclass(frozen=True, kw_only=True)
class PartialSnapshot(Snapshot):
    partial: Partial


def snapshot_since(view: View, caller: Caller, since: int | None) -> Snapshot:
    """Returns what changed after the revision with that number, or with None the whole."""
    offered = {name: each for name, each in view.visible(caller).items() if is_offered(each.tier)}
    if since is None:
        return Snapshot(view.revision, view.revisions, offered, caller, view.settings.capture)
    edited = {name for name, number in view.changed.items() if number > since}
    return PartialSnapshot(
        view.revision,
        {revision: number for revision, number in view.revisions.items() if number > since},
        {
            name: skill
            for name, skill in offered.items()
            if name in edited or edited & _successors(view.skills[name])
        },
        caller,
        view.settings.capture,
        partial=Partial(view.numbers.start, len(offered)),
    )


def apply(old: dict[str, Any], received: dict[str, Any]) -> dict[str, Any] | None:
    """Returns the new snapshot's JSON, or None if `received` is not enough to build it."""
    new = dict(received)
    if (partial := new.pop("partial", None)) is None:
        return new
    skills = dict(sorted((old["skills"] | new["skills"]).items()))
    if len(skills) != partial["skill_count"] or new["caller"] != old["caller"]:
        return None
    revisions = (old["revisions"] | new["revisions"]).items()
    live = {revision: n for revision, n in revisions if n >= partial["oldest_revision"]}
    return new | {"skills": skills, "revisions": live}


def _successors(skill: SkillState) -> set[str]:
    """Returns the skills named by `replaced_by`. Whether it is shown depends on who sees them."""
    named = (skill.replaced_by, *(offer.listing.replaced_by for offer in skill.offers.values()))
    return {key(name) for name in named if name}
