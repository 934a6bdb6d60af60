"""What is needed to look into a failure."""

import json

import sqlalchemy as sa
from alembic import op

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
