"""Reads releases from the database."""

from dataclasses import dataclass

import sqlalchemy as sa

from skillramp.package.archive import unpack
from skillramp.package.manifest import Manifest, Tier
from skillramp.package.names import key, newest_first
from skillramp.package.package import Package, load_package
from skillramp.store.tables import archives, notes, releases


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
