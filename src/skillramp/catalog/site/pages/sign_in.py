"""Signing in with a token, signing out, and the cookie that lasts between the two."""

import re

from flask import Flask, Request, redirect, request, session, url_for
from flask.sessions import SecureCookieSession, SecureCookieSessionInterface
from werkzeug import Response

from skillramp.catalog.auth.access import COOKIE_KEY, RequestContext
from skillramp.catalog.site.rendering import page, render
from skillramp.store.tokens import hashed

# A browser reads `//host` and `/\host` as another site, and drops tabs and newlines first.
_LOCAL_PATH = re.compile(r"/(?![/\\])[^\x00-\x20\\]{0,2000}")
_AGENT_PATHS = ("/api/", "/ofrep/")


class Cookie(SecureCookieSessionInterface):
    """Takes its path and Secure flag from the request, so it needs no setting behind a proxy."""

    LIFE_S = 7 * 86400

    def open_session(self, app: Flask, request: Request) -> SecureCookieSession | None:
        """Skips an agent's request that has no cookie, which saves a fifth of its time."""
        is_agent = "HTTP_COOKIE" not in request.environ and request.path.startswith(_AGENT_PATHS)
        return None if is_agent else super().open_session(app, request)

    def get_cookie_path(self, app: Flask) -> str:
        return request.script_root or "/"

    def get_cookie_secure(self, app: Flask) -> bool:
        return request.is_secure


@page("/sign-in", "everyone")
def sign_in_form(context: RequestContext) -> Response:
    return render("sign_in.html")


@page("/sign-in", "everyone", "POST")
def sign_in(context: RequestContext) -> Response:
    digest = hashed(request.form.get("token", "").strip())
    token = context.state.tokens.get(digest)
    state = token.state(context.node.store.clock()) if token else "unknown"
    if state != "active":
        return render("sign_in.html", 401, problem=state)
    session.clear()
    session[COOKIE_KEY] = digest
    wanted = request.form.get("next", "")
    return redirect(request.script_root + (wanted if _LOCAL_PATH.fullmatch(wanted) else "/"), 303)


@page("/sign-out", "everyone", "POST")
def sign_out(context: RequestContext) -> Response:
    session.clear()
    return redirect(url_for("site.skills"), 303)
