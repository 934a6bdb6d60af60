"""The changes between the first and the second released form of the database."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_reason_codes()


def _add_reason_codes() -> None:
    op.add_column("audit", sa.Column("reason_code", sa.JSON(none_as_null=True)))
