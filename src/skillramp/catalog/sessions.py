"""Pins a session to the revision at which it is first seen."""

from skillramp.catalog.auth.access import Ask
from skillramp.snapshot.view import View
from skillramp.store import sessions

MAX_RECENT = 50_000


def pinned(ask: Ask, session: str, revision: str | None = None) -> tuple[View, int]:
    """The session's revision number, and a view that knows it."""
    store, view, token = ask.node.store, ask.view, ask.caller.name
    if revision and revision not in view.revisions:
        view = latest(ask)
    number = view.revisions.get(revision or "", view.number)
    if ask.caller.role in ("anonymous", "reader"):
        return view, number
    now, recent = store.clock(), view.recent_pins
    held = recent.get((token, session))
    if held and held.is_fresh(now, view.numbers):
        return view, held.revision
    with store.read() as connection:
        held = sessions.find(connection, token, session)
    if not (held and held.is_fresh(now, view.numbers)):
        with store.write() as connection:
            held = sessions.pin(connection, token, {session: number}, now, view.numbers)[session]
    if len(recent) >= MAX_RECENT:
        recent.clear()
    recent[token, session] = held._replace(offer=None)
    return (view if held.revision in view.ids else latest(ask)), held.revision


def latest(ask: Ask) -> View:
    """For a revision that another node has already handed out, and this one has yet to see."""
    ask.node.watcher.expire()
    return ask.node.watcher.current().view
