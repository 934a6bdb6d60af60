"""Adds what is needed to look into a failure, idempotency keys, and the terms of bodies."""

import json

import msgspec
import sqlalchemy as sa
from alembic import op

from skillramp.core.errors import SkillrampError
from skillramp.core.routing.terms import NO_TERMS, read_terms
from skillramp.core.skill.archive import unpack
from skillramp.core.skill.layout import SKILL_MD
from skillramp.core.skill.package import find
from skillramp.core.skill.skill_md import read_skill_md

revision = "0004"
down_revision = "0003"

_FLAG_WEIGHTS = {"errors": 2, "assertions": 2, "feedback": 2, "refusals": 1}


def upgrade() -> None:
    op.add_column("events", sa.Column("trace_id", sa.Text))
    op.add_column("evidence", sa.Column("badness", sa.Integer))
    op.add_column("evidence", sa.Column("last_at", sa.Double))
    _rank_evidence(op.get_bind())
    only = sa.text("badness IS NOT NULL")
    op.create_index(
        "evidence_by_badness",
        "evidence",
        ["rollout", "badness", "last_at"],
        sqlite_where=only,
        postgresql_where=only,
    )
    op.create_table(
        "shared_failures",
        sa.Column("skill", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("sender", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("token", sa.Text, nullable=False),
        sa.Column("session", sa.Text, nullable=False),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("prompt", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("team", sa.Text, primary_key=True),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("checksum", sa.Text, nullable=False),
        sa.Column("claimed_at", sa.Double, nullable=False, index=True),
        sa.Column("ended", sa.Text),
    )
    _index_bodies(op.get_bind())
    _read_the_branch_again(op.get_bind())


def _read_the_branch_again(connection: sa.Connection) -> None:
    """Stored settings say `anonymous: read` even where the file does not. Sync finds out which."""
    catalog = sa.table("catalog", sa.column("settings", sa.JSON))
    settings = connection.scalar(sa.select(catalog.c.settings))
    if settings and settings.get("anonymous") == "read":
        connection.execute(catalog.update().values(settings=settings | {"anonymous": None}))
    op.execute("UPDATE catalog SET plan_files = NULL, provenance_commit = NULL")


def _rank_evidence(connection: sa.Connection) -> None:
    """Ranks by the flags alone. That only picks the rows to read, which are then ranked in full."""
    stored = connection.execute(sa.text("SELECT rollout, session, data FROM evidence"))
    rows = []
    for rollout, session, data in stored:
        if canary := [calls for calls in json.loads(data)[0] if calls[1]]:
            badness = max(sum(_FLAG_WEIGHTS.get(flag, 0) for flag in each[4]) for each in canary)
            ranks = {"badness": badness, "last_at": max(each[3] for each in canary)}
            rows.append({"rollout": rollout, "session": session} | ranks)
    if rows:
        update = (
            "UPDATE evidence SET badness = :badness, last_at = :last_at "
            "WHERE rollout = :rollout AND session = :session"
        )
        connection.execute(sa.text(update), rows)


def _index_bodies(connection: sa.Connection) -> None:
    terms = op.create_table(
        "terms",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("data", sa.JSON(none_as_null=True), nullable=False),
    )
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
