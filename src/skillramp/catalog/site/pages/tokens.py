"""A signed-in person's own tokens, and the list of all tokens for operators and auditors."""

from typing import Any

from flask import redirect, request, session, url_for
from werkzeug import Response

from skillramp.catalog.auth import tokens
from skillramp.catalog.auth.access import SIGN_IN_KEY, RequestContext
from skillramp.catalog.auth.tokens import summaries
from skillramp.catalog.site.paging import page_of
from skillramp.catalog.site.rendering import page, render
from skillramp.catalog.store.people import Person
from skillramp.catalog.store.transaction import editing
from skillramp.core.errors import InvalidRequest, Refused


@page("/tokens", "people")
def own_tokens(context: RequestContext) -> Response:
    return _own_tokens(context)


@page("/tokens", "people", "POST")
def create_own_token(context: RequestContext) -> Response:
    person, form = _person(context), request.form
    typed = {name: form.get(name, "").strip() for name in ("label", "role", "days")}
    typed["browser_secret"] = session[SIGN_IN_KEY]
    try:
        with editing(context.node.store, person.name) as edit:
            teams = form.getlist("teams")
            secret = tokens.create(edit, person, context.view.settings, teams=teams, **typed)
    except (InvalidRequest, Refused) as error:
        return _own_tokens(context, 409 if isinstance(error, Refused) else 400, error.args[0])
    context.node.watcher.expire()
    return _own_tokens(context, secret=secret)


@page("/tokens/revoke", "people", "POST")
def revoke_own_token(context: RequestContext) -> Response:
    person = _person(context)
    with editing(context.node.store, person.name) as edit:
        tokens.revoke(edit, person, request.form.get("name", ""))
    context.node.watcher.expire()
    return redirect(url_for("site.own_tokens"), 303)


@page("/operations/tokens", "auditors")
def all_tokens(context: RequestContext) -> Response:
    return render("all_tokens.html", page=page_of(summaries(context.node)[::-1], 100))


def _own_tokens(
    context: RequestContext, status: int = 200, problem: Any = None, secret: str | None = None
) -> Response:
    person = _person(context)
    return render(
        "own_tokens.html",
        status,
        page=page_of(summaries(context.node, person)[::-1]),
        roles=person.roles(context.view.settings),
        problem=problem,
        typed=request.form if problem else None,
        secret=secret,
    )


def _person(context: RequestContext) -> Person:
    assert context.person, "the audience `people` admits nobody else"
    return context.person
