"""The commands of an operator or the controller. `why` says who asks, and for what reason."""

from collections.abc import Callable, Container
from dataclasses import replace

from semver import Version

from skillramp.core.errors import Refused
from skillramp.core.protocol.rollouts import State
from skillramp.core.reasons import Reason, joined, reason
from skillramp.rollout.branch_changes import carry_on, start_unless_held
from skillramp.rollout.decide import ALARM_REPEAT_S, Decision
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.rollout.state import Rollout

_MOVING: tuple[State, ...] = ("shadowing", "running", "rechecking")
_OPEN: tuple[State, ...] = (*_MOVING, "pending", "paused", "awaiting_approval", "inconclusive")


def apply(update: RolloutUpdate, decision: Decision) -> None:
    why = decision.reason
    match decision.step:
        case "advance":
            update.advance(why)
        case "promote":
            update.promote(why, decision.basis)
        case "roll_back":
            update.roll_back(why)
        case "ask":
            update.move("ask", "awaiting_approval", why, hold="approval", basis=decision.basis)
        case "give_up":
            update.move("give_up", "inconclusive", why, hold="deadline")
        case "give_up_in_doubt":
            update.move("give_up", "inconclusive", why, hold="doubt")
        case "stop_guards":
            was_paused = update.rollout and update.rollout.hold == "pause"
            update.move(
                "stop_guards", "inconclusive", why, hold="unfair_shares", was_paused=was_paused
            )
        case "restart_guards":
            hold = "pause" if update.rollout and update.rollout.was_paused else None
            clock_at = update.clock_after_hold()
            update.move("resume", "guards_restarted", why, hold=hold, clock_at=clock_at)
        case "alarm":
            _raise_alarm(update, decision)
        case "end_alarm":
            assert update.rollout
            update.rollout, version = replace(update.rollout, alarm=None), update.rollout.canary
            update.note("end_alarm", version, update.about("alarm_ended", version))
        case "end_watch":
            update.end_watch(why)


def _raise_alarm(update: RolloutUpdate, decision: Decision) -> None:
    """Starts a re-check. Where there can be none, it tells a person, and again each day."""
    rollout = update.rollout
    assert rollout
    if not (obstacle := update.why_no_recheck()):
        update.recheck(decision.reason, decision.scores or {})
    elif not rollout.alarm or update.now - rollout.alarm_at >= ALARM_REPEAT_S:
        said = update.about("needs_a_look", rollout.canary, why=decision.reason, obstacle=obstacle)
        update.rollout = replace(rollout, alarm=said, alarm_at=update.now)
        update.note("alarm", rollout.canary, said)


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
    _require_no_freeze(update)
    if not update.open:
        history.rolled_back = [version for version in history.rolled_back if version != wanted]
        update.begin(wanted)
    update.start(why, percent)


def pause(update: RolloutUpdate, why: Reason) -> None:
    _require_state(update, "pause", *_MOVING, "awaiting_approval")
    clock_at = update.clock_after_hold()
    update.move("pause", "paused", why, hold="pause", clock_at=clock_at)


def resume(update: RolloutUpdate, why: Reason) -> None:
    rollout = _require_state(update, "resume", "paused", "inconclusive")
    _require_guards(update, rollout)
    if rollout.is_closed:
        _require_no_freeze(update)
    clock_at = update.clock_after_hold() if rollout.hold == "pause" else update.now
    update.move("resume", "resumed", why, hold=None, clock_at=clock_at)
    carry_on(update)


def approve(update: RolloutUpdate, why: Reason) -> None:
    rollout = _require_state(update, "approve", "awaiting_approval")
    if rollout.lowered:
        percent = {"percent": rollout.percent, "planned": rollout.planned_percent}
        raise Refused(update.about("approve_lowered", rollout.canary, **percent))
    _require_no_freeze(update)
    update.rollout = replace(rollout, clock_at=update.clock_after_hold())
    if rollout.on_last_step and rollout.live:
        update.promote(reason("by_approval", why=why), rollout.basis)
    else:
        update.advance(reason("by_approval", why=why), "approve")


def set_percent(update: RolloutUpdate, why: Reason, percent: float) -> None:
    rollout = _require_state(update, "set the percent of", *_OPEN)
    if rollout.live:
        _set_live_percent(update, rollout, why, percent)
    elif rollout.phase == "shadow" and percent == 0:
        # A step of 0% would expose the `always_canary` teams.
        if rollout.hold in (None, "approval"):
            pause(update, why)
    elif not rollout.plan.steps:
        raise Refused(update.about("set_without_steps", rollout.canary))
    elif rollout.phase == "shadow":
        _require_no_freeze(update)
        update.start_steps(why, percent)
    else:
        start(update, why, percent)


def _set_live_percent(update: RolloutUpdate, rollout: Rollout, why: Reason, percent: float) -> None:
    if percent > rollout.offered_percent:
        _require_guards(update, rollout)
        _require_no_freeze(update)
    lowered = percent == 0 or percent < max(rollout.percent, rollout.planned_percent)
    hold, clock_at = rollout.hold, rollout.clock_at
    if hold == "doubt" and percent:  # the operator gives it another deadline, as by `resume`
        hold, clock_at = None, update.now
    elif rollout.lowered:  # the deadline has stood still
        clock_at = min(clock_at + update.now - rollout.step_at, update.now)
    was = rollout.set_by_operator, rollout.percent, rollout.lowered, rollout.hold
    if was != (True, percent, lowered, hold):
        changes = {"percent": percent, "lowered": lowered, "hold": hold, "clock_at": clock_at}
        update.move("set", "percent_set", why, set_by_operator=True, step_at=update.now, **changes)
        carry_on(update)


def promote(update: RolloutUpdate, why: Reason) -> None:
    _require_state(update, "promote", *_OPEN)
    _require_no_freeze(update)
    update.promote(why, "forced")


def rollback(update: RolloutUpdate, why: Reason) -> None:
    """Rolls back the latest version. Asking twice is safe: two operators may act on one alarm."""
    history, rollout = update.history, update.rollout
    pin, stable = history.pin, history.stable
    is_done = rollout and rollout.ending == "rolled_back"
    if rollout and is_done and history.plan.active_version in (None, rollout.canary):
        return
    if pin and stable and Version.parse(pin) > Version.parse(stable):
        _take_back(update, why, pin)
    elif rollout is None:
        raise Refused(update.about("rollback_no_earlier", stable))
    elif pin and pin != rollout.canary:
        raise Refused(update.about("rollback_pinned", pin, latest=rollout.canary))
    else:
        _take_back(update, why, rollout.canary)


def rollback_version(
    update: RolloutUpdate, why: Reason, version: str, in_use: Container[str]
) -> None:
    """Rolls back one version. `in_use` are those that new or running sessions get."""
    if version not in in_use and not (update.open and update.open.canary == version):
        current = update.history.pin or update.history.stable
        code = "rollback_unused" if current else "rollback_none_used"
        raise Refused(update.about(code, version, current=current))
    _take_back(update, why, version)


def _take_back(update: RolloutUpdate, why: Reason, version: str) -> None:
    history, rollout = update.history, update.rollout
    is_latest = rollout and rollout.canary == version
    if not is_latest and rollout and rollout.stable == version:
        update.end_recheck(reason("other_arm_taken_back", version=version))
    if history.usable_stables == [version]:
        raise Refused(update.about("rollback_no_earlier", version))
    if is_latest:
        update.roll_back(why)
        return
    is_current = version in (history.pin, history.stable)
    update.withdraw(version)
    if is_current and not update.open:
        update.begin(version)  # so that the status is about this version
        update.roll_back(why)
    else:
        update.note("rollback", version, update.about("rolled_back", version, why=why))
        _restart_if_stable_changed(update)


def yank(update: RolloutUpdate, why: Reason, version: str) -> None:
    if version in update.history.yanked:
        return
    if update.open and update.open.stable == version:
        update.end_recheck(reason("other_arm_taken_back", version=version))
    update.history.yanked[version] = why
    update.withdrawn.add(version)
    update.note("yank", version, update.about("yanked", version, why=why))
    if update.open and update.open.canary == version:
        update.roll_back(reason("by_yank", why=why))
    _restart_if_stable_changed(update)
    rollout = update.open
    if rollout and not rollout.is_recheck and update.yanked_lines_in(rollout.canary) == version:
        why = reason("has_yanked_lines", version=version)
        if rollout.phase != "pending":
            update.supersede(why)
            update.begin(rollout.canary)
        if rollout.hold != "yanked_lines":
            update.wait("operator" if rollout.held_by_operator else "yanked_lines", why)


def unyank(update: RolloutUpdate, why: Reason, version: str) -> None:
    if update.history.yanked.pop(version, None) is None:
        raise Refused(update.about("not_yanked", version))
    update.note("unyank", version, update.about("unyanked", version, why=why))
    _restart_if_stable_changed(update)


def unfreeze(update: RolloutUpdate, since: float) -> None:
    """Lets a rollout go on after a freeze, whose time does not count towards its deadline."""
    if (rollout := update.open) and not (rollout.hold or rollout.lowered):
        clock_at = min(rollout.clock_at + update.now - since, update.now)
        update.rollout = replace(rollout, clock_at=clock_at)
    carry_on(update)


# The commands that take only a reason.
PLAIN: dict[str, Callable[[RolloutUpdate, Reason], None]] = {
    each.__name__: each for each in (start, pause, resume, approve, promote, rollback)
}


def _restart_if_stable_changed(update: RolloutUpdate) -> None:
    """Starts the comparison again, since evidence against one stable version fits no other."""
    old, stable = update.open, update.history.stable
    if old and old.stable != stable:
        why = reason("stable_changed" if stable else "no_stable_left", version=stable)
        update.end_recheck(why)
        if update.open:
            update.supersede(why)
        if old.canary != update.history.stable:
            update.begin(old.canary)
            is_free = old.hold in (None, "manual_start", "freeze", "yanked_lines")
            if stable and is_free and not old.lowered:
                start_unless_held(update, why, was_started=old.phase != "pending")
            else:
                held = reason("was_held") if old.held_by_operator else None
                update.wait("operator", joined(why, held))
            if update.rollout and update.rollout.live:
                update.withdrawn.remove(old.canary)
    carry_on(update)


def _require_state(update: RolloutUpdate, verb: str, *states: State) -> Rollout:
    if update.rollout is None:
        raise Refused(reason("no_rollout", verb=verb, name=update.name))
    if update.rollout.state not in states:
        state = update.rollout.state.replace("_", " ")
        raise Refused(update.about("wrong_state", update.rollout.canary, verb=verb, state=state))
    return update.rollout


def _require_guards(update: RolloutUpdate, rollout: Rollout) -> None:
    if not rollout.guarded:
        raise Refused(update.about("resume_unguarded", rollout.canary))


def _require_no_freeze(update: RolloutUpdate) -> None:
    if update.frozen:
        raise Refused(reason("refused_in_freeze", why=update.frozen))
