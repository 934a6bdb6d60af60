"""What a change on the branch does to a skill: a new version, a revert, a pin or another plan."""

from dataclasses import replace

from skillramp.core.judge import MEASURE
from skillramp.core.reasons import Reason, reason
from skillramp.rollout.plan import Plan
from skillramp.rollout.release_history import BranchTip, RolloutUpdate
from skillramp.rollout.signals import MEASURE_PREFIX
from skillramp.rollout.state import RECHECK_PERCENT, Rollout


def follow(update: RolloutUpdate, tip: BranchTip, plan: Plan, *, is_new: bool = False) -> None:
    history = update.history
    was_present = bool(history.tip.folder)
    if tip.folder and not was_present:
        update.note("restore", tip.version, update.about("skill_restored", tip.version))
    before = (history.tip.wanted, history.plan.active_version)
    changes = None if is_new else plan.changes_from(history.plan)
    if update.rollout and history.plan.judge_id not in (None, plan.judge_id):
        update.rollout = _without_scores_of_judge(update.rollout)
    history.tip, history.plan = tip, plan
    if plan.active_version != before[1]:
        pin = plan.active_version
        update.note("pin", pin, update.about("pinned" if pin else "unpinned", pin))
    if changes:
        why = update.about("plan_changed", None, plan=plan.describe(), changes=changes)
        update.note("plan", None, why, news=False)
    if is_new or before != (tip.wanted, plan.active_version):
        _end_overtaken_rollout(update)
        _roll_out_wanted_version(update)
    if was_present and not tip.folder:
        update.note("delete", tip.version, update.about("skill_deleted", tip.version))
    carry_on(update)


def carry_on(update: RolloutUpdate) -> None:
    """Does what the branch asks for and a hold or a freeze has kept back, if it is now free to."""
    rollout, plan = update.rollout, update.history.plan
    if rollout is None or rollout.phase == "ended":
        return
    if rollout.phase == "watched":
        _follow_watch(update)
    elif rollout.phase == "pending":
        update.rollout = replace(rollout, plan=plan)
        if rollout.hold == "manual_start" and plan.start == "auto":
            start_unless_held(update, reason("plan_starts_it"))
        elif rollout.hold == "freeze" and not update.frozen:
            start_unless_held(update, reason("freeze_over"))
        elif rollout.hold == "yanked_lines" and not update.yanked_lines_in(rollout.canary):
            start_unless_held(update, reason("no_yanked_lines"))
    elif rollout.phase == "shadow":
        update.rollout = replace(rollout, plan=plan)
        if rollout.hold == "approval" and rollout.plan.shadow != plan.shadow:
            # What differed may be ignored now; the next tick judges it by the new plan.
            why = reason("shadow_replanned")
            update.move("plan", "shadowing", why, hold=None, clock_at=update.clock_after_hold())
    else:
        _follow_steps(update)


def start_unless_held(update: RolloutUpdate, why: Reason, *, was_started: bool = False) -> None:
    """Starts a pending rollout, or says what it waits for."""
    history, rollout = update.history, update.rollout
    assert rollout
    if yanked := update.yanked_lines_in(rollout.canary):
        update.wait("yanked_lines", reason("has_yanked_lines", version=yanked))
    elif update.frozen:
        update.wait("freeze", update.frozen)
    elif history.stable is None:
        update.promote(reason("nothing_to_compare"), "direct")
    elif keys := ", ".join(update.contents.metadata_changes(history.stable, rollout.canary)):
        update.promote(reason("only_metadata_changed", version=history.stable, keys=keys), "direct")
    elif history.plan.start == "auto" or was_started:
        update.start(why)
    else:
        update.wait("manual_start", reason("manual_start"))


def _without_scores_of_judge(rollout: Rollout) -> Rollout:
    """A re-check goes on with earlier scores, and those of another judge must not decide it."""
    scores = rollout.earlier_scores.items()
    kept = {name: each for name, each in scores if name.split()[0] != MEASURE_PREFIX + MEASURE}
    return replace(rollout, earlier_scores=kept)


def _end_overtaken_rollout(update: RolloutUpdate) -> None:
    tip, pin = update.history.tip, update.history.plan.active_version
    if not update.open:
        return
    if pin:
        update.supersede(reason("plan_pins", version=pin))
    elif tip.wanted is None:
        update.supersede(reason("branch_offers_none"))
    elif tip.wanted != update.open.canary:
        overtaken = update.open
        update.supersede(reason("branch_has", version=tip.wanted))
        if overtaken.is_recheck and tip.wanted != overtaken.stable:
            update.withdrawn.remove(overtaken.canary)  # it was promoted, so its sessions keep it


def _roll_out_wanted_version(update: RolloutUpdate) -> None:
    history, wanted = update.history, update.history.tip.wanted
    pin = history.plan.active_version
    if wanted is None or update.open:
        return
    if not history.is_usable(wanted):
        update.note("skip", wanted, update.about("taken_back", wanted), news=False)
        return
    last = update.rollout
    was_held = (
        last and (last.ending, last.canary) == ("superseded", wanted) and last.held_by_operator
    )
    if history.stable is None and not (was_held or update.frozen or update.yanked_lines_in(wanted)):
        seed = history.plan.stable
        first = seed if seed and not history.stables and history.is_usable(seed) else wanted
        update.begin(None)
        update.make_stable(first)
        update.note("stable", first, update.about("first_stable", first), news=False)
    if history.usable_stables[-2:-1] == [wanted]:
        _revert(update, wanted)
    elif wanted != history.stable and not pin:
        update.begin(wanted)
        if was_held:
            update.wait("operator", reason("was_held"))
        else:
            start_unless_held(update, reason("on_branch"))


def _revert(update: RolloutUpdate, wanted: str) -> None:
    update.withdrawn.add(str(update.history.stable))
    update.make_stable(wanted)
    if update.rollout and update.rollout.ending == "promoted":
        update.supersede(reason("branch_went_back", version=wanted))
    elif update.rollout and update.rollout.canary == wanted:
        update.begin(None)  # that rollout calls this version superseded, which no longer holds
    update.note("revert", wanted, update.about("stable_again", wanted))


def _follow_watch(update: RolloutUpdate) -> None:
    """Ends a watch whose version new sessions no longer get, or else moves it to the plan."""
    history, rollout, watch_s = update.history, update.rollout, update.history.plan.watch_s
    assert rollout and rollout.watched_until and rollout.plan.watch_s
    if history.pin or not history.stable == history.tip.wanted == rollout.canary:
        update.end_watch(reason("watch_overtaken"))
    elif not watch_s:
        update.end_watch(reason("watch_switched_off"))
    else:
        until = rollout.watched_until + watch_s - rollout.plan.watch_s
        update.rollout = replace(rollout, plan=history.plan, watched_until=until)


def _follow_steps(update: RolloutUpdate) -> None:
    """Moves a live rollout to the plan's steps. A new percent applies only to new sessions."""
    old, plan = update.open, update.history.plan
    assert old
    held = old.held_by_operator or old.is_closed or update.frozen
    if not plan.steps:
        if not held:
            update.promote(reason("no_steps"), "forced")
            return
        plan = replace(plan, steps=old.plan.steps)
    # By percent and not by position, so that a new plan never skips the canary ahead.
    reached = 100 if old.is_recheck else old.plan.steps[old.step].percent
    step = max((i for i, each in enumerate(plan.steps) if each.percent <= reached), default=0)
    percent = RECHECK_PERCENT if old.is_recheck else plan.steps[step].percent
    if (old.set_by_operator and plan.steps == old.plan.steps) or (held and percent >= old.percent):
        percent = old.percent
    by_operator = old.set_by_operator and percent == old.percent
    update.rollout = replace(old, plan=plan, step=step, set_by_operator=by_operator)
    changes = {"percent": percent, "step_at": old.step_at if percent == old.percent else update.now}
    if old.hold == "approval" and _demands(old.plan) != _demands(plan):
        # What it waited with may no longer be enough; the next tick judges it by the new plan.
        clock_at = update.clock_after_hold()
        update.move("plan", "replanned_running", None, hold=None, clock_at=clock_at, **changes)
    elif percent != old.percent:
        update.move("plan", "replanned", None, **changes)


def _demands(plan: Plan) -> tuple[object, ...]:
    return plan.steps, plan.margin, plan.measures, plan.promote_after_s, plan.judge_id
