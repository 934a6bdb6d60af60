"""The routes that show and change rollouts, and that read and export the audit log."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from flask import Response

from skillramp.catalog.api.routes import JSON, route
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.controller import operations, storage
from skillramp.catalog.store import transaction
from skillramp.core.formats.spreadsheet import to_csv
from skillramp.core.protocol.rollouts import (
    Audit,
    AuditEntry,
    AuditQuery,
    FreezeRequest,
    FreezeResult,
    Promotion,
    Rollback,
    RolloutCommand,
    Rollouts,
    Share,
    Status,
    UnfreezeRequest,
    YankOrUndo,
)
from skillramp.core.skill.names import key

_WITH_OWN_ROUTE = ("promote", "rollback", "set")
_SIMPLE = ", ".join(action for action in operations.ACTIONS if action not in _WITH_OWN_ROUTE)


@route("GET", "/api/v1/rollouts", "readers")
def open_rollouts(context: RequestContext) -> Rollouts:
    """Lists the rollouts that have not ended, newest first."""
    with context.node.store.read() as connection:
        names = [each.name for each in storage.latest_rollouts(connection, only_open=True)]
        in_force = storage.freeze_in_force(connection)
    visible = context.view.visible(context.caller)
    return Rollouts(
        [
            operations.rollout_status(context.node.watcher, context.caller, n)
            for n in names
            if key(n) in visible
        ],
        in_force,
    )


@route("GET", "/api/v1/rollouts/<name>", "readers")
def rollout_status(context: RequestContext, name: str) -> Status:
    """A skill's latest rollout: the verdict, both arms, and what happens next."""
    return operations.rollout_status(context.node.watcher, context.caller, name)


@route("POST", f"/api/v1/rollouts/<name>/<any({_SIMPLE}):action>", "operators")
def steer(context: RequestContext, name: str, action: str, body: RolloutCommand) -> Status:
    """Changes a rollout."""
    return operations.act(context.node.watcher, context.caller, name, action, body.reason)


@route("POST", "/api/v1/rollouts/<name>/rollback", "operators")
def rollback(context: RequestContext, name: str, body: Rollback) -> Status:
    """Takes a version from every session. One that is named must be one that a session can get."""
    watcher, caller = context.node.watcher, context.caller
    return operations.act(watcher, caller, name, "rollback", body.reason, version=body.version)


@route("POST", "/api/v1/rollouts/<name>/promote", "operators")
def promote(context: RequestContext, name: str, body: Promotion) -> Status:
    """Makes the canary stable, whatever the evidence says."""
    return operations.act(context.node.watcher, context.caller, name, "promote", body.reason)


@route("POST", "/api/v1/rollouts/<name>/set", "operators")
def set_percent(context: RequestContext, name: str, body: Share) -> Status:
    """Gives the canary to this share of new sessions."""
    return operations.act(
        context.node.watcher, context.caller, name, "set", body.reason, body.percent
    )


@route("POST", "/api/v1/freeze", "operators")
def freeze(context: RequestContext, body: FreezeRequest) -> FreezeResult:
    """Stops every rollout from starting, advancing or being promoted. Guards still roll back."""
    return operations.begin_freeze(context.node.watcher, context.caller, body.reason, body.until)


@route("POST", "/api/v1/unfreeze", "operators")
def unfreeze(context: RequestContext, body: UnfreezeRequest) -> FreezeResult:
    """Ends the freeze, and starts the versions that were merged meanwhile."""
    return operations.end_freeze(context.node.watcher, context.caller, body.reason)


@route("POST", "/api/v1/skills/<name>/<version>/yank", "operators")
def yank(context: RequestContext, name: str, version: str, body: YankOrUndo) -> Status:
    """Takes a release from every session, or undoes that."""
    return operations.yank(
        context.node.watcher, context.caller, name, version, body.reason, undo=body.undo
    )


@route("GET", "/api/v1/audit", "auditors")
def audit(context: RequestContext, query: AuditQuery) -> Audit:
    """Returns 50 entries of the audit log, newest first: who changed what, and why."""
    skill = key(context.skill(query.skill, deleted=True).name) if query.skill else None
    with context.node.store.read() as connection:
        found = transaction.history(connection, skill, before=query.before)
    return Audit(msgspec.convert(found, list[AuditEntry]))


_COLUMNS = ("id", "at", "actor", "action", "skill", "version", "state", "text")


@route("GET", "/api/v1/audit.json", "auditors", response=Audit)
def export_audit_json(context: RequestContext) -> Response:
    """Downloads the whole audit log as JSON, oldest first."""
    entries = [AuditEntry(**entry) for entry in _entries(context)]
    return _download(msgspec.json.encode(Audit(entries)), JSON, "audit.json")


@route("GET", "/api/v1/audit.csv", "auditors", response="text/csv")
def export_audit_csv(context: RequestContext) -> Response:
    """Downloads the whole audit log as CSV, oldest first, with times in UTC."""
    rows = (entry | {"at": _iso_time(entry["at"])} for entry in _entries(context))
    return _download(to_csv(_COLUMNS, rows).encode(), "text/csv", "audit.csv")


def _entries(context: RequestContext) -> list[dict[str, Any]]:
    with context.node.store.read() as connection:
        return transaction.history(connection, most=None)[::-1]


def _iso_time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _download(content: bytes, media_type: str, file_name: str) -> Response:
    headers = {
        "Content-Disposition": f"attachment; filename={file_name}",
        "Cache-Control": "private, no-store",
    }
    return Response(content, headers=headers, mimetype=media_type)
