"""The forms that an operator posts, and the Operations page that shows sync and the audit log."""

from flask import redirect, request, url_for
from werkzeug import Response
from werkzeug.exceptions import BadRequest, Conflict

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.paging import page_of, whole_number
from skillramp.catalog.site.rendering import page, render
from skillramp.releases.sync import refused
from skillramp.rollout import operations
from skillramp.store import transaction

_ENTRIES = 50


@page(f"/rollouts/<name>/<any({', '.join(operations.ACTIONS)}):action>", "operators", "POST")
def steer(context: RequestContext, name: str, action: str) -> Response:
    seen = request.form.get("canary")
    if (
        seen
        and seen != operations.rollout_status(context.node.watcher, context.caller, name).canary
    ):
        raise Conflict(
            gettext("Another version's rollout has begun since that page loaded. Look again first.")
        )
    percent = None
    if action == "set":
        try:
            percent = float(request.form.get("percent", "").strip().removesuffix("%"))
        except ValueError:
            raise BadRequest(gettext("A percent is a number from 0 to 99.")) from None
    after = operations.act(
        context.node.watcher, context.caller, name, action, request.form.get("reason", ""), percent
    )
    return redirect(url_for("site.rollout", name=after.skill), 303)


@page("/skills/<name>/<version>/<any(yank, unyank):action>", "operators", "POST")
def yank(context: RequestContext, name: str, version: str, action: str) -> Response:
    reason = request.form.get("reason", "")
    after = operations.yank(
        context.node.watcher, context.caller, name, version, reason, undo=action == "unyank"
    )
    return redirect(url_for("site.skill", name=after.skill, _anchor="versions"), 303)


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
