"""The routes with which the hosts of a team run a write only once."""

from skillramp.catalog.api.routes import route
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.store import idempotency
from skillramp.core.protocol.idempotency import KeyClaim, KeyEnding, KeyReceipt, KeyState


@route("POST", "/api/v1/keys/claim", "agents")
def claim_key(context: RequestContext, body: KeyClaim) -> KeyState:
    """Claims a write's idempotency key within the caller's teams, or says how its call went."""
    return idempotency.claim(context.node.store, context.caller, body)


@route("POST", "/api/v1/keys/end", "agents")
def end_key(context: RequestContext, body: KeyEnding) -> KeyReceipt:
    """Records how the call that claimed a key ended, or frees the key of one that never ran."""
    return KeyReceipt(idempotency.end(context.node.store, body))
