"""The forms that an operator posts, and the Operations page that shows sync and the audit log."""

from flask import redirect, request, url_for
from werkzeug import Response
from werkzeug.exceptions import BadRequest, Conflict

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
    if (canary := form.get("canary")) and canary != operations.rollout_status(
        watcher, caller, name
    ).canary:
        raise Conflict(
            gettext("Another version's rollout has begun since that page loaded. Look again first.")
        )
    percent = None
    if action == "set":
        try:
            percent = float(request.form.get("percent", "").strip().removesuffix("%"))
        except ValueError:
            raise BadRequest(gettext("A percent is a number from 0 to 99.")) from None
    seen = form.get("seen", type=int)
    after = operations.act(watcher, caller, name, action, form.get("reason", ""), percent, seen)
    return redirect(url_for("site.rollout", name=after.skill), 303)


@page("/skills/<name>/<version>/<any(yank, unyank):action>", "operators", "POST")
def yank(context: RequestContext, name: str, version: str, action: str) -> Response:
    watcher, reason = context.node.watcher, request.form.get("reason", "")
    try:
        operations.yank(watcher, context.caller, name, version, reason, undo=action == "unyank")
    except Refused as error:
        # The second click of a double click finds the yank already undone.
        if getattr(error.args[0], "code", None) != "not_yanked":
            raise
    skill = context.skill(name, deleted=True)
    return redirect(url_for("site.skill", name=skill.name, _anchor="versions"), 303)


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
