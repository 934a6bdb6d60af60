"""Lets the web pages of the origins in `allowed_origins` call the OFREP routes."""

from flask import Response, g, request

_HEADERS = {
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, If-None-Match",
    "Access-Control-Expose-Headers": "ETag, Retry-After",
    "Access-Control-Max-Age": "600",
}


def is_preflight() -> bool:
    """Returns whether a browser is asking for permission, which it does without its token."""
    return request.method == "OPTIONS" and request.path.startswith("/ofrep/")


def add_headers(response: Response) -> Response:
    """Never allows credentials, so another origin cannot use a visitor's cookie."""
    origin = request.environ.get("HTTP_ORIGIN")
    if origin and request.path.startswith("/ofrep/") and "context" in g:
        response.vary.add("Origin")
        if origin in g.context.view.settings.allowed_origins:
            response.headers.update({"Access-Control-Allow-Origin": origin, **_HEADERS})
    return response
