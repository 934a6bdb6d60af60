"""Decides which of a skill's releases a caller may see, after the skill has changed its tier.

The tier at the branch's tip decides who sees a skill. Opening a skill to everyone must not also
open the releases that were made while only its teams could see it.
"""

from dataclasses import replace

import sqlalchemy as sa

from skillramp.package.names import key
from skillramp.releases.queries import Release, releases_of
from skillramp.snapshot.assign import may_see
from skillramp.snapshot.model import Caller, SkillState, is_offered
from skillramp.store.tables import skills


def visible_releases(
    connection: sa.Connection, caller: Caller, skill: SkillState
) -> dict[str, Release]:
    """Returns the releases that the caller may know of, by version and newest first."""
    found = releases_of(connection, skill.name)
    for_teams = {version for version, release in found.items() if release.tier == "L2"}
    if not for_teams or may_see(caller, replace(skill, tier="L2")):
        return found
    # While the first L3 release is a canary, everyone's sessions still get the L2 release.
    needed = {skill.tip, skill.active_version, skill.now.canary}
    if caller.role != "anonymous" and is_offered(skill.tier):
        # A running session may still hold that release, and so may a project's lock file.
        history = connection.scalar(sa.select(skills.c.track).filter_by(skill=key(skill.name)))
        needed.update(skill.offers, [each for each in history["stables"] if each in for_teams][-1:])
    return {version: found[version] for version in found if version not in for_teams - needed}


def may_read_files(caller: Caller, skill: SkillState, release: Release) -> bool:
    """Visitors see that an L1 release exists, but not its files."""
    return caller.role != "anonymous" or (is_offered(skill.tier) and is_offered(release.tier))
