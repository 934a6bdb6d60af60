"""The part of migration 0002 that turns each session's bit marks into signals.

Every count carries over, so a rollout that is live during the upgrade goes on where it was.
"""

import json
from collections import Counter
from typing import Any

import sqlalchemy as sa
from alembic import op

_FAILED, _SLOW, _VERY_SLOW = 1, 4, 8
_FLAGS = {"refusals": 2, "feedback": 16, "finished": 32}
_ENDED = ("promoted", "rolled_back", "superseded")


def upgrade() -> None:
    connection = op.get_bind()
    rollouts = _convert_rollouts(connection)
    _convert_tallies(connection, rollouts)
    _convert_evidence(connection, rollouts)
    op.create_table(
        "score_floors",
        sa.Column("rollout", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("data", sa.JSON(none_as_null=True), nullable=False),
    )


def _convert_rollouts(connection: sa.Connection) -> dict[int, dict[str, Any]]:
    table = sa.table("rollouts", sa.column("id", sa.Integer), sa.column("data", sa.JSON))
    found: dict[int, dict[str, Any]] = dict(connection.execute(sa.select(table)).all())
    for number, data in found.items():
        baseline = data.pop("baseline", None)
        data["rules"] = {"latency": {"cuts": baseline and [baseline["p50_ms"], baseline["p95_ms"]]}}
        planned = data["plan"]["steps"][data["step"]]["percent"]
        data["set_by_operator"] = bool(data["step_at"]) and data["percent"] != planned
        data["paused"] = data["state"] == "paused"
        data["started_at"] = data["created_at"] if data["step_at"] else None
        if data["state"] == "promoted":
            earned = "; safety evidence " in data["reason"] or ": approved, " in data["reason"]
            data["promotion"] = "earned" if earned else "forced"
        connection.execute(table.update().where(table.c.id == number).values(data=data))
    return found


def _levels(marks: int, rollout: dict[str, Any]) -> dict[str, int]:
    levels = {"errors": 2 if marks & _FAILED else 0}
    levels |= {name: 2 for name, mark in _FLAGS.items() if marks & mark}
    if rollout["rules"]["latency"]["cuts"]:
        levels["latency"] = 2 if marks & _VERY_SLOW else 1 if marks & _SLOW else 0
    return levels


def _convert_tallies(connection: sa.Connection, rollouts: dict[int, dict[str, Any]]) -> None:
    counts: Counter[tuple[Any, ...]] = Counter()
    old = sa.text("SELECT rollout, canary, share, marks, count FROM tallies")
    for number, canary, share, marks, count in connection.execute(old).all():
        for signal, level in _levels(marks, rollouts[number]).items():
            counts[number, signal, bool(canary), share, level, bool(marks & _FAILED)] += count
    op.drop_table("tallies")
    table = op.create_table(
        "tallies",
        sa.Column("rollout", sa.Integer(), primary_key=True),
        sa.Column("signal", sa.Text(), primary_key=True),
        sa.Column("canary", sa.Boolean(), primary_key=True),
        sa.Column("share", sa.Integer(), primary_key=True),
        sa.Column("level", sa.Integer(), primary_key=True),
        sa.Column("failed", sa.Boolean(), primary_key=True),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("total", sa.Double(), nullable=False),
    )
    names = table.columns.keys()
    op.bulk_insert(table, [dict(zip(names, (*k, n, 0), strict=True)) for k, n in counts.items()])


def _convert_evidence(connection: sa.Connection, rollouts: dict[int, dict[str, Any]]) -> None:
    """An ended rollout's rows are left out: only its counts are read, and the rows expire."""
    op.drop_index("evidence_open", "evidence")
    op.execute("CREATE TABLE old_evidence AS SELECT * FROM evidence")
    op.drop_table("evidence")
    table = op.create_table(
        "evidence",
        sa.Column("rollout", sa.Integer(), primary_key=True),
        sa.Column("session", sa.Text(), primary_key=True),
        sa.Column("token", sa.Text(), primary_key=True),
        sa.Column("canary", sa.Boolean()),
        sa.Column("share", sa.Integer(), nullable=False),
        sa.Column("open_since", sa.Double()),
        sa.Column("signals", sa.Text(), nullable=False),
    )
    with connection.execute(sa.text("SELECT * FROM old_evidence")) as old:
        for some in old.partitions(5000):
            live = (row for row in some if rollouts[row.rollout]["state"] not in _ENDED)
            op.bulk_insert(table, [_convert_row(row, rollouts[row.rollout]) for row in live])
    op.drop_table("old_evidence")
    is_open = sa.text("open_since IS NOT NULL")
    columns = ["rollout", "open_since"]
    op.create_index(
        "evidence_open", "evidence", columns, sqlite_where=is_open, postgresql_where=is_open
    )


def _convert_row(row: sa.Row[Any], rollout: dict[str, Any]) -> dict[str, Any]:
    levels = _levels(row.marks, rollout)
    signals: dict[str, Any] = {
        name: [level, level > 0, level > 0] for name, level in levels.items()
    }
    if cuts := rollout["rules"]["latency"]["cuts"]:
        # Only the number of calls beyond each cut was kept. Each gets a time that is as far beyond.
        first, second = ((cut + 5) * (1.2 if row.canary else 1) for cut in cuts)
        times = Counter({"0": row.timed - row.over_p50})
        times[f"{(first + second) / 2:.3g}"] += row.over_p50 - row.over_p95
        times[f"{second * 2:.3g}"] += row.over_p95
        signals["latency"] = [levels["latency"], 0, +times]
    kept = {
        name: getattr(row, name) for name in ("rollout", "session", "token", "share", "open_since")
    }
    return kept | {
        "canary": bool(row.canary),
        "signals": json.dumps(signals, separators=(",", ":")),
    }
