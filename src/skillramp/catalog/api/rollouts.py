"""Watching and steering rollouts."""

from typing import Annotated

from msgspec import Meta, Struct

from skillramp.catalog.api.routes import route
from skillramp.catalog.auth.access import Ask
from skillramp.package.names import key
from skillramp.rollout import operations, storage
from skillramp.rollout.status import Status
from skillramp.store import transaction

# `extra_json_schema` only describes. `operations` checks, since the site comes there too.
Reason = Annotated[str, Meta(extra_json_schema={"maxLength": operations.MAX_REASON})]


class Order(Struct, forbid_unknown_fields=True):
    reason: Reason = ""
    percent: Annotated[float | None, Meta(description="For `set`")] = None


class Yank(Struct, forbid_unknown_fields=True):
    reason: Reason = ""
    undo: bool = False


_WITH_REASON = {"required": ["reason"], "properties": {"reason": {"pattern": r"\S"}}}
_UNDO = {"required": ["undo"], "properties": {"undo": {"const": True}}}
_WITH_PERCENT = {
    "required": ["percent"],
    "properties": {"percent": {"type": "number", "minimum": 0, "maximum": 99}},
}
Promotion = Annotated[Order, Meta(extra_json_schema=_WITH_REASON)]
Share = Annotated[Order, Meta(extra_json_schema=_WITH_PERCENT)]
YankOrUndo = Annotated[Yank, Meta(extra_json_schema={"anyOf": [_WITH_REASON, _UNDO]})]
_PLAIN = ", ".join(action for action in operations.ACTIONS if action not in ("promote", "set"))


class Rollouts(Struct):
    rollouts: list[Status]


class AuditQuery(Struct):
    skill: str = ""
    before: Annotated[int, Meta(ge=0, lt=2**31, description="Only entries below this id")] = 0


class AuditEntry(Struct):
    id: int
    at: float
    actor: str
    action: str
    skill: str | None
    version: str | None
    state: str | None
    text: str


class Audit(Struct):
    entries: list[AuditEntry]


@route("GET", "/api/v1/rollouts", "readers")
def open_rollouts(ask: Ask) -> Rollouts:
    """The rollouts that have not ended, newest first."""
    with ask.node.store.read() as connection:
        names = [each.name for each in storage.latest_rollouts(connection, only_open=True)]
    visible = ask.view.visible(ask.caller)
    return Rollouts([operations.rollout_status(ask, n) for n in names if key(n) in visible])


@route("GET", "/api/v1/rollouts/<name>", "readers")
def rollout_status(ask: Ask, name: str) -> Status:
    """A skill's latest rollout: the verdict, both arms, and what happens next."""
    return operations.rollout_status(ask, name)


@route("POST", f"/api/v1/rollouts/<name>/<any({_PLAIN}):action>", "operators")
def steer(ask: Ask, name: str, action: str, body: Order) -> Status:
    """Changes a rollout."""
    return operations.act(ask, name, action, body.reason)


@route("POST", "/api/v1/rollouts/<name>/promote", "operators")
def promote(ask: Ask, name: str, body: Promotion) -> Status:
    """Makes the canary stable, whatever the evidence says."""
    return operations.act(ask, name, "promote", body.reason)


@route("POST", "/api/v1/rollouts/<name>/set", "operators")
def set_percent(ask: Ask, name: str, body: Share) -> Status:
    """Gives the canary to this share of new sessions."""
    return operations.act(ask, name, "set", body.reason, body.percent)


@route("POST", "/api/v1/skills/<name>/<version>/yank", "operators")
def yank(ask: Ask, name: str, version: str, body: YankOrUndo) -> Status:
    """Takes a release from every session, or undoes that."""
    return operations.yank(ask, name, version, body.reason, undo=body.undo)


@route("GET", "/api/v1/audit", "operators")
def audit(ask: Ask, query: AuditQuery) -> Audit:
    """Who or what changed each thing, and why: fifty entries, newest first."""
    skill = key(ask.skill(query.skill, deleted=True).name) if query.skill else None
    with ask.node.store.read() as connection:
        found = transaction.history(connection, skill, before=query.before)
    return Audit([AuditEntry(**entry) for entry in found])
