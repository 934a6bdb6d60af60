"""An operator's commands on a rollout or a release, as the API and the site both run them."""

from collections.abc import Callable
from functools import partial

from skillramp.errors import InvalidRequest, NotFound
from skillramp.reasons import Reason, reason
from skillramp.rollout import commands, storage
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.rollout.status import Status, status
from skillramp.snapshot.model import Caller
from skillramp.store.transaction import editing
from skillramp.store.watcher import StateWatcher

ACTIONS = (*commands.PLAIN, "set")
MAX_REASON = 500


def rollout_status(watcher: StateWatcher, caller: Caller, name: str) -> Status:
    skill, store = watcher.current().view.find(caller, name), watcher.store
    with store.read_together() as connection:
        return status(connection, storage.load_one(connection, skill.name, store.clock()))


def act(
    watcher: StateWatcher,
    caller: Caller,
    name: str,
    action: str,
    text: str,
    percent: float | None = None,
) -> Status:
    """Runs one of `ACTIONS`. `text` is the operator's reason for it."""
    if action == "promote" and not text.strip():
        raise InvalidRequest(reason("promote_needs_reason"))
    if action != "set":
        return _change(watcher, caller, name, text, commands.PLAIN[action])
    if percent is None or not 0 <= percent <= 99:
        raise InvalidRequest(reason("percent_out_of_range"))
    command = partial(commands.set_percent, percent=round(percent, 2))
    return _change(watcher, caller, name, text, command)


def yank(
    watcher: StateWatcher, caller: Caller, name: str, version: str, text: str, *, undo: bool = False
) -> Status:
    skill = watcher.current().view.find(caller, name, deleted=True)
    if not undo and not text.strip():
        raise InvalidRequest(reason("yank_needs_reason"))
    with watcher.store.read() as connection:
        if version not in storage.release_commits(connection, skill.name):
            raise NotFound(reason("no_such_version", name=skill.name, version=version[:100]))
    command = commands.unyank if undo else commands.yank
    return _change(watcher, caller, name, text, partial(command, version=version))


def _change(
    watcher: StateWatcher,
    caller: Caller,
    name: str,
    text: str,
    command: Callable[[RolloutUpdate, Reason], None],
) -> Status:
    skill = watcher.current().view.find(caller, name, deleted=True)
    text = " ".join(text.replace("\0", " ").split())
    if len(text) > MAX_REASON:
        raise InvalidRequest(reason("reason_too_long", limit=MAX_REASON))
    why = reason("by_operator" if text else "asked_by_operator", text=text, actor=caller.name)
    with editing(watcher.store, caller.name) as edit:
        update = storage.load_one(edit.connection, skill.name, edit.now)
        command(update, why)
        storage.save(edit, [update])
        after = status(edit.connection, update)
    watcher.expire()
    return after
