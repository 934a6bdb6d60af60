"""What an operator does to a rollout or a release. The API and the site both come here."""

from collections.abc import Callable
from functools import partial

from werkzeug.exceptions import BadRequest

from skillramp.catalog.auth.access import RequestContext
from skillramp.errors import NotFound
from skillramp.releases.queries import releases_of
from skillramp.rollout import commands, storage
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.rollout.status import Status, status
from skillramp.store.transaction import editing

ACTIONS = (*commands.PLAIN, "set")
MAX_REASON = 500


def rollout_status(context: RequestContext, name: str) -> Status:
    skill, store = context.skill(name), context.node.store
    with store.read_together() as connection:
        return status(connection, storage.load_one(connection, skill.name, store.clock()))


def act(
    context: RequestContext, name: str, action: str, reason: str, percent: float | None = None
) -> Status:
    if action == "promote" and not reason.strip():
        raise BadRequest("promoting overrides the evidence, so it needs a reason")
    if action != "set":
        return _change(context, name, reason, commands.PLAIN[action])
    if percent is None or not 0 <= percent <= 99:
        raise BadRequest("a percent is 0 to 99; to give everyone the version, promote it")
    return _change(context, name, reason, partial(commands.set_percent, percent=round(percent, 2)))


def yank(
    context: RequestContext, name: str, version: str, reason: str, *, undo: bool = False
) -> Status:
    skill = context.skill(name, deleted=True)
    if not undo and not reason.strip():
        raise BadRequest("a yank needs a reason, which its users will be shown")
    with context.node.store.read() as connection:
        if version not in releases_of(connection, skill.name):
            raise NotFound(f"{skill.name} has no version {version[:100]!r}")
    command = commands.unyank if undo else commands.yank
    return _change(context, name, reason, partial(command, version=version))


def _change(
    context: RequestContext, name: str, reason: str, command: Callable[[RolloutUpdate, str], None]
) -> Status:
    skill, actor = context.skill(name, deleted=True), context.caller.name
    reason = " ".join(reason.replace("\0", " ").split())
    if len(reason) > MAX_REASON:
        raise BadRequest(f"a reason is at most {MAX_REASON} characters")
    with editing(context.node.store, actor) as edit:
        update = storage.load_one(edit.connection, skill.name, edit.now)
        command(update, f"{reason} (by {actor})" if reason else f"asked for by {actor}")
        storage.save(edit, [update])
        after = status(edit.connection, update)
    context.node.watcher.expire()
    return after
