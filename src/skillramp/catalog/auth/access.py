"""Identifies the caller by token or cookie, and admits only the route's audience."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast

from flask import Flask, Request, g, request, session
from flask.sessions import SecureCookieSession, SecureCookieSessionInterface
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from skillramp.catalog.insight.records import is_owner
from skillramp.catalog.node import Node
from skillramp.catalog.store import sign_ins
from skillramp.catalog.store.database import Unavailable
from skillramp.catalog.store.people import Person
from skillramp.catalog.store.tokens import hashed
from skillramp.catalog.store.view import CatalogState, View
from skillramp.core.protocol.tokens import REFUSED_HEADER, refusal
from skillramp.core.reasons import Reason, reason
from skillramp.core.snapshot import Caller, SkillState

SIGN_IN_KEY = "sign_in"
_AGENT_PATHS = ("/api/", "/ofrep/")


class Cookie(SecureCookieSessionInterface):
    """Takes its path and Secure flag from the request, so it needs no setting behind a proxy."""

    def open_session(self, app: Flask, request: Request) -> SecureCookieSession | None:
        """Skips an agent's request that has no cookie, which saves a fifth of its time."""
        is_agent = "HTTP_COOKIE" not in request.environ and request.path.startswith(_AGENT_PATHS)
        return None if is_agent else super().open_session(app, request)

    def get_cookie_name(self, app: Flask) -> str:
        """Returns a name unique to this catalog, since all ports of a host share their cookies."""
        identity = f"cookie name {app.secret_key!s} {request.script_root}"
        return f"skillramp-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"

    def get_cookie_path(self, app: Flask) -> str:
        return request.script_root or "/"

    def get_cookie_secure(self, app: Flask) -> bool:
        return request.is_secure


F = TypeVar("F", bound=Callable[..., Any])

# everyone: all callers. readers: anyone signed in, and visitors if the settings admit them.
# people: those who came through the identity provider. The others admit the roles in `_ROLES`.
Audience = Literal["everyone", "readers", "people", "agents", "auditors", "operators"]

_ROLES = {"agents": ("agent",), "auditors": ("auditor", "operator"), "operators": ("operator",)}


@dataclass(frozen=True)
class RequestContext:
    """A request's caller, and the published state at the time of the request."""

    node: Node
    state: CatalogState
    caller: Caller
    person: Person | None = None  # set for a browser that signed in through the identity provider
    token_expires_at: float | None = None

    @property
    def view(self) -> View:
        return self.state.view

    def skill(self, name: str, *, deleted: bool = False) -> SkillState:
        return self.state.view.find(self.caller, name, deleted=deleted)

    def owned_skill(self, name: str, *, deleted: bool = False) -> SkillState:
        """Returns a skill whose sessions and feedback the caller may read, or raises the 403."""
        if not is_owner(self.caller, skill := self.skill(name, deleted=deleted)):
            raise Forbidden(cast(str, reason("only_for_the_owner", name=skill.name)))
        return skill


def current() -> RequestContext:
    context: RequestContext = g.context
    return context


def open_to(audience: Audience) -> Callable[[F], F]:
    def mark(route: F) -> F:
        route.audience = audience  # type: ignore[attr-defined]
        return route

    return mark


def identify(request: Request, node: Node, audience: Audience | None) -> RequestContext:
    """Returns the context of the request's bearer token, or else of its cookie or of a visitor."""
    state = node.watcher.current()
    if header := request.environ.get("HTTP_AUTHORIZATION"):
        scheme, _, secret = header.partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        context, token_state = _with_token(node, state, hashed(secret))
        if token_state != "active" and audience != "everyone":
            raise _TokenRefused(token_state, secret)
        return context
    # Only the site checks for CSRF, so a cookie allows no write through the API.
    may_use_cookie = "HTTP_COOKIE" in request.environ and (
        request.method in ("GET", "HEAD") or request.blueprint == "site"
    )
    if may_use_cookie and SIGN_IN_KEY in session:
        found = sign_ins.find(node.store, session[SIGN_IN_KEY])
        if found and found.token_hash:
            return _with_token(node, state, found.token_hash)[0]
        if found and (person := found.person) and person.roles(state.view.settings):
            return RequestContext(node, state, person.caller(state.view.settings), person)
    return RequestContext(node, state, Caller())


def _with_token(node: Node, state: CatalogState, token_hash: str) -> tuple[RequestContext, str]:
    """Returns the context and the token's state. A token that is not active gives a visitor."""
    token, now, settings = state.tokens.get(token_hash), node.store.clock(), state.view.settings
    token_state = token.state(now, settings) if token else "unknown"
    if token and token_state == "active":
        node.token_use.note(token_hash, now)
        caller = token.current_caller(settings)
        return RequestContext(node, state, caller, token_expires_at=token.expires_at), token_state
    return RequestContext(node, state, Caller()), token_state


def admit(context: RequestContext, audience: Audience | None) -> None:
    """Raises the 401, 403 or 503 for a caller who may not use a route with this audience now."""
    role, settings = context.caller.role, context.view.settings
    if audience == "everyone":
        return
    if audience is None:
        raise Forbidden("this route does not say who may use it")
    if audience not in ("auditors", "operators") and context.state.catalog.commit is None:
        raise Unavailable(reason("nothing_published"))
    if role == "anonymous" and (audience != "readers" or not settings.admits_visitors):
        raise _NotSignedIn(reason("sign_in_needed" if settings.sign_in else "token_needed"))
    if (audience in _ROLES and role not in _ROLES[audience]) or (
        audience == "people" and not context.person
    ):
        code = "groups_do_not_allow" if context.person else f"{audience}_only"
        if settings.sign_in and code in ("operators_only", "auditors_only"):
            code += "_with_sign_in"  # `skillramp login` gave even an operator an agent's token.
        raise Forbidden(cast(str, reason(code, role=role)))


class _NotSignedIn(Unauthorized):
    def __init__(self, message: Reason) -> None:
        super().__init__(cast(str, message), www_authenticate=WWWAuthenticate("Bearer"))


class _TokenRefused(_NotSignedIn):
    def __init__(self, token_state: str, secret: str) -> None:
        super().__init__(reason(f"token_is_{token_state}"))
        self._header = REFUSED_HEADER, refusal(token_state, secret)

    def get_headers(self, *args: Any, **options: Any) -> list[tuple[str, str]]:
        return [*super().get_headers(*args, **options), self._header]
