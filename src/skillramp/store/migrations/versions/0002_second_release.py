"""The changes between the first and the second released form of the database."""

import sqlalchemy as sa
from alembic import op

from skillramp.store.migrations import marks_to_signals

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_reason_codes()
    marks_to_signals.upgrade()
    _add_time_of_last_tick()


def _add_time_of_last_tick() -> None:
    op.add_column("catalog", sa.Column("ticked_at", sa.Double))


def _add_reason_codes() -> None:
    op.add_column("audit", sa.Column("reason_code", sa.JSON(none_as_null=True)))
