"""Adds the table of terms, and fills it for the releases that are already stored."""

import msgspec
import sqlalchemy as sa
from alembic import op

from skillramp.core.errors import SkillrampError
from skillramp.core.routing.terms import NO_TERMS, read_terms
from skillramp.core.skill.archive import unpack
from skillramp.core.skill.layout import SKILL_MD
from skillramp.core.skill.package import find
from skillramp.core.skill.skill_md import read_skill_md

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    terms = op.create_table(
        "terms",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("data", sa.JSON(none_as_null=True), nullable=False),
    )
    connection = op.get_bind()
    releases = sa.table("releases", sa.column("digest"), sa.column("manifest", sa.JSON))
    archives = sa.table("archives", sa.column("digest"), sa.column("bytes", sa.LargeBinary))
    stored = connection.execute(sa.select(releases))
    titles = {digest: manifest.get("title") or "" for digest, manifest in stored}
    for digest, title in titles.items():
        archive = connection.scalars(sa.select(archives.c.bytes).filter_by(digest=digest)).one()
        if (found := read_terms(title, _body(bytes(archive)))) != NO_TERMS:
            connection.execute(
                terms.insert(), {"digest": digest, "data": msgspec.to_builtins(found)}
            )


def _body(archive: bytes) -> str:
    """Returns the body of SKILL.md. A release that no longer loads must not stop the upgrade."""
    try:
        files, _ = unpack(archive, "a release")
        return read_skill_md(files[path], path).body if (path := find(files, SKILL_MD)) else ""
    except SkillrampError:
        return ""
