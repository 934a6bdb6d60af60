"""Reads releases from the database, and decides which of them a caller may see.

The tier at the branch's tip decides who sees a skill. Opening a skill to everyone must not also
open the releases that were made while only its teams could see it.
"""

from dataclasses import dataclass, replace

import sqlalchemy as sa

from skillramp.catalog.store.tables import archives, notes, releases, skills
from skillramp.core.assign import may_see
from skillramp.core.skill.archive import unpack
from skillramp.core.skill.manifest import Manifest, Tier
from skillramp.core.skill.names import key, newest_first
from skillramp.core.skill.package import Package, load_package
from skillramp.core.snapshot import Caller, SkillState, is_offered


@dataclass(frozen=True)
class Release:
    version: str
    tier: Tier  # when it was released; the tier on the branch today decides who sees it
    digest: str
    commit: str
    committed_at: float


_COLUMNS = [releases.c[name] for name in Release.__dataclass_fields__]
_OF_SKILL = sa.select(*_COLUMNS).where(releases.c.skill == sa.bindparam("skill"))


def releases_of(connection: sa.Connection, name: str) -> dict[str, Release]:
    """Returns a skill's releases by version, newest first."""
    found = {r.version: Release(*r) for r in connection.execute(_OF_SKILL, {"skill": key(name)})}
    return {version: found[version] for version in newest_first(found)}


def manifest_of(connection: sa.Connection, name: str, version: str) -> Manifest:
    query = sa.select(releases.c.manifest).filter_by(skill=key(name), version=version)
    return Manifest.from_json(connection.execute(query).scalar_one())


def archive_of(connection: sa.Connection, digest: str) -> bytes:
    query = sa.select(archives.c.bytes).filter_by(digest=digest)
    return bytes(connection.execute(query).scalar_one())


def package_of(
    connection: sa.Connection, name: str, digest: str, *, with_notes: bool = False
) -> Package:
    """Loads a release. `with_notes` adds the README and test cases from the branch's tip."""
    files, executable = unpack(archive_of(connection, digest), name)
    query = sa.select(notes.c.bytes).filter_by(skill=key(name))
    if with_notes and (beside := connection.scalar(query)):
        files = unpack(beside, name)[0] | files
    return load_package(name, files, executable)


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
