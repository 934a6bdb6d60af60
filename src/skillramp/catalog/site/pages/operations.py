"""The forms that an operator posts, and the Operations page that shows sync and the audit log."""

import sys
from datetime import UTC, datetime

from flask import redirect, request, url_for
from werkzeug import Response
from werkzeug.exceptions import BadRequest

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.controller import operations
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.paging import page_of, whole_number
from skillramp.catalog.site.rendering import page, render
from skillramp.catalog.store import transaction
from skillramp.catalog.sync.publish import refused
from skillramp.core.errors import Refused

_ENTRIES = 50


@page(f"/rollouts/<name>/<any({', '.join(operations.ACTIONS)}):action>", "operators", "POST")
def steer(context: RequestContext, name: str, action: str) -> Response:
    watcher, caller, form = context.node.watcher, context.caller, request.form
    percent = None
    if action == "set":
        try:
            percent = float(request.form.get("percent", "").strip().removesuffix("%"))
        except ValueError:
            raise BadRequest(gettext("A percent is a number from 0 to 99.")) from None
    skill, version = context.skill(name, deleted=True), form.get("version")
    try:
        operations.act(watcher, caller, name, action, _reason(), percent, _seen(), version)
    except Refused:
        # A colleague, the controller or the first click of two has done what was asked.
        if not (version and operations.is_rolled_back(watcher, name, version)):
            raise
    return redirect(url_for("site.rollout", name=skill.name), 303)


@page("/skills/<name>/<version>/<any(yank, unyank):action>", "operators", "POST")
def yank(context: RequestContext, name: str, version: str, action: str) -> Response:
    watcher, undo = context.node.watcher, action == "unyank"
    after = operations.yank(
        watcher, context.caller, name, version, _reason(), undo=undo, seen=_seen()
    )
    return redirect(url_for("site.skill", name=after.skill, _anchor="versions"), 303)


@page("/freeze", "operators", "POST")
def freeze(context: RequestContext) -> Response:
    day = request.form.get("until", "").strip()
    try:
        until = datetime.strptime(day, "%Y-%m-%d").replace(tzinfo=UTC).timestamp() if day else None
    except ValueError:
        raise BadRequest(gettext("Give a date such as 2027-01-04, or none.")) from None
    operations.begin_freeze(context.node.watcher, context.caller, _reason(), until, _seen())
    return redirect(url_for("site.rollouts"), 303)


@page("/unfreeze", "operators", "POST")
def unfreeze(context: RequestContext) -> Response:
    operations.end_freeze(context.node.watcher, context.caller, _reason(), _seen())
    return redirect(url_for("site.rollouts"), 303)


def _reason() -> str:
    return request.form.get("reason", "")


def _seen() -> int:
    """Returns the audit log's last entry at the time when the form's page was loaded.

    A request that does not say is taken to have seen them all.
    """
    return request.form.get("seen", sys.maxsize, type=int)


@page("/operations", "auditors")
def overview(context: RequestContext) -> Response:
    with context.node.store.read() as connection:
        history = transaction.history(
            connection, before=whole_number("before", 0), most=_ENTRIES + 1
        )
    return render(
        "operations.html",
        page=page_of(refused(context.node.store)),
        history=history[:_ENTRIES],
        more=len(history) > _ENTRIES,
    )
