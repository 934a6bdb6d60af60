"""The page on which a person approves or denies a machine's `skillramp login`."""

from typing import Any, cast

from flask import redirect, request, url_for
from werkzeug import Response
from werkzeug.exceptions import TooManyRequests

from skillramp.catalog.auth import tokens
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.site.rendering import page, render
from skillramp.catalog.store import logins
from skillramp.catalog.store.people import Person
from skillramp.catalog.store.transaction import editing
from skillramp.core.errors import Refused
from skillramp.core.reasons import reason


@page("/device", "everyone")
def device(context: RequestContext) -> Response:
    typed = request.args.get("code", "").strip()
    code = logins.tidy_code(typed) if typed else None
    if context.person is None:
        here = url_for("site.device", code=code).removeprefix(request.script_root)
        return redirect(url_for("site.go_to_provider", next=here), 303)
    if code is None:
        return render("device.html")
    _count_attempt(context, context.person)
    with context.node.store.read() as connection:
        login = logins.undecided(connection, code, context.node.store.clock())
    return _form(context, context.person, code, login)


@page("/device", "people", "POST")
def decide_login(context: RequestContext) -> Response:
    person, code = context.person, logins.tidy_code(request.form.get("code", ""))
    assert person, "the audience `people` admits nobody else"
    _count_attempt(context, person)
    is_approved = request.form.get("decision") == "approve"
    try:
        with editing(context.node.store, person.name) as edit:
            if login := logins.undecided(edit.connection, code, edit.now):
                if is_approved:
                    tokens.check_room(edit, person)
                logins.decide(edit.connection, code, edit.now, person if is_approved else None)
    except Refused as error:
        return _form(context, person, code, login, error.args[0])
    if login is None:
        return _form(context, person, code, None)
    return render("device.html", login=login, decided="approved" if is_approved else "denied")


def _form(
    context: RequestContext,
    person: Person,
    code: str,
    login: logins.Login | None,
    problem: Any = None,
) -> Response:
    if login is None:
        return render("device.html", 404, is_unknown=True)
    role = tokens.role_for_machine(person, context.view.settings)
    status = 409 if problem else 200
    return render("device.html", status, code=code, login=login, role=role, problem=problem)


def _count_attempt(context: RequestContext, person: Person) -> None:
    """Keeps a person from finding someone else's login by trying codes."""
    if not context.node.code_attempts.allows(person.subject):
        raise TooManyRequests(cast(str, reason("too_many_codes")), retry_after=60)
