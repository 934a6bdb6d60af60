"""The routes for tokens, sync and the health check."""

import os

from flask import request
from werkzeug.exceptions import Forbidden

from skillramp.catalog.api.routes import route
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.auth.tokens import summaries
from skillramp.catalog.controller import evidence, shadow
from skillramp.catalog.store import tokens
from skillramp.catalog.store.transaction import editing
from skillramp.core.audit import LogEntry
from skillramp.core.protocol.admin import (
    NewToken,
    Ok,
    Revoked,
    RevokeQuery,
    SyncReport,
    TokenRequest,
    Tokens,
)
from skillramp.repository import forges


@route("GET", "/healthz", "everyone")
def healthz(context: RequestContext) -> Ok:
    """Returns 200 once the first sync is done, while the database and the controller work."""
    context.node.check_health()
    return Ok()


@route("POST", "/api/v1/sync", "operators")
def sync(context: RequestContext) -> SyncReport:
    """Publishes the branch now."""
    return context.node.sync(context.caller.name)


@route("POST", "/api/v1/push", "everyone")
def push(context: RequestContext) -> Ok:
    """Receives a forge's push webhook, and starts a sync. The body is not parsed.

    X-Hub-Signature-256 must sign the body with SKILLRAMP_PUSH_SECRET, or X-Gitlab-Token equal it.
    """
    secret = os.environ.get("SKILLRAMP_PUSH_SECRET")
    if not secret:
        raise Forbidden("this server takes no push webhook: SKILLRAMP_PUSH_SECRET is not set")
    if not forges.is_authentic_webhook(secret, request.headers.get, request.get_data()):
        raise Forbidden("X-Hub-Signature-256 or X-Gitlab-Token does not match the secret")
    context.node.sync_soon()
    return Ok()


@route("GET", "/api/v1/tokens", "auditors")
def list_tokens(context: RequestContext) -> Tokens:
    """Lists every token, without its secret."""
    return Tokens(summaries(context.node))


@route("POST", "/api/v1/tokens", "operators")
def create_token(context: RequestContext, body: TokenRequest) -> NewToken:
    """Creates a token. Its secret is shown only in this response."""
    with editing(context.node.store, context.caller.name) as edit:
        secret = tokens.create(edit, body.name, body.role, body.teams, body.expires_in_s)
    context.node.watcher.expire()
    known = context.view.settings.teams if context.state.catalog.commit else body.teams
    return NewToken(secret, [team for team in body.teams if team not in known])


@route("DELETE", "/api/v1/tokens/<name>", "operators")
def revoke_token(context: RequestContext, name: str, query: RevokeQuery) -> Revoked:
    """Revokes a token, and can remove its sessions from every live rollout's evidence."""
    with editing(context.node.store, context.caller.name) as edit:
        tokens.revoke(edit, name)
        discarded = 0
        if query.discard_evidence:
            discarded = evidence.discard(edit.connection, name, edit.now)
            discarded += shadow.discard(edit.connection, name)
        if discarded:
            edit.entries.append(LogEntry("discard", f"{discarded:,} sessions of {name} discarded"))
    context.node.watcher.expire()
    return Revoked(discarded)
