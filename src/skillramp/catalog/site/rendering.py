"""What all pages share: their routes, templates, headers, and the check on forms."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar

import jinja2
from flask import Blueprint, Response, g, request, send_from_directory, url_for
from flask_wtf.csrf import generate_csrf, validate_csrf
from werkzeug.exceptions import BadRequest, HTTPException
from wtforms import ValidationError

from skillramp.catalog.auth import access
from skillramp.catalog.site import language, markup, paging
from skillramp.errors import SkillrampError
from skillramp.forge import links
from skillramp.reasons import Reason
from skillramp.releases.sync import refused

F = TypeVar("F", bound=Callable[..., Any])

_STATIC = Path(__file__).with_name("static")
_YEAR_S = 365 * 86400
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-store",
    "Vary": "Accept-Language",
}

site = Blueprint("site", __name__)


def page(path: str, rule: access.Rule, method: str = "GET") -> Callable[[F], F]:
    """The function takes an `RequestContext` and the path's parts."""

    def register(function: F) -> F:
        @access.open_to(rule)
        @wraps(function)
        def view(**arguments: Any) -> Any:
            if method == "POST":
                _check_form()
            return function(access.current(), **arguments)

        site.add_url_rule(path, view_func=view, methods=[method])
        return function

    return register


def _check_form() -> None:
    """Another site can make a browser send its cookie, and cannot make it send a bearer token."""
    if request.authorization and request.authorization.type == "bearer":
        return
    try:
        validate_csrf(request.form.get("csrf_token"))
    except ValidationError:
        raise BadRequest(
            language.gettext(
                "This form is out of date, or came from another site, so nothing was changed. "
                "Load its page again, with cookies allowed."
            )
        ) from None


@page("/static/<file>", "everyone")
def static(context: access.RequestContext, file: str) -> Response:
    return send_from_directory(_STATIC, file, max_age=_YEAR_S)


def render(template: str, status: int = 200, /, **values: Any) -> Response:
    context = _reader()
    if context:
        values["github"] = links.github(context.state.catalog.origin, context.state.catalog.branch)
    html = _templates(language.locale()).get_template(template).render(values, context=context)
    return Response(html, status, HEADERS, mimetype="text/html")


def error_page(status: int, message: Reason | str) -> Response:
    return render("error.html", status, failure=status, message=message)


def _reader() -> access.RequestContext | None:
    """None for a caller who may not even learn the catalog's title or commit."""
    context: access.RequestContext | None = g.get("context")
    try:
        if context:
            access.admit(context, "operators" if context.caller.role == "operator" else "readers")
    except (HTTPException, SkillrampError):
        return None
    return context


@cache
def _digest(file: str) -> str:
    return hashlib.sha256((_STATIC / file).read_bytes()).hexdigest()[:10]


def _back() -> str | None:
    """Where signing in returns to."""
    return request.full_path.removesuffix("?") if request.method == "GET" else None


def _now() -> float:
    return access.current().node.store.clock()


@cache
def _templates(locale: str) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.i18n"],
    )
    templates.install_gettext_translations(language.translations(locale), newstyle=True)  # type: ignore[attr-defined]
    templates.globals.update(
        lang=locale.replace("_", "-"),
        request=request,
        url_for=url_for,
        asset=lambda file: url_for("site.static", file=file, v=_digest(file)),
        csrf_token=generate_csrf,
        here=paging.here,
        back=_back,
        now=_now,
        refused=lambda: [each.path for each in refused(access.current().node.store)],
    )
    templates.filters.update(
        ago=lambda at: language.ago(_now() - at),
        utc=lambda at: datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%SZ"),
        span=language.span,
        number=language.number,
        rate=language.rate,
        figure=language.figure,
        sentence=lambda *why: markup.ticks(language.sentence(*why)),
        markdown=markup.markdown,
        ticks=markup.ticks,
        json=markup.as_json,
        coloured=markup.coloured,
    )
    return templates
