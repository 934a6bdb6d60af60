"""An operator's commands on a rollout or a release, as the API and the site both run them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from skillramp.catalog.controller import freeze, storage
from skillramp.catalog.controller.status import status
from skillramp.catalog.store.transaction import Edit, editing, history
from skillramp.catalog.store.view import StateWatcher
from skillramp.core import limits
from skillramp.core.errors import InvalidRequest, NotFound, Refused
from skillramp.core.protocol.rollouts import FreezeResult, Status
from skillramp.core.reasons import Reason, reason
from skillramp.core.skill.names import key
from skillramp.core.snapshot import Caller
from skillramp.rollout import commands
from skillramp.rollout.release_history import RolloutUpdate

ACTIONS = (*commands.PLAIN, "set")

# The actions under which the audit log may record a command, besides its own name.
_LOGGED_AS = {"start": ("shadow", "promote"), "approve": ("start", "promote"), "set": ("start",)}

# These leave the same version on trial, so they must not get in the way of stopping it.
_WITHIN_A_ROLLOUT = (
    *("advance", "ask", "give_up", "stop_guards", "plan"),
    *("start", "pause", "resume", "set", "approve"),
)


class _Click(NamedTuple):
    action: str
    percent: float | None
    seen: int | None


def rollout_status(watcher: StateWatcher, caller: Caller, name: str) -> Status:
    skill, store = watcher.current().view.find(caller, name), watcher.store
    with store.read_together() as connection:
        return status(connection, storage.load_one(connection, skill.name, store.clock()), caller)


def act(
    watcher: StateWatcher,
    caller: Caller,
    name: str,
    action: str,
    text: str,
    percent: float | None = None,
    seen: int | None = None,
    version: str | None = None,
) -> Status:
    """Runs one of `ACTIONS`. `text` is the operator's reason for it.

    `seen` is the skill's last audit entry when the operator looked. With it, the action is refused
    if the rollout has changed since. A rollback of a `version` means the same whatever has changed.
    """
    if action == "promote" and not text.strip():
        raise InvalidRequest(reason("promote_needs_reason"))
    if version:
        skill = watcher.current().view.find(caller, name, deleted=True)
        taking = partial(commands.rollback_version, version=version, in_use=skill.versions_in_use)
        return _change(watcher, caller, name, text, taking)
    if action != "set":
        is_repeat = partial(_is_repeat, _Click(action, None, seen))
        return _change(watcher, caller, name, text, commands.PLAIN[action], is_repeat)
    if percent is None or not 0 <= percent <= 99:
        raise InvalidRequest(reason("percent_out_of_range"))
    command = partial(commands.set_percent, percent=round(percent, 2))
    is_repeat = partial(_is_repeat, _Click(action, round(percent, 2), seen))
    return _change(watcher, caller, name, text, command, is_repeat)


def is_rolled_back(watcher: StateWatcher, name: str, version: str) -> bool:
    with watcher.store.read() as connection:
        return version in storage.load_one(connection, name, 0).history.rolled_back


def yank(
    watcher: StateWatcher,
    caller: Caller,
    name: str,
    version: str,
    text: str,
    *,
    undo: bool = False,
    seen: int | None = None,
) -> Status:
    """Yanks a release, or undoes that. `seen` is as for `act`."""
    skill = watcher.current().view.find(caller, name, deleted=True)
    if not undo and not text.strip():
        raise InvalidRequest(reason("yank_needs_reason"))
    with watcher.store.read() as connection:
        if version not in storage.release_commits(connection, skill.name):
            raise NotFound(reason("no_such_version", name=skill.name, version=version[:100]))

    def is_repeat(edit: Edit, update: RolloutUpdate) -> bool:
        if seen is None:
            return False
        if (version in update.history.yanked) != undo:
            return True
        since = _entries_since(edit, seen, key(skill.name))
        newer_yanks = [e for e in since if (e["action"], e["version"]) == ("yank", version)]
        if undo and newer_yanks:
            raise _out_of_date(newer_yanks)
        if not undo and since and is_last_version(update, version):
            raise Refused(update.about("now_last_version", version))
        return False

    command = commands.unyank if undo else commands.yank
    return _change(watcher, caller, name, text, partial(command, version=version), is_repeat)


def is_last_version(update: RolloutUpdate, version: str) -> bool:
    """Returns whether agents would lose the skill if this version were yanked."""
    if version != (update.history.pin or update.history.stable):
        return False
    trial = update.trial()
    commands.yank(trial, reason("verbatim", text=""), version)
    return not (trial.history.pin or trial.history.stable)


def begin_freeze(
    watcher: StateWatcher, caller: Caller, text: str, until: float | None, seen: int | None = None
) -> FreezeResult:
    """`seen` is the last audit entry when the operator looked. A newer freeze then stands."""
    if not (text := _one_line(text)):
        raise InvalidRequest(reason("freeze_needs_reason"))
    with editing(watcher.store, caller.name) as edit:
        freeze.end_if_over(edit)
        if newer := [each for each in _freezes_since(edit, seen) if each["actor"] != edit.actor]:
            raise _out_of_date(newer)
        found = freeze.begin(edit, text, until)
    watcher.expire()
    return FreezeResult(found, [str(each.reason) for each in edit.entries])


def end_freeze(
    watcher: StateWatcher, caller: Caller, text: str, seen: int | None = None
) -> FreezeResult:
    with editing(watcher.store, caller.name) as edit:
        if newer := _freezes_since(edit, seen):
            raise _out_of_date(newer)
        freeze.end(edit, _operators_reason(caller, text))
    watcher.expire()
    return FreezeResult(None, [str(each.reason) for each in edit.entries])


def _freezes_since(edit: Edit, seen: int | None) -> list[dict[str, Any]]:
    if seen is None or not storage.freeze_in_force(edit.connection):
        return []
    return [each for each in _entries_since(edit, seen) if each["action"] == "freeze"]


def _one_line(text: str) -> str:
    text = " ".join(text.replace("\0", " ").split())
    if len(text) > limits.OPERATOR_REASON_CHARS:
        raise InvalidRequest(reason("reason_too_long", limit=limits.OPERATOR_REASON_CHARS))
    return text


def _operators_reason(caller: Caller, text: str) -> Reason:
    text = _one_line(text)
    return reason("by_operator" if text else "asked_by_operator", text=text, actor=caller.name)


def _change(
    watcher: StateWatcher,
    caller: Caller,
    name: str,
    text: str,
    command: Callable[[RolloutUpdate, Reason], None],
    is_repeat: Callable[[Edit, RolloutUpdate], bool] | None = None,
) -> Status:
    skill = watcher.current().view.find(caller, name, deleted=True)
    why = _operators_reason(caller, text)
    with editing(watcher.store, caller.name) as edit:
        freeze.end_if_over(edit)
        update = storage.load_one(edit.connection, skill.name, edit.now)
        if not (is_repeat and is_repeat(edit, update)):
            command(update, why)
            storage.save(edit, [update])
        after = status(edit.connection, update, caller)
    watcher.expire()
    return after


def _is_repeat(click: _Click, edit: Edit, update: RolloutUpdate) -> bool:
    """Returns whether this click was just applied. Raises `Refused` if something else happened."""
    if click.seen is None:
        return False
    if not (since := _entries_since(edit, click.seen, key(update.name))):
        return False
    actions = (click.action, *_LOGGED_AS.get(click.action, ()))
    is_same = all(each["actor"] == edit.actor and each["action"] in actions for each in since)
    if is_same and update.rollout and click.percent in (None, update.rollout.percent):
        return True
    stops = click.action in ("pause", "rollback") or click.percent == 0
    if stops and all(each["action"] in _WITHIN_A_ROLLOUT for each in since):
        return False
    raise _out_of_date(since)


def _entries_since(edit: Edit, seen: int, skill: str | None = None) -> list[dict[str, Any]]:
    return history(edit.connection, skill, after=seen, most=None)


def _out_of_date(since: list[dict[str, Any]]) -> Refused:
    change = since[0]["reason_code"] or reason("verbatim", text=since[0]["text"])
    return Refused(reason("page_out_of_date", change=change))
