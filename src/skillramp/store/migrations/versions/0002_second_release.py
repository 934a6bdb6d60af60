"""The changes between the first and the second released form of the database."""

import sqlalchemy as sa
from alembic import op

from skillramp.store.migrations import marks_to_signals

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_installations()
    _index_feedback_reasons()
    _add_reason_codes()
    _add_sign_in()
    _add_provenance()
    marks_to_signals.upgrade()
    _add_shadow_findings()
    _add_time_of_last_tick()
    _index_events_by_session()
    _add_plan_files()


def _add_time_of_last_tick() -> None:
    op.add_column("catalog", sa.Column("ticked_at", sa.Double))


def _add_plan_files() -> None:
    op.add_column("catalog", sa.Column("plan_files", sa.JSON(none_as_null=True)))


def _add_sign_in() -> None:
    op.add_column("tokens", sa.Column("last_used_at", sa.Double))
    op.add_column("tokens", sa.Column("owner", sa.JSON(none_as_null=True)))
    op.create_table(
        "sign_ins",
        sa.Column("hash", sa.Text, primary_key=True),
        sa.Column("token_hash", sa.Text),
        sa.Column("person", sa.JSON(none_as_null=True)),
        sa.Column("expires_at", sa.Double, nullable=False),
    )


def _add_provenance() -> None:
    """The next sync fills the table from Git, also for the releases that are already stored."""
    op.add_column("catalog", sa.Column("provenance_commit", sa.Text))
    op.create_table(
        "provenance",
        sa.Column("skill", sa.Text, primary_key=True),
        sa.Column("version", sa.Text, primary_key=True),
        sa.Column("data", sa.JSON(none_as_null=True), nullable=False),
    )


def _add_shadow_findings() -> None:
    op.create_table(
        "shadow_findings",
        sa.Column("rollout", sa.Integer, primary_key=True),
        *(
            sa.Column(each, sa.Text, primary_key=True)
            for each in ("token", "session", "kind", "path")
        ),
    )


def _index_feedback_reasons() -> None:
    only = sa.text("type = 'feedback' AND detail IS NOT NULL")
    op.create_index(
        "events_with_reason", "events", ["at"], sqlite_where=only, postgresql_where=only
    )


def _add_installations() -> None:
    op.create_table(
        "installations",
        sa.Column("token", sa.Text, primary_key=True),
        sa.Column("folder", sa.Text, primary_key=True),
        sa.Column("skill", sa.Text, primary_key=True, index=True),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("followed", sa.Boolean, nullable=False),
        sa.Column("edited", sa.Boolean, nullable=False),
        sa.Column("seen_at", sa.Double, nullable=False),
        sa.Column("used_at", sa.Double),
    )


def _add_reason_codes() -> None:
    op.add_column("audit", sa.Column("reason_code", sa.JSON(none_as_null=True)))


def _index_events_by_session() -> None:
    op.create_index("events_by_session", "events", ["session", "token"])
