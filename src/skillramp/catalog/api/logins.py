"""The routes with which `skillramp login` gets a token that a person approves in the browser."""

import time
from typing import cast

from flask import request
from werkzeug.exceptions import TooManyRequests

from skillramp.catalog.api.routes import route
from skillramp.catalog.auth import tokens
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.store import logins
from skillramp.catalog.store.database import Unavailable
from skillramp.catalog.store.transaction import editing
from skillramp.catalog.store.view import FRESH_S
from skillramp.core import limits
from skillramp.core.errors import NotFound
from skillramp.core.protocol.logins import LoginOutcome, LoginPoll, LoginRequest, LoginStarted
from skillramp.core.reasons import reason

_POLL_S = 1


@route("POST", "/api/v1/logins", "everyone")
def start_login(context: RequestContext, body: LoginRequest) -> LoginStarted:
    """Starts a login, which a person approves at /device. It is 404 without `sign_in`."""
    if context.state.catalog.commit is None:
        raise Unavailable(reason("nothing_published"))
    if context.view.settings.sign_in is None:
        raise NotFound(reason("no_provider"))
    address = (request.remote_addr or "")[:100]
    if not (codes := logins.begin(context.node.store, tokens.label_of(body.machine), address)):
        raise TooManyRequests(cast(str, reason("too_many_logins")), retry_after=60)
    return LoginStarted(*codes, limits.LOGIN_S, _POLL_S)


@route("POST", "/api/v1/logins/poll", "everyone")
def poll_login(context: RequestContext, body: LoginPoll) -> LoginOutcome:
    """Returns how a login stands and, once only, its token."""
    login = logins.find(context.node.store, body.device_code)
    if login is None:
        return LoginOutcome("expired")
    if (person := login.approved_by) is None:
        return LoginOutcome("denied" if login.denied else "waiting")
    with editing(context.node.store, person.name) as edit:
        if not logins.take(edit.connection, body.device_code):
            return LoginOutcome("expired")
        name, secret = tokens.create_for_machine(edit, person, context.view.settings, login.machine)
    context.node.watcher.expire()
    time.sleep(FRESH_S)  # until then, another node might refuse the token as unknown
    return LoginOutcome("approved", secret, name)
