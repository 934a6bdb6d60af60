"""The Flask application: what every request passes, and how an exception becomes a response."""

from collections.abc import Hashable
from typing import cast

import msgspec
import structlog
from flask import Flask, Response, g, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge, TooManyRequests

from skillramp.catalog import api, site
from skillramp.catalog.api.routes import JSON
from skillramp.catalog.auth import access
from skillramp.catalog.fair_share import FairShare, OverShare, Turn
from skillramp.catalog.node import Node
from skillramp.catalog.rate_limit import RequestLimiter
from skillramp.core import limits
from skillramp.core.errors import InvalidRequest, NotFound, Refused, SkillrampError
from skillramp.core.protocol import version
from skillramp.core.protocol.errors import Error
from skillramp.core.protocol.tokens import EXPIRES_HEADER
from skillramp.core.reasons import Reason, reason
from skillramp.core.snapshot import Caller

_HEADERS = {
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, If-None-Match",
    "Access-Control-Expose-Headers": "ETag, Retry-After",
    "Access-Control-Max-Age": "600",
}


def is_preflight() -> bool:
    """Returns whether a browser is asking for permission, which it does without its token."""
    return request.method == "OPTIONS" and request.path.startswith("/ofrep/")


def add_cors_headers(response: Response) -> Response:
    """Never allows credentials, so another origin cannot use a visitor's cookie."""
    origin = request.environ.get("HTTP_ORIGIN")
    if origin and request.path.startswith("/ofrep/") and "context" in g:
        response.vary.add("Origin")
        if origin in g.context.view.settings.allowed_origins:
            response.headers.update({"Access-Control-Allow-Origin": origin, **_HEADERS})
    return response


_JSON_PATHS = ("/api/", "/ofrep/", "/.well-known/", "/.claude-plugin/", "/healthz", "/metrics")
_PROTOCOL = str(version.PROTOCOL)
_PROTOCOL_KEY = f"HTTP_{version.HEADER.upper().replace('-', '_')}"

log = structlog.get_logger()


class _UpgradeRequired(HTTPException):
    code = 426


def create_app(node: Node, trusted: Caller | None = None, shares: FairShare | None = None) -> Flask:
    """Builds the app. If `trusted` is given, every request is from that caller, without a token.

    `shares` is for a server, which has several callers at once.
    """
    app = Flask("skillramp.catalog", static_folder=None)
    app.secret_key = node.watcher.current().catalog.secret
    app.config["MAX_CONTENT_LENGTH"] = limits.REQUEST_BODY_BYTES
    app.url_map.merge_slashes = False
    limiter = RequestLimiter(node.rate_limit, node.store.clock)

    @app.before_request
    def check_request() -> None:
        route = app.view_functions.get(request.endpoint or "")
        audience: access.Audience | None = getattr(route, "audience", None) if route else "everyone"
        if request.endpoint == "site.static":
            # An error page needs its style, also when the database is down or the limit is reached.
            return
        if trusted:
            context = access.RequestContext(node, node.watcher.current(), trusted)
        else:
            context = access.identify(request, node, audience)
        g.context, caller = context, context.caller
        if is_preflight():
            return
        client = request.environ.get(_PROTOCOL_KEY)
        if client and (why := version.why_incompatible(client=client, server=_PROTOCOL)):
            raise _UpgradeRequired(why)
        who = caller.role, caller.name or request.remote_addr
        if not limiter.allows(who):
            raise TooManyRequests(
                cast(str, reason("rate_limited", limit=node.rate_limit)), retry_after=60
            )
        access.admit(context, audience)
        # Werkzeug silently truncates a chunked body at the limit.
        is_chunked = "HTTP_TRANSFER_ENCODING" in request.environ
        if is_chunked and len(request.get_data()) >= limits.REQUEST_BODY_BYTES:
            raise RequestEntityTooLarge
        # A rollback and a health check never wait, and make nobody else wait.
        if shares and audience != "everyone" and caller.role != "operator":
            g.turn = _wait_for_turn(shares, who)

    @app.teardown_request
    def end_turn(_: BaseException | None) -> None:
        if shares and (turn := g.pop("turn", None)):
            shares.end(turn)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.add(version.HEADER, _PROTOCOL)
        if "context" in g and (expires_at := g.context.token_expires_at):
            response.headers.add(EXPIRES_HEADER, str(int(expires_at)))
        return add_cors_headers(response)

    app.register_error_handler(Exception, _error_response)
    app.register_blueprint(api.blueprint())
    site.install(app)
    return app


def _wait_for_turn(shares: FairShare, caller: Hashable) -> Turn:
    if request.method == "POST":
        # A slow upload then holds no turn, and a client that is refused can read the refusal.
        request.get_data()
    try:
        return shares.begin(
            caller, request.endpoint, is_background=request.endpoint == "api.events"
        )
    except OverShare:
        raise TooManyRequests(cast(str, reason("over_share")), retry_after=1) from None


def _error_response(error: Exception) -> Response:
    status, message, headers = _explain(error)
    if request.path.startswith(_JSON_PATHS):
        printable = str(message).encode(errors="backslashreplace").decode()
        response = Response(msgspec.json.encode(Error(printable)), content_type=JSON)
    else:
        response = site.error_page(status, message)
    response.status_code = status
    response.headers.extend(headers)
    return response


def _explain(error: Exception) -> tuple[int, Reason | str, list[tuple[str, str]]]:
    """Returns an exception's status, message and headers."""
    if isinstance(error, HTTPException):
        headers = [pair for pair in error.get_headers() if pair[0] != "Content-Type"]
        return error.code or 500, _http_message(error), headers
    if not isinstance(error, SkillrampError):
        log.error("request failed", method=request.method, path=request.path, exc_info=error)
        return 500, reason("server_bug"), []
    message = error.args[0] if error.args and isinstance(error.args[0], Reason) else str(error)
    if isinstance(error, InvalidRequest):
        return 400, message, []
    if isinstance(error, Refused):
        return 404 if isinstance(error, NotFound) else 409, message, []
    if error.__cause__ and not ("context" in g and access.current().caller.reads_all):
        message = str(error).partition(":")[0]  # the driver's message names hosts and users
    return 503, message, [("Retry-After", "1")]


def _http_message(error: HTTPException) -> Reason | str:
    """Replaces Werkzeug's stock descriptions, which exist only in English."""
    is_stock = error.description == type(error).description
    if is_stock and error.code == 404:
        return reason("no_such_page")
    if is_stock and error.code == 405:
        return reason("wrong_method", method=request.method)
    if is_stock and error.code == 413:
        return reason("request_too_large", mebibytes=limits.REQUEST_BODY_BYTES >> 20)
    if error.code == 413:
        return f"the request is too large: {error.description}"
    return error.description or ""
