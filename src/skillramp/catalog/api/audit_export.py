"""The routes that export the whole audit log."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from flask import Response

from skillramp.catalog.api.rollouts import Audit, AuditEntry
from skillramp.catalog.api.routes import JSON, route
from skillramp.catalog.auth.access import RequestContext
from skillramp.formats.spreadsheet import to_csv
from skillramp.store import transaction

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
