"""Watching and steering rollouts."""

from typing import Annotated

from msgspec import Meta, Struct

from skillramp.catalog import operations
from skillramp.catalog.access import Ask
from skillramp.catalog.api.routes import route
from skillramp.package.names import key
from skillramp.rollout import ledger
from skillramp.rollout.status import Status
from skillramp.store import edit


class Order(Struct, forbid_unknown_fields=True):
    reason: str = ""
    percent: Annotated[float | None, Meta(description="For `set`: 0 to 99")] = None


class Yank(Struct, forbid_unknown_fields=True):
    reason: str = ""
    undo: bool = False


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
        names = [each.name for each in ledger.latest_rollouts(connection, only_open=True)]
    visible = ask.view.visible(ask.caller)
    return Rollouts([operations.rollout_status(ask, n) for n in names if key(n) in visible])


@route("GET", "/api/v1/rollouts/<name>", "readers")
def rollout_status(ask: Ask, name: str) -> Status:
    """A skill's latest rollout: the verdict, both arms, and what happens next."""
    return operations.rollout_status(ask, name)


@route(
    "POST", f"/api/v1/rollouts/<name>/<any({', '.join(operations.ACTIONS)}):action>", "operators"
)
def steer(ask: Ask, name: str, action: str, body: Order) -> Status:
    """Changes a rollout. `promote` needs a reason."""
    return operations.act(ask, name, action, body.reason, body.percent)


@route("POST", "/api/v1/skills/<name>/<version>/yank", "operators")
def yank(ask: Ask, name: str, version: str, body: Yank) -> Status:
    """Takes a release from every session, or undoes that."""
    return operations.yank(ask, name, version, body.reason, undo=body.undo)


@route("GET", "/api/v1/audit", "operators")
def audit(ask: Ask, query: AuditQuery) -> Audit:
    """Who or what changed each thing, and why: fifty entries, newest first."""
    skill = key(ask.skill(query.skill, deleted=True).name) if query.skill else None
    with ask.node.store.read() as connection:
        found = edit.history(connection, skill, before=query.before)
    return Audit([AuditEntry(**entry) for entry in found])
