"""Registers and renders pages, with the headers and the CSRF check that they all share."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import jinja2
import msgspec
from flask import Blueprint, Response, g, request, send_from_directory, session, url_for
from flask_wtf.csrf import generate_csrf, validate_csrf
from markupsafe import Markup
from werkzeug.exceptions import BadRequest, HTTPException
from wtforms import ValidationError

from skillramp.catalog.auth import access
from skillramp.catalog.auth.access import SIGN_IN_KEY
from skillramp.catalog.insight.records import is_owner
from skillramp.catalog.site import language, markup, paging
from skillramp.catalog.store.lease import silent_for_s
from skillramp.catalog.sync.publish import refused
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.protocol.rollouts import Freeze
from skillramp.core.reasons import Reason, mean_text, reason
from skillramp.repository import forges

F = TypeVar("F", bound=Callable[..., Any])

STATIC = Path(__file__).with_name("static")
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


@dataclass(frozen=True)
class ExportedPage:
    """The page that a static export is rendering. Templates then omit whatever needs a server."""

    folder: str
    language: str
    folders: Mapping[str, str]  # the folder of each exported page, by its path on the site
    base_url: str | None
    follows_catalog: bool

    def link_to(self, file: str) -> str:
        """Returns a relative link, so that the export works from any folder."""
        return "../" * self.folder.count("/") + quote(file)


def index_file(language: str) -> str:
    """Returns the name of an exported page's file in this language."""
    return "index.html" if language == "en" else f"index.{language}.html"


def page(path: str, audience: access.Audience, method: str = "GET") -> Callable[[F], F]:
    """Registers a page. Its function gets a `RequestContext` and the variables in `path`."""

    def register(function: F) -> F:
        @access.open_to(audience)
        @wraps(function)
        def view(**arguments: Any) -> Any:
            if method == "POST":
                _check_csrf()
            return function(access.current(), **arguments)

        site.add_url_rule(path, view_func=view, methods=[method])
        return function

    return register


def _check_csrf() -> None:
    # Another site can make a browser send its cookie, but not a bearer token.
    if request.authorization and request.authorization.type == "bearer":
        return
    # Another tab has signed out already, which also ended this form's token.
    if request.endpoint == "site.sign_out" and SIGN_IN_KEY not in session:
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


@site.get("/static/<file>")
@access.open_to("everyone")
def static(file: str) -> Response:
    return send_from_directory(STATIC, file, max_age=_YEAR_S)


def render(template: str, status: int = 200, /, **values: Any) -> Response:
    context = _admitted_context()
    if context:
        catalog, forge = context.state.catalog, context.view.settings.forge
        values["repository"] = forges.repository_links(catalog.origin, catalog.branch, forge)
        values["freeze"] = msgspec.convert(catalog.freeze, Freeze | None)
    html = _templates(language.locale()).get_template(template).render(values, context=context)
    return Response(html, status, HEADERS, mimetype="text/html")


def error_page(status: int, message: Reason | str) -> Response:
    return render("error.html", status, failure=status, message=message)


def _admitted_context() -> access.RequestContext | None:
    """Returns the request's context, or None if the caller may not read the catalog at all."""
    context: access.RequestContext | None = g.get("context")
    try:
        if context:
            access.admit(context, "auditors" if context.caller.reads_all else "readers")
    except (HTTPException, SkillrampError):
        return None
    return context


@cache
def _digest(file: str) -> str:
    return hashlib.sha256((STATIC / file).read_bytes()).hexdigest()[:10]


def _asset(file: str) -> str:
    if exported := g.get("exported"):
        return f"{exported.link_to(f'static/{file}')}?v={_digest(file)}"
    return url_for("site.static", file=file, v=_digest(file))


def _href(endpoint: str, **values: Any) -> Markup:
    """Returns an `href` attribute, or nothing in an export that does not have that page."""
    address = url_for(endpoint, **values)
    if exported := g.get("exported"):
        folder = exported.folders.get(unquote(address))
        address = "" if folder is None else exported.link_to(folder + index_file(exported.language))
    return Markup(' href="{}"').format(address) if address else Markup()


def _back() -> str | None:
    """Returns the address to come back to after signing in."""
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
        asset=_asset,
        href=_href,
        index_file=index_file,
        languages=language.NAMES,
        most_chars=limits.README_CHARS,
        g=g,
        csrf_token=generate_csrf,
        here=paging.here,
        back=_back,
        is_owner=is_owner,
        now=_now,
        silent_for_s=silent_for_s,
        controller_stopped=reason("controller_stopped"),
        refused=lambda: [each.path for each in refused(access.current().node.store)],
    )
    templates.tests.update(prefixed=str.startswith)
    templates.filters.update(
        ago=lambda at: language.ago(_now() - at),
        utc=lambda at: datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%SZ"),
        span=language.span,
        number=language.number,
        rate=language.rate,
        figure=language.figure,
        mean=mean_text,
        sentence=lambda *why: markup.ticks(language.sentence(*why)),
        markdown=markup.markdown,
        ticks=markup.ticks,
        revealed=markup.revealed,
        # Jinja's own filter cuts at the last space, which may be far back in Chinese or in JSON.
        truncate=lambda text, most: text[:most] + "…" * (len(text) > most),
        json=markup.as_json,
        coloured=markup.coloured,
    )
    return templates
