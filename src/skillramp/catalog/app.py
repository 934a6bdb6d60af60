"""The Flask application, and the one place where an exception becomes an HTTP response."""

import structlog
from flask import Flask, Response, g, jsonify, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge, TooManyRequests

from skillramp.catalog import api, site
from skillramp.catalog.auth import access
from skillramp.catalog.auth.rate_limit import RateLimiter
from skillramp.catalog.node import Node
from skillramp.errors import InvalidRequest, NotFound, Refused, SkillrampError
from skillramp.reasons import Reason
from skillramp.snapshot.model import Caller

MAX_BODY_BYTES = 4 << 20

_JSON_PATHS = ("/api/", "/ofrep/", "/.well-known/", "/.claude-plugin/", "/healthz", "/metrics")

log = structlog.get_logger()


def create_app(node: Node, trusted: Caller | None = None) -> Flask:
    """Builds the app. If `trusted` is given, every request is from that caller, without a token."""
    app = Flask("skillramp.catalog", static_folder=None)
    app.secret_key = node.watcher.current().catalog.secret
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    app.url_map.merge_slashes = False
    limiter = RateLimiter(node.rate_limit, node.store.clock)

    @app.before_request
    def check_request() -> None:
        route = app.view_functions.get(request.endpoint or "")
        rule: access.Rule | None = getattr(route, "rule", None) if route else "everyone"
        state = node.watcher.current()
        caller = trusted or access.identify(request, state, node.store.clock(), rule)
        g.context = context = access.RequestContext(node, state, caller)
        if not limiter.allows((caller.role, caller.name or request.remote_addr)):
            message = f"more than {node.rate_limit:,} requests in a minute"
            raise TooManyRequests(message, retry_after=60)
        access.admit(context, rule)
        # Werkzeug silently truncates a chunked body at the limit.
        is_chunked = "HTTP_TRANSFER_ENCODING" in request.environ
        if is_chunked and len(request.get_data()) >= MAX_BODY_BYTES:
            raise RequestEntityTooLarge

    app.register_error_handler(Exception, _error_response)
    app.register_blueprint(api.blueprint())
    site.install(app)
    return app


def _error_response(error: Exception) -> Response:
    headers = []
    cause = error.description if isinstance(error, HTTPException) else next(iter(error.args), None)
    if isinstance(error, HTTPException):
        status, message = error.code or 500, str(error.description)
        headers = [pair for pair in error.get_headers() if pair[0] != "Content-Type"]
        if status == 413:
            message = f"the request is too large: {message}"
    elif isinstance(error, InvalidRequest):
        status, message = 400, str(error)
    elif isinstance(error, Refused):
        status, message = 404 if isinstance(error, NotFound) else 409, str(error)
    elif isinstance(error, SkillrampError):
        status, message, headers = 503, str(error), [("Retry-After", "1")]
        if error.__cause__ and not ("context" in g and access.current().caller.role == "operator"):
            message = message.partition(":")[0]  # the driver's message names hosts and users
    else:
        log.error("request failed", method=request.method, path=request.path, exc_info=error)
        status, message = 500, "skillramp has a bug, and its log has the details"
    if request.path.startswith(_JSON_PATHS):
        response = jsonify(error=message)
    else:
        response = site.error_page(status, cause if isinstance(cause, Reason) else message)
    response.status_code = status
    response.headers.extend(headers)
    return response
