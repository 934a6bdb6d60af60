"""The changes between the first and the second released form of the database.

Every count carries over, so a rollout that is live during the upgrade goes on where it was.
"""

import json
from collections import Counter
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_installations()
    _index_feedback_reasons()
    _add_reason_codes()
    _add_sign_in()
    _add_provenance()
    _turn_marks_into_signals()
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


_FAILED, _SLOW, _VERY_SLOW = 1, 4, 8
_FLAGS = {"refusals": 2, "feedback": 16, "finished": 32}
_ENDED = ("promoted", "rolled_back", "superseded")


def _turn_marks_into_signals() -> None:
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
