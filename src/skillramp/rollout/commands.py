"""What an operator or the controller does to a skill. `why` names who asks, and their reason."""

from collections.abc import Callable
from dataclasses import replace

from semver import Version

from skillramp.errors import Refused
from skillramp.rollout.analysis.decide import Decision
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.rollout.state import LIVE, OPEN, Rollout, State


def apply(update: RolloutUpdate, decision: Decision) -> None:
    at = f"at {_needs(update, 'judge', *LIVE).percent:g}%: {decision.reason}"
    match decision.step:
        case "advance":
            update.advance(decision.reason)
        case "promote":
            update.promote(decision.reason)
        case "roll_back":
            update.roll_back(decision.reason)
        case "ask":
            update.move("ask", "awaiting_approval", f"awaits approval {at}")
        case "give_up" | "stop_guards":
            guarded = decision.step == "give_up"
            update.move(decision.step, "inconclusive", f"is inconclusive {at}", guarded=guarded)


def start(update: RolloutUpdate, why: str, percent: float | None = None) -> None:
    """Also the one way to try a rolled-back version again. It begins with no evidence."""
    history, wanted = update.history, update.history.tip.wanted
    if update.open:
        _needs(update, "start", "pending")
    elif history.plan.active_version:
        raise Refused(f"{update.name} is pinned to {history.plan.active_version} by its plan")
    elif wanted is None or wanted == history.stable:
        raise Refused(f"{update.name} has no new version to roll out: merge one at L2 or L3")
    elif wanted in history.yanked:
        raise Refused(f"{update.name} {wanted} is yanked: undo the yank first")
    if history.stable is None:
        raise Refused(f"{update.name} has no stable version to compare with: undo its yank")
    if not update.open:
        history.rolled_back = [version for version in history.rolled_back if version != wanted]
        update.begin(wanted)
    update.start(why, percent)


def pause(update: RolloutUpdate, why: str) -> None:
    rollout = _needs(update, "pause", "running", "awaiting_approval")
    update.move("pause", "paused", f"paused at {rollout.percent:g}%: {why}", **_clock(update))


def resume(update: RolloutUpdate, why: str) -> None:
    rollout = _needs(update, "resume", "paused", "inconclusive")
    if not rollout.guarded:
        raise Refused(f"{update.name}'s arms cannot be compared: promote it or roll it back")
    clock = _clock(update) if rollout.state == "paused" else {"clock_at": update.now}
    update.move("resume", "running", f"resumed at {rollout.percent:g}%: {why}", **clock)


def approve(update: RolloutUpdate, why: str) -> None:
    rollout = _needs(update, "approve", "awaiting_approval")
    update.rollout = replace(rollout, clock_at=_clock(update)["clock_at"])
    if rollout.on_last_step:
        update.promote(f"approved, {why}")
    else:
        update.advance(f"approved, {why}", "approve")


def set_percent(update: RolloutUpdate, why: str, percent: float) -> None:
    rollout = _needs(update, "set the percent of", *OPEN)
    if rollout.state == "pending":
        start(update, why, percent)
    else:
        text = f"set to {percent:g}%: {why}"
        update.move("set", rollout.state, text, percent=percent, step_at=update.now)


def promote(update: RolloutUpdate, why: str) -> None:
    _needs(update, "promote", *OPEN)
    update.promote(why)


def rollback(update: RolloutUpdate, why: str) -> None:
    """Asking twice takes back one version: two operators may well act on the same alarm."""
    history = update.history
    pin, stable = history.pin, history.stable
    ahead = pin and stable and Version.parse(pin) > Version.parse(stable)
    if ahead and not (update.rollout and update.rollout.canary == pin):
        update.begin(pin)
    if update.rollout is None or history.usable_stables == [update.rollout.canary]:
        raise Refused(
            f"{update.name} has no earlier stable version to go back to: "
            "pin a release in its plan, or yank this one"
        )
    if update.rollout.state != "rolled_back":
        update.roll_back(why)


def yank(update: RolloutUpdate, why: str, version: str) -> None:
    if version in update.history.yanked:
        return
    update.history.yanked[version] = why
    update.withdrawn.add(version)
    update.note("yank", version, f"{update.name} {version} yanked: {why}")
    if update.open and update.open.canary == version:
        update.roll_back(f"yanked, {why}")
    _compare_afresh(update)


def unyank(update: RolloutUpdate, why: str, version: str) -> None:
    if update.history.yanked.pop(version, None) is None:
        raise Refused(f"{update.name} {version} is not yanked")
    update.note("unyank", version, f"{update.name} {version} is yanked no more: {why}")
    _compare_afresh(update)


# The commands that take only a reason.
PLAIN: dict[str, Callable[[RolloutUpdate, str], None]] = {
    each.__name__: each for each in (start, pause, resume, approve, promote, rollback)
}


def _compare_afresh(update: RolloutUpdate) -> None:
    """Evidence against one stable version says nothing against another."""
    old, stable = update.open, update.history.stable
    if not old or old.stable == stable:
        return
    why = f"stable is now {stable}" if stable else "no stable version is left to compare it with"
    update.supersede(why)
    if old.canary == stable:
        return
    update.begin(old.canary)
    if stable and old.state == "running":
        update.withdrawn.remove(old.canary)
        update.start(why)
    else:
        update.wait(why)


def _clock(update: RolloutUpdate) -> dict[str, float]:
    """Time spent waiting for a person does not count towards the deadline."""
    assert update.rollout
    waited = 0 if update.rollout.state == "running" else update.now - update.rollout.state_at
    return {"clock_at": update.rollout.clock_at + waited}


def _needs(update: RolloutUpdate, verb: str, *states: State) -> Rollout:
    if update.rollout is None:
        raise Refused(f"cannot {verb} {update.name}: it has no rollout")
    if update.rollout.state not in states:
        state = update.rollout.state.replace("_", " ")
        raise Refused(f"cannot {verb} {update.name} {update.rollout.canary}: it is {state}")
    return update.rollout
