"""Tokens, sync and readiness."""

import hmac
import os
from typing import Annotated, Literal

from flask import request
from msgspec import Meta, Struct
from werkzeug.exceptions import Forbidden

from skillramp.catalog.api.routes import route
from skillramp.catalog.auth.access import Ask
from skillramp.releases.sync import Report
from skillramp.rollout import session_counts
from skillramp.rollout.notifications import signature
from skillramp.store import tokens
from skillramp.store.database import Unavailable
from skillramp.store.transaction import Entry, editing
from skillramp.telemetry.events import Word

TokenName = Annotated[str, Meta(max_length=64, pattern=r"^[^\x00-\x1f/.][^\x00-\x1f/]*$(?!\n)")]


class Ok(Struct):
    ok: bool = True


class TokenRequest(Struct, forbid_unknown_fields=True):
    name: TokenName
    role: Literal["reader", "agent", "operator"]
    teams: Annotated[list[Word], Meta(max_length=100)] = []
    expires_in_s: Annotated[float, Meta(gt=0, le=1e10)] | None = None


class NewToken(Struct):
    token: str
    unknown_teams: list[str]


class TokenSummary(Struct):
    name: str
    role: str
    teams: tuple[str, ...]
    state: str
    created_at: float
    expires_at: float | None


class Tokens(Struct):
    tokens: list[TokenSummary]


class RevokeQuery(Struct):
    discard_evidence: bool = False


class Revoked(Struct):
    discarded_sessions: int


@route("GET", "/healthz", "everyone")
def healthz(ask: Ask) -> Ok:
    """200 once the first sync is done, and while the database answers and takes writes."""
    if ask.node.starting or ask.state.catalog.commit is None:
        raise Unavailable("the first sync has not finished")
    if ask.node.stalled:
        raise Unavailable("the database takes no writes")
    return Ok()


@route("POST", "/api/v1/sync", "operators")
def sync(ask: Ask) -> Report:
    """Publishes the branch now."""
    return ask.node.sync(ask.caller.name)


@route("POST", "/api/v1/push", "everyone")
def push(ask: Ask) -> Ok:
    """A forge's push webhook. It asks for a sync, and its body is not read.

    X-Hub-Signature-256 must sign the body with SKILLRAMP_PUSH_SECRET.
    """
    secret = os.environ.get("SKILLRAMP_PUSH_SECRET")
    if not secret:
        raise Forbidden("this server takes no push webhook: SKILLRAMP_PUSH_SECRET is not set")
    given = request.headers.get("X-Hub-Signature-256", "").encode()
    if not hmac.compare_digest(given, signature(secret, request.get_data()).encode()):
        raise Forbidden("X-Hub-Signature-256 does not match the body")
    ask.node.sync_soon()
    return Ok()


@route("GET", "/api/v1/tokens", "operators")
def list_tokens(ask: Ask) -> Tokens:
    """Every token, without its secret."""
    now = ask.node.store.clock()
    return Tokens(
        [
            TokenSummary(
                **vars(token.caller),
                state=token.state(now),
                created_at=token.created_at,
                expires_at=token.expires_at,
            )
            for token in ask.state.tokens.values()
        ]
    )


@route("POST", "/api/v1/tokens", "operators")
def create_token(ask: Ask, body: TokenRequest) -> NewToken:
    """Makes a token. Its secret is shown only in this answer."""
    with editing(ask.node.store, ask.caller.name) as edit:
        secret = tokens.create(edit, body.name, body.role, body.teams, body.expires_in_s)
    ask.node.watcher.expire()
    known = ask.view.settings.teams if ask.state.catalog.commit else body.teams
    return NewToken(secret, [team for team in body.teams if team not in known])


@route("DELETE", "/api/v1/tokens/<name>", "operators")
def revoke_token(ask: Ask, name: str, query: RevokeQuery) -> Revoked:
    """Ends a token, and can take its sessions out of every live rollout."""
    with editing(ask.node.store, ask.caller.name) as edit:
        tokens.revoke(edit, name)
        discarded = session_counts.discard(edit.connection, name) if query.discard_evidence else 0
        if discarded:
            edit.entries.append(Entry("discard", f"{discarded:,} sessions of {name} discarded"))
    ask.node.watcher.expire()
    return Revoked(discarded)
