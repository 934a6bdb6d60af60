"""The site's cookie, which holds the secret of a sign-in and the CSRF token of its forms."""

import hashlib

from flask import Flask, Request, request
from flask.sessions import SecureCookieSession, SecureCookieSessionInterface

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
