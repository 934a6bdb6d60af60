"""Identifies the caller and checks the route's rule. A route without a rule refuses everyone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast

from flask import Request, g, session
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from skillramp.catalog.node import Node
from skillramp.reasons import Reason, reason
from skillramp.snapshot.model import Caller, SkillState
from skillramp.snapshot.view import View
from skillramp.store.database import Unavailable
from skillramp.store.tokens import hashed
from skillramp.store.watcher import CatalogState

F = TypeVar("F", bound=Callable[..., Any])

# "readers" admits any token, and visitors unless `anonymous` is none. "everyone" admits all.
Rule = Literal["everyone", "readers", "agents", "operators"]

COOKIE_KEY = "token"  # holds the token's hash, so revoking a token signs its user out


@dataclass(frozen=True)
class RequestContext:
    """A request's caller, and the published state at the time of the request."""

    node: Node
    state: CatalogState
    caller: Caller

    @property
    def view(self) -> View:
        return self.state.view

    def skill(self, name: str, *, deleted: bool = False) -> SkillState:
        return self.state.view.find(self.caller, name, deleted=deleted)


def current() -> RequestContext:
    context: RequestContext = g.context
    return context


def open_to(rule: Rule) -> Callable[[F], F]:
    def mark(route: F) -> F:
        route.rule = rule  # type: ignore[attr-defined]
        return route

    return mark


def identify(request: Request, state: CatalogState, now: float, rule: Rule | None) -> Caller:
    if header := request.environ.get("HTTP_AUTHORIZATION"):
        scheme, _, secret = header.partition(" ")
        token = state.tokens.get(hashed(secret.strip())) if scheme.lower() == "bearer" else None
        if token and token.state(now) == "active":
            return token.caller
        if rule != "everyone":
            raise _unauthorized(f"this token is {token.state(now) if token else 'not known here'}")
    # Only the site checks for CSRF, so a cookie allows no write through the API.
    elif "HTTP_COOKIE" in request.environ and (
        request.method in ("GET", "HEAD") or request.blueprint == "site"
    ):
        token = state.tokens.get(session.get(COOKIE_KEY, ""))
        if token and token.state(now) == "active":
            return token.caller
    return Caller()


def admit(context: RequestContext, rule: Rule | None) -> None:
    role = context.caller.role
    if rule == "everyone":
        return
    if rule is None:
        raise Forbidden("this route does not say who may use it")
    if rule != "operators" and context.state.catalog.commit is None:
        raise Unavailable(reason("nothing_published"))
    if role == "anonymous" and (rule != "readers" or context.view.settings.anonymous == "none"):
        raise _unauthorized(reason("token_needed"))
    if rule in ("agents", "operators") and f"{role}s" != rule:
        raise Forbidden(cast(str, reason(f"{rule}_only", role=role)))


def _unauthorized(message: Reason | str) -> Unauthorized:
    return Unauthorized(cast(str, message), www_authenticate=WWWAuthenticate("Bearer"))
