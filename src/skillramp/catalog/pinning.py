"""Pins a session to the revision at which it is first seen."""

from skillramp.catalog.access import Ask
from skillramp.catalog.view import View
from skillramp.store import sessions


def pinned(ask: Ask, session: str, revision: str | None = None) -> tuple[View, int]:
    """The session's revision number, and a view that knows it."""
    store, view, token = ask.node.store, ask.view, ask.caller.name
    if revision and revision not in view.revisions:
        view = latest(ask)
    number = view.revisions.get(revision or "", view.number)
    if ask.caller.role in ("anonymous", "reader"):
        return view, number
    now = store.clock()
    with store.read() as connection:
        held = sessions.find(connection, token, session)
    if not (held and held.is_live(now, view.numbers) and now - held.seen_at <= sessions.TOUCH_S):
        with store.write() as connection:
            held = sessions.pin(connection, token, {session: number}, now, view.numbers)[session]
    return (view if held.revision in view.ids else latest(ask)), held.revision


def latest(ask: Ask) -> View:
    """For a revision that another node has already handed out, and this one has yet to see."""
    ask.node.watcher.expire()
    return ask.node.watcher.current().view
