"""The changes between the second and the third released form of the database."""

import json
import math
from collections import defaultdict
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_HOLDS = {"paused": "pause", "awaiting_approval": "approval", "inconclusive": "deadline"}
_ENDINGS = ("promoted", "rolled_back", "superseded")
_FLAGS = ("errors", "refusals", "assertions", "feedback", "finished", "use_only")
_VERY_BAD = 2
_SCALE = 10**12
_Rollouts = dict[int, dict[str, Any]]


def upgrade() -> None:
    connection = op.get_bind()
    rollouts = _convert_rollouts(connection)
    _convert_tallies(connection, rollouts)
    _convert_evidence(connection, rollouts)
    _convert_scores(connection, _flatten_readings(connection))
    _store_each_yanks_reason_once(connection)
    op.add_column("catalog", sa.Column("freeze", sa.JSON(none_as_null=True)))
    only = sa.text("type = 'measure' AND skill IS NULL")
    op.create_index(
        "events_about_every_skill", "events", ["session"], sqlite_where=only, postgresql_where=only
    )
    _create_logins()
    op.create_index("ix_installations_folder", "installations", ["folder"])
    # Some defaults have changed, so the next sync reads the settings and the plans again. It also
    # looks for the renames in the branch's history.
    op.execute("UPDATE catalog SET plan_files = NULL")


def _convert_rollouts(connection: sa.Connection) -> _Rollouts:
    old = sa.table("rollouts", sa.column("id"), sa.column("skill"), sa.column("data", sa.JSON))
    found = connection.execute(sa.select(old)).all()
    op.drop_table("rollouts")
    table = op.create_table(
        "rollouts",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("skill", sa.Text, nullable=False, index=True),
        sa.Column("phase", sa.Text, nullable=False, index=True),
        sa.Column("state_at", sa.Double, nullable=False),
        sa.Column("watched_until", sa.Double, index=True),
        sa.Column("data", sa.JSON(none_as_null=True), nullable=False),
    )
    rows = []
    for number, skill, data in found:
        _give_a_phase(data)
        columns = {"id": number, "skill": skill, "phase": data["phase"]}
        rows.append(columns | {"state_at": data["state_at"], "data": data})
    op.bulk_insert(table, rows)
    return {number: data for number, _, data in found}


def _give_a_phase(data: dict[str, Any]) -> None:
    state, in_shadow, plan = data.pop("state"), data.pop("in_shadow", False), data["plan"]
    data["why"] = _as_code(data.pop("reason"), data.pop("reason_code", None))
    if state in _ENDINGS:
        data["phase"], data["ending"] = "ended", state
    else:
        data["phase"] = "pending" if state == "pending" else "shadow" if in_shadow else "canary"
    data["hold"] = "pause" if data.pop("paused") else _HOLDS.get(state)
    if state == "pending":
        was_held = (data["why"]["params"].get("why") or {}).get("code") == "was_held"
        is_manual = plan["start"] == "manual" and data["stable"] and not was_held
        data["hold"] = "manual_start" if is_manual else "operator"
    if not data.pop("guarded"):
        data["hold"] = "unfair_shares"
    if data["set_by_operator"] and plan["steps"]:
        data["lowered"] = data["percent"] < max(plan["steps"][data["step"]]["percent"], 0.01)
    data["basis"] = "proof" if data["step_at"] and data["percent"] else "direct"
    if data.get("promotion") == "earned":
        data["promotion"] = data["basis"]


def _convert_tallies(connection: sa.Connection, rollouts: _Rollouts) -> None:
    """Only the number of slow sessions was kept, by cuts that are gone. A live rollout recounts."""
    cells: defaultdict[tuple[Any, ...], list[float]] = defaultdict(lambda: [0, 0, 0])
    old = sa.text("SELECT rollout, signal, canary, share, failed, level, count, total FROM tallies")
    for number, signal, canary, share, failed, level, count, total in connection.execute(old).all():
        has_cuts = rollouts[number]["rules"].get(signal, {}).get("cuts")
        is_bad = level == _VERY_BAD and not has_cuts
        if signal == "errors" or signal.startswith("measure:") or (signal in _FLAGS and is_bad):
            cell = cells[number, signal, bool(canary), share, bool(failed)]
            cell[:] = cell[0] + count, cell[1] + count * is_bad, cell[2] + total
    op.drop_table("tallies")
    table = op.create_table(
        "tallies",
        sa.Column("rollout", sa.Integer, primary_key=True),
        sa.Column("signal", sa.Text, primary_key=True),
        sa.Column("canary", sa.Boolean, primary_key=True),
        sa.Column("share", sa.Integer, primary_key=True),
        sa.Column("failed", sa.Boolean, primary_key=True),
        sa.Column("sessions", sa.BigInteger, nullable=False),
        sa.Column("bad", sa.BigInteger, nullable=False),
        sa.Column("total", sa.Double, nullable=False),
    )
    names = table.columns.keys()
    op.bulk_insert(table, [dict(zip(names, (*k, *c), strict=True)) for k, c in cells.items()])


def _convert_evidence(connection: sa.Connection, rollouts: _Rollouts) -> None:
    """Joins the rows of a session's tokens. An ended rollout's rows would only have expired."""
    op.execute("CREATE TABLE old_evidence AS SELECT * FROM evidence")
    op.drop_table("evidence")
    table = op.create_table(
        "evidence",
        sa.Column("rollout", sa.Integer, primary_key=True),
        sa.Column("session", sa.Text, primary_key=True),
        sa.Column("due_at", sa.Double),
        sa.Column("data", sa.Text, nullable=False),
    )
    old = sa.text("SELECT * FROM old_evidence WHERE rollout = :id ORDER BY session, token")
    for number in (n for n, data in rollouts.items() if data["phase"] == "canary"):
        found = groupby(connection.execute(old, {"id": number}).all(), lambda row: row.session)
        sessions = ((session, _session(list(rows))) for session, rows in found)
        op.bulk_insert(table, [{"rollout": number, "session": s, "data": d} for s, d in sessions])
    op.drop_table("old_evidence")
    is_due = sa.text("due_at IS NOT NULL")
    op.create_index(
        "evidence_due", "evidence", ["due_at"], sqlite_where=is_due, postgresql_where=is_due
    )


def _session(rows: list[sa.Row[Any]]) -> str:
    calls, values = [], []
    for row in rows:
        signals, last_at = json.loads(row.signals), row.open_since or 0
        if "errors" in signals:
            flags = [name for name in _FLAGS if name in signals and signals[name][1]]
            durations = signals["latency"][2] if "latency" in signals else {}
            judged = ["finished"] if "finished" in flags else []
            calls.append(
                [row.token, bool(row.canary), row.share, last_at, flags, durations, judged]
            )
        for name in (each for each in signals if each.startswith("measure:")):
            count, total, numbers = signals[name][2]
            zeros = count * (total == 0) if numbers else count - total // _SCALE
            values.append([name, row.token, None, last_at, count, total, numbers, zeros])
    return json.dumps([calls, values, None], ensure_ascii=False, separators=(",", ":"))


def _flatten_readings(connection: sa.Connection) -> dict[int, dict[str, float]]:
    """Returns each rollout's last reading."""
    table = sa.table("readings", sa.column("rollout"), sa.column("at"), sa.column("data", sa.JSON))
    found = connection.execute(sa.select(table).order_by(table.c.at)).all()
    rows = [{"rollout": n, "at": at, "data": data.pop("guards") | data} for n, at, data in found]
    connection.execute(table.delete())
    op.bulk_insert(table, rows)
    return {row["rollout"]: row["data"] for row in rows}


def _convert_scores(connection: sa.Connection, readings: dict[int, dict[str, float]]) -> None:
    """Keeps each guard's last evidence. The first tick judges a live rollout's values afresh."""
    old = sa.table("score_floors", sa.column("rollout"), sa.column("data", sa.JSON))
    floors: dict[int, Any] = dict(connection.execute(sa.select(old)).all())
    op.drop_table("score_floors")
    table = op.create_table(
        "scores",
        sa.Column("rollout", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("rules", sa.Text, nullable=False),
        sa.Column("data", sa.Text, nullable=False),
    )
    op.create_table(
        "blocks",
        sa.Column("rollout", sa.Integer, primary_key=True),
        sa.Column("signal", sa.Text, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    rows = []
    for number in floors.keys() | readings.keys():
        reading, kept = readings.get(number, {}), {}
        for signal, test, _ in (name.split(" ") for name in floors.get(number, {})):
            if signal in _FLAGS:
                kept[f"{signal} flag {test}"] = floors[number][f"{signal} {test} {_VERY_BAD}"]
        names = (each for each in reading if each == "latency" or each.startswith("measure:"))
        values = {name: {"scores": _scores_of(name, reading)} for name in names}
        data = json.dumps({"values": values, "floors": kept})
        rows.append({"rollout": number, "rules": "", "data": data})
    op.bulk_insert(table, rows)


def _scores_of(signal: str, reading: dict[str, float]) -> dict[str, list[float]]:
    safety = reading.get(signal.replace("measure:", "safety:", 1), 1)
    found = {"own": reading[signal], "with_errors": reading[signal], "safety": safety}
    return {name: [math.log(max(evidence, 1e-300))] for name, evidence in found.items()}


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


def _create_logins() -> None:
    op.create_table(
        "logins",
        sa.Column("device_hash", sa.Text, primary_key=True),
        sa.Column("user_hash", sa.Text, nullable=False, index=True),
        sa.Column("machine", sa.Text, nullable=False),
        sa.Column("address", sa.Text, nullable=False, index=True),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("approved_by", sa.JSON(none_as_null=True)),
        sa.Column("denied", sa.Boolean, nullable=False),
    )
