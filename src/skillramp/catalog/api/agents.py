"""The routes that a running agent uses to get its versions and report its calls."""

from werkzeug.exceptions import RequestEntityTooLarge

from skillramp.catalog.api.routes import route
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.ingest import checks, receive
from skillramp.catalog.sessions import latest, revision_of, revisions_of
from skillramp.core import limits
from skillramp.core.assign import assign
from skillramp.core.protocol.events import EventBatch, RawBatch, Receipt
from skillramp.core.protocol.sessions import (
    Resolution,
    ResolveRequest,
    SessionBatch,
    SessionRequest,
    SessionResponse,
)


@route("POST", "/api/v1/sessions", "readers")
def session(context: RequestContext, body: SessionRequest) -> SessionResponse:
    """Returns the revision that a session keeps. A new session gets the latest one."""
    view, number = revision_of(context, body.session, body.revision)
    return SessionResponse(view.ids[number])


@route("POST", "/api/v1/sessions/batch", "readers")
def session_batch(context: RequestContext, body: SessionBatch) -> SessionBatch:
    """Stores sessions that began in an outage, and returns the revision that each now has.

    A session that the catalog already knows keeps the revision that it had.
    """
    return SessionBatch(revisions_of(context, body.revisions))


@route("POST", "/api/v1/resolve", "readers")
def resolve(context: RequestContext, body: ResolveRequest) -> Resolution:
    """Returns a session's version of a skill.

    `active_version` is null where the skill is L1 or disabled, or has no version left.
    """
    context.skill(body.skill)  # a request that fails stores no session
    view, number = revision_of(context, body.session, body.revision)
    given = assign(view.find(context.caller, body.skill), context.caller, body.session, number)
    version, arm = (given.version, given.arm) if given and given.version else (None, None)
    return Resolution(version, arm, view.ids[number])


@route("POST", "/api/v1/events", "agents", body=(EventBatch, RawBatch))
def events(context: RequestContext, body: RawBatch) -> Receipt:
    """Reports calls, feedback and routing, in the order in which they happened.

    An event sent twice counts once. One that is not valid is rejected, and the others still count.
    """
    if len(body.events) > limits.BATCH_EVENTS:
        raise RequestEntityTooLarge(f"a batch holds at most {limits.BATCH_EVENTS:,} events")
    decoded = checks.decode(body.events)
    named = {event.revision for event in decoded.events.values() if event.revision}
    view = context.view if named <= context.view.revisions.keys() else latest(context)
    return receive.receive(context.node.store, view, context.caller, decoded)
