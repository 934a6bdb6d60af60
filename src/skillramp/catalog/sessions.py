"""A session keeps the revision at which it is first seen."""

from collections.abc import Mapping

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.store import sessions
from skillramp.catalog.store.view import View

MAX_RECENT = 50_000


def revision_of(
    context: RequestContext, session: str, revision: str | None = None
) -> tuple[View, int]:
    """Returns a view that includes the session's revision, and that revision's number."""
    store, view, token = context.node.store, context.view, context.caller.name
    if revision and revision not in view.revisions:
        view = latest(context)
    number = view.revisions.get(revision or "", view.number)
    if context.caller.role not in ("agent", "operator"):
        return view, number
    now, recent = store.clock(), view.recent_sessions
    held = recent.get((token, session))
    if held and held.is_fresh(now, view.numbers):
        return view, held.revision
    request = sessions.NewSession(token, session, number, view.numbers)
    # Trying to insert is quickest for a new session, but a read also works while writes fail.
    held = None if held or not store.takes_writes else context.node.new_sessions.submit(request)
    held = held or sessions.open_alone(store, request)
    if len(recent) >= MAX_RECENT:
        recent.clear()
    recent[token, session] = held._replace(offer=None)
    return (view if held.revision in view.ids else latest(context)), held.revision


def revisions_of(context: RequestContext, wanted: Mapping[str, str]) -> dict[str, str]:
    """Does `revision_of` for many sessions in one transaction. Revisions are given by id."""
    store, view = context.node.store, latest(context)
    numbers = {session: view.revisions.get(id, view.number) for session, id in wanted.items()}
    if context.caller.role in ("agent", "operator"):
        with store.write() as connection:
            kept = sessions.open_locked(
                connection, context.caller.name, numbers, store.clock(), view.numbers
            )
        view, numbers = latest(context), {session: held.revision for session, held in kept.items()}
    return {session: view.ids.get(number, view.revision) for session, number in numbers.items()}


def latest(context: RequestContext) -> View:
    """Reloads the view, for a revision that another node has served and this one has not seen."""
    context.node.watcher.expire()
    return context.node.watcher.current().view
