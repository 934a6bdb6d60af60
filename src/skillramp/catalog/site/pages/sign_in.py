"""Signing in with the company's identity provider or with a token, and signing out."""

import re

import structlog
from flask import redirect, request, session, url_for
from werkzeug import Response

from skillramp.catalog.auth import oidc, tokens
from skillramp.catalog.auth.access import SIGN_IN_KEY, RequestContext
from skillramp.catalog.site.rendering import page, render
from skillramp.catalog.store import sign_ins
from skillramp.catalog.store.sign_ins import SignIn
from skillramp.catalog.store.tokens import hashed
from skillramp.catalog.store.transaction import editing
from skillramp.core.errors import NotFound, Refused, SkillrampError
from skillramp.core.reasons import Reason, reason
from skillramp.core.settings import SignInSettings

# A browser reads `//host` and `/\host` as another site, and drops tabs and newlines first.
_LOCAL_PATH = re.compile(r"/(?![/\\])[^\x00-\x20\\]{0,2000}")

log = structlog.get_logger()


@page("/sign-in", "everyone")
def sign_in_form(context: RequestContext) -> Response:
    return _form(context, request.args.get("next", ""))


@page("/sign-in", "everyone", "POST")
def sign_in(context: RequestContext) -> Response:
    token_hash, wanted = hashed(request.form.get("token", "").strip()), request.form.get("next", "")
    token = context.state.tokens.get(token_hash)
    state = token.state(context.node.store.clock(), context.view.settings) if token else "unknown"
    if state != "active":
        return _form(context, wanted, 401, reason(f"sign_in_token_{state}"))
    return _begin(context, SignIn(token_hash=token_hash), wanted)


@page("/sign-in/provider", "everyone")
def go_to_provider(context: RequestContext) -> Response:
    provider, callback = _provider(context), url_for("site.return_from_provider", _external=True)
    session["next"] = wanted = _local(request.args.get("next", ""))
    try:
        return oidc.redirect_to_provider(provider, callback)
    except SkillrampError as error:
        return _form(context, wanted, 503, error.args[0])


@page("/sign-in/callback", "everyone")
def return_from_provider(context: RequestContext) -> Response:
    provider, wanted = _provider(context), session.get("next", "")
    try:
        person, missing_claims = oidc.returning_person(provider)
    except SkillrampError as error:
        return _form(context, wanted, 401 if isinstance(error, Refused) else 503, error.args[0])
    with editing(context.node.store, person.name) as edit:
        tokens.update_groups(edit, person)
    context.node.watcher.expire()
    caller = person.caller(context.view.settings)
    if caller.role == "anonymous":
        log.warning(
            "sign-in refused", person=person.name, groups=person.groups, missing=missing_claims
        )
        why = reason("sign_in_no_group", name=person.name)
        if missing_claims and not person.groups:
            why = reason("sign_in_no_claim", name=person.name, claim=missing_claims[0])
        return _form(context, wanted, 403, why)
    log.info("signed in", person=person.name, role=caller.role, teams=caller.teams)
    return _begin(context, SignIn(person=person), wanted)


@page("/sign-out", "everyone", "POST")
def sign_out(context: RequestContext) -> Response:
    _end(context)
    is_open = context.view.settings.admits_visitors
    return redirect(url_for("site.skills" if is_open else "site.sign_in_form"), 303)


def _form(
    context: RequestContext, wanted: str, status: int = 200, problem: Reason | None = None
) -> Response:
    has_provider = context.view.settings.sign_in is not None
    return render("sign_in.html", status, wanted=wanted, problem=problem, has_provider=has_provider)


def _provider(context: RequestContext) -> SignInSettings:
    if context.view.settings.sign_in is None:
        raise NotFound(reason("no_provider"))
    return context.view.settings.sign_in


def _begin(context: RequestContext, who: SignIn, wanted: str) -> Response:
    _end(context)
    session.clear()  # a form token from before the sign-in may be known to someone else
    session[SIGN_IN_KEY] = sign_ins.begin(context.node.store, who)
    return redirect(request.script_root + _local(wanted), 303)


def _end(context: RequestContext) -> None:
    if SIGN_IN_KEY in session:
        sign_ins.end(context.node.store, session[SIGN_IN_KEY])
        session.clear()


def _local(path: str) -> str:
    return path if _LOCAL_PATH.fullmatch(path) else "/"
