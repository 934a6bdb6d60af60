"""The list of sets, each with the command that follows it."""

from flask import Response

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.following import Follower
from skillramp.catalog.site.paging import page_of
from skillramp.catalog.site.rendering import page, render

_MAX_LINKS = 200


@page("/sets", "readers")
def sets(context: RequestContext) -> Response:
    found = Follower(context.node.store, context.view, context.caller).sets()
    return render("sets.html", page=page_of(found), most=_MAX_LINKS)
