"""The changes between the second and the third released form of the database."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_HOLDS = {"paused": "pause", "awaiting_approval": "approval", "inconclusive": "deadline"}
_ENDINGS = ("promoted", "rolled_back", "superseded")


def upgrade() -> None:
    connection = op.get_bind()
    _give_rollouts_a_phase(connection)
    _store_each_yanks_reason_once(connection)


def _give_rollouts_a_phase(connection: sa.Connection) -> None:
    old = sa.table("rollouts", sa.column("id"), sa.column("skill"), sa.column("data", sa.JSON))
    found = connection.execute(sa.select(old)).all()
    op.drop_table("rollouts")
    table = op.create_table(
        "rollouts",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("skill", sa.Text, nullable=False, index=True),
        sa.Column("phase", sa.Text, nullable=False, index=True),
        sa.Column("data", sa.JSON(none_as_null=True), nullable=False),
    )
    rows = []
    for number, skill, data in found:
        _convert_rollout(data)
        rows.append({"id": number, "skill": skill, "phase": data["phase"], "data": data})
    op.bulk_insert(table, rows)


def _convert_rollout(data: dict[str, Any]) -> None:
    state, in_shadow = data.pop("state"), data.pop("in_shadow", False)
    if state in _ENDINGS:
        data["phase"], data["ending"] = "ended", state
    else:
        data["phase"] = "pending" if state == "pending" else "shadow" if in_shadow else "canary"
    data["hold"] = "pause" if data.pop("paused") else _HOLDS.get(state)
    if not data.pop("guarded"):
        data["hold"] = "unfair_shares"
    data["why"] = _as_code(data.pop("reason"), data.pop("reason_code", None))


def _store_each_yanks_reason_once(connection: sa.Connection) -> None:
    table = sa.table("skills", sa.column("skill"), sa.column("track", sa.JSON))
    for skill, history in connection.execute(sa.select(table)).all():
        if yanked := history["yanked"]:
            codes = history.pop("yank_codes", {})
            history["yanked"] = {v: _as_code(text, codes.get(v)) for v, text in yanked.items()}
            connection.execute(table.update().where(table.c.skill == skill).values(track=history))


def _as_code(text: str, code: dict[str, Any] | None) -> dict[str, Any]:
    """The first release stored only the English sentence."""
    return code or {"code": "verbatim", "params": {"text": text}}
