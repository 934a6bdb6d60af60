"""The commands of an operator or the controller. `why` says who asks, and for what reason."""

from collections.abc import Callable
from dataclasses import replace

from semver import Version

from skillramp.core.errors import Refused
from skillramp.core.protocol.rollouts import State
from skillramp.core.reasons import Reason, reason
from skillramp.rollout.decide import Decision
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.rollout.state import Rollout

_STARTED: tuple[State, ...] = (
    "shadowing",
    "running",
    "paused",
    "awaiting_approval",
    "inconclusive",
)


def apply(update: RolloutUpdate, decision: Decision) -> None:
    _require_state(update, "judge", *_STARTED)
    match decision.step:
        case "advance":
            update.advance(decision.reason)
        case "promote":
            update.promote(decision.reason)
        case "roll_back":
            update.roll_back(decision.reason)
        case "ask":
            update.move("ask", "awaiting_approval", decision.reason, hold="approval")
        case "give_up":
            update.move("give_up", "inconclusive", decision.reason, hold="deadline")
        case "stop_guards":
            # Nothing would roll the canary back now, so it gets no new session.
            unguarded = {"hold": "unfair_shares", "percent": 0, "set_by_operator": False}
            update.move("stop_guards", "inconclusive", decision.reason, **unguarded)


def start(update: RolloutUpdate, why: Reason, percent: float | None = None) -> None:
    """Starts a pending rollout, or tries a rolled-back version again with no evidence."""
    history, wanted = update.history, update.history.tip.wanted
    if update.open:
        _require_state(update, "start", "pending")
    elif history.plan.active_version:
        raise Refused(update.about("start_pinned", history.plan.active_version))
    elif wanted is None or wanted == history.stable:
        raise Refused(update.about("start_nothing_new", wanted))
    elif wanted in history.yanked:
        raise Refused(update.about("start_yanked", wanted))
    if history.stable is None:
        raise Refused(update.about("start_no_stable", wanted))
    if not update.open:
        history.rolled_back = [version for version in history.rolled_back if version != wanted]
        update.begin(wanted)
    update.start(why, percent)


def pause(update: RolloutUpdate, why: Reason) -> None:
    _require_state(update, "pause", "shadowing", "running", "awaiting_approval")
    update.move("pause", "paused", why, hold="pause", **_clock(update))


def resume(update: RolloutUpdate, why: Reason) -> None:
    rollout = _require_state(update, "resume", "paused", "inconclusive")
    if not rollout.guarded:
        raise Refused(update.about("resume_unguarded", rollout.canary))
    clock = _clock(update) if rollout.state == "paused" else {"clock_at": update.now}
    update.move("resume", "resumed", why, hold=None, **clock)


def approve(update: RolloutUpdate, why: Reason) -> None:
    rollout = _require_state(update, "approve", "awaiting_approval")
    update.rollout = replace(rollout, clock_at=_clock(update)["clock_at"])
    if rollout.on_last_step and rollout.live:
        update.promote(reason("by_approval", why=why))
    else:
        update.advance(reason("by_approval", why=why), "approve")


def set_percent(update: RolloutUpdate, why: Reason, percent: float) -> None:
    rollout = _require_state(update, "set the percent of", "pending", *_STARTED)
    if rollout.phase == "shadow" and percent == 0:
        # A step of 0% would expose the `always_canary` teams.
        if rollout.state in ("shadowing", "awaiting_approval"):
            pause(update, why)
    elif not rollout.live:
        if not rollout.plan.steps:
            raise Refused(update.about("set_without_steps", rollout.canary))
        update.start_steps(why, percent) if rollout.phase == "shadow" else start(
            update, why, percent
        )
    elif not (rollout.set_by_operator and rollout.percent == percent):
        changes = {"percent": percent, "step_at": update.now, "set_by_operator": True}
        update.move("set", "percent_set", why, **changes)


def promote(update: RolloutUpdate, why: Reason) -> None:
    _require_state(update, "promote", "pending", *_STARTED)
    update.promote(why, forced=True)


def rollback(update: RolloutUpdate, why: Reason) -> None:
    """Rolls back the latest version. Asking twice is safe: two operators may act on one alarm."""
    history = update.history
    pin, stable = history.pin, history.stable
    ahead = pin and stable and Version.parse(pin) > Version.parse(stable)
    if ahead and not (update.rollout and update.rollout.canary == pin):
        update.begin(pin)
    if update.rollout is None or history.usable_stables == [update.rollout.canary]:
        raise Refused(update.about("rollback_no_earlier", stable))
    if update.rollout.state != "rolled_back":
        update.roll_back(why)


def yank(update: RolloutUpdate, why: Reason, version: str) -> None:
    if version in update.history.yanked:
        return
    update.history.yanked[version] = why
    update.withdrawn.add(version)
    update.note("yank", version, update.about("yanked", version, why=why))
    if update.open and update.open.canary == version:
        update.roll_back(reason("by_yank", why=why))
    _restart_if_stable_changed(update)


def unyank(update: RolloutUpdate, why: Reason, version: str) -> None:
    if update.history.yanked.pop(version, None) is None:
        raise Refused(update.about("not_yanked", version))
    update.note("unyank", version, update.about("unyanked", version, why=why))
    _restart_if_stable_changed(update)


# The commands that take only a reason.
PLAIN: dict[str, Callable[[RolloutUpdate, Reason], None]] = {
    each.__name__: each for each in (start, pause, resume, approve, promote, rollback)
}


def _restart_if_stable_changed(update: RolloutUpdate) -> None:
    """Starts the comparison again, since evidence against one stable version fits no other."""
    old, stable = update.open, update.history.stable
    if not old or old.stable == stable:
        return
    why = reason("stable_changed" if stable else "no_stable_left", version=stable)
    update.supersede(why)
    if old.canary == stable:
        return
    update.begin(old.canary)
    if stable and old.state in ("shadowing", "running") and not old.stopped:
        update.start(why)
        if update.rollout and update.rollout.phase != "shadow":
            update.withdrawn.remove(old.canary)
    else:
        update.wait(why)


def _clock(update: RolloutUpdate) -> dict[str, float]:
    """Returns the deadline's new start: time spent waiting for a person does not count."""
    assert update.rollout
    waited = update.now - update.rollout.state_at if update.rollout.hold else 0
    return {"clock_at": update.rollout.clock_at + waited}


def _require_state(update: RolloutUpdate, verb: str, *states: State) -> Rollout:
    if update.rollout is None:
        raise Refused(reason("no_rollout", verb=verb, name=update.name))
    if update.rollout.state not in states:
        state = update.rollout.state.replace("_", " ")
        raise Refused(update.about("wrong_state", update.rollout.canary, verb=verb, state=state))
    return update.rollout
