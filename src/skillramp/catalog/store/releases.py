"""Reads releases from the database, and decides which of them a caller may see.

The tier at the branch's tip decides who sees a skill. Opening a skill to everyone must not also
open the releases that were made while only its teams could see it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from typing import Any

import msgspec
import sqlalchemy as sa

from skillramp.catalog.store import bulk
from skillramp.catalog.store.tables import archives, notes, releases, rollouts, terms
from skillramp.core.protocol.skills import Terms
from skillramp.core.skill.archive import unpack
from skillramp.core.skill.manifest import Manifest, Tier
from skillramp.core.skill.names import key, newest_first
from skillramp.core.skill.package import Package, load_package
from skillramp.core.snapshot import Caller, Period, SkillState, is_offered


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


def stored_terms(connection: sa.Connection, digests: Iterable[str]) -> dict[str, Terms]:
    """Returns the terms of those of these archives that have any, by digest."""
    return {
        digest: msgspec.convert(data, Terms)
        for some in bulk.chunks(digests)
        for digest, data in connection.execute(sa.select(terms).where(terms.c.digest.in_(some)))
    }


def package_of(
    connection: sa.Connection, name: str, digest: str, *, with_notes: bool = False
) -> Package:
    """Loads a release. `with_notes` adds the README and test cases from the branch's tip."""
    files, executable = unpack(archive_of(connection, digest), name)
    query = sa.select(notes.c.bytes).filter_by(skill=key(name))
    if with_notes and (beside := connection.scalar(query)):
        files = unpack(beside, name)[0] | files
    return load_package(name, files, executable)


@dataclass(frozen=True)
class TeamReleases:
    """The L2 releases of a skill that is no longer L2."""

    versions: Collection[str]
    teams: frozenset[str]  # those of the last L2 release, and those on the branch today

    def are_open_to(self, caller: Caller) -> bool:
        return caller.reads_all or not self.teams.isdisjoint(caller.teams)


def team_releases(
    connection: sa.Connection, skills: Iterable[SkillState]
) -> dict[str, TeamReleases]:
    """Returns the L2 releases of each of these skills that has some and is not L2, by its key."""
    opened = {key(skill.name): skill for skill in skills if skill.tier != "L2"}
    query = sa.select(releases.c.skill, releases.c.version, releases.c.manifest).filter_by(
        tier="L2"
    )
    manifests: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for some in bulk.chunks(opened):
        for name, version, manifest in connection.execute(query.where(releases.c.skill.in_(some))):
            manifests[name][version] = manifest
    found = {}
    for name, by_version in manifests.items():
        last, tip = Manifest.from_json(by_version[newest_first(by_version)[0]]), opened[name]
        teams = filter(None, (last.owner, *last.teams, tip.owner, *tip.teams))
        found[name] = TeamReleases(set(by_version), frozenset(teams))
    return found


def state_without(
    connection: sa.Connection, skill: SkillState, hidden: Collection[str]
) -> SkillState:
    """Returns a skill's state for those who may not have the `hidden` versions.

    While one of those is stable or pinned they get no version, since a canary of their own would
    have nothing to be compared with. In a re-check they keep the version that they already had.
    """

    def without(period: Period) -> Period:
        if period.stable not in hidden:
            return Period(period.since, period.stable) if period.canary in hidden else period
        is_kept = period.percent and period.canary not in hidden and _is_recheck(connection, period)
        return Period(period.since, period.canary if is_kept else None)

    phases = (Period(0, None),) if skill.pin in hidden else tuple(map(without, skill.phases))
    return replace(
        skill,
        pin=None if skill.pin in hidden else skill.pin,
        phases=phases,
        withdrawn={v: at for v, at in skill.withdrawn.items() if v not in hidden},
        offers={v: offer for v, offer in skill.offers.items() if v not in hidden},
        shadow=skill.shadow if phases[-1].stable else None,
    )


def _is_recheck(connection: sa.Connection, period: Period) -> bool:
    query = sa.select(rollouts.c.data).filter_by(id=period.rollout)
    return bool(connection.scalars(query).one().get("rechecked_because"))


def visible_releases(
    connection: sa.Connection, caller: Caller, skill: SkillState
) -> dict[str, Release]:
    """Returns the releases that the caller may know of, by version and newest first."""
    found = releases_of(connection, skill.name)
    kept = team_releases(connection, [skill]).get(key(skill.name))
    if not kept or kept.are_open_to(caller):
        return found
    return {version: found[version] for version in found if version not in kept.versions}


def may_read_files(caller: Caller, skill: SkillState, release: Release) -> bool:
    """Visitors see that an L1 release exists, but not its files."""
    return caller.role != "anonymous" or (is_offered(skill.tier) and is_offered(release.tier))


def retiring_release(
    connection: sa.Connection, caller: Caller, skill: SkillState
) -> Package | None:
    """Returns the release that deprecated or disabled the skill, if the caller may read it."""
    if skill.status == "active":
        return None

    def is_retired(release: Release) -> bool:
        return manifest_of(connection, skill.name, release.version).status == skill.status

    visible = visible_releases(connection, caller, skill).values()
    retired = list(takewhile(is_retired, dropwhile(lambda r: r.version != skill.tip, visible)))
    if not (retired and may_read_files(caller, skill, retired[-1])):
        return None
    return package_of(connection, skill.name, retired[-1].digest, with_notes=True)
