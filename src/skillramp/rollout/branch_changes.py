"""What a change on the branch does to a skill: a new version, a revert, a pin or another plan."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from skillramp.core.reasons import reason
from skillramp.rollout.plan import Plan
from skillramp.rollout.release_history import BranchTip, RolloutUpdate

# Takes two versions, and returns the keys in which they differ if all of those are metadata.
MetadataChanges = Callable[[str, str], Sequence[str]]


def follow(
    update: RolloutUpdate,
    tip: BranchTip,
    plan: Plan,
    *,
    is_new: bool = False,
    metadata_changes: MetadataChanges = lambda old, new: (),
) -> None:
    history = update.history
    was_present = bool(history.tip.folder)
    if tip.folder and not was_present:
        update.note("restore", tip.version, update.about("skill_restored", tip.version))
    before = (history.tip.wanted, history.plan.active_version)
    changes = None if is_new else plan.changes_from(history.plan)
    history.tip, history.plan = tip, plan
    if plan.active_version != before[1]:
        pin = plan.active_version
        update.note("pin", pin, update.about("pinned" if pin else "unpinned", pin))
    if changes:
        why = update.about("plan_changed", None, plan=plan.describe(), changes=changes)
        update.note("plan", None, why, news=False)
    if is_new or before != (tip.wanted, plan.active_version):
        _end_overtaken_rollout(update)
        _roll_out_wanted_version(update, metadata_changes)
    if was_present and not tip.folder:
        update.note("delete", tip.version, update.about("skill_deleted", tip.version))
    if update.open and update.open.plan != plan:
        _apply_new_plan(update)


def _end_overtaken_rollout(update: RolloutUpdate) -> None:
    tip, pin = update.history.tip, update.history.plan.active_version
    if not update.open:
        return
    if pin:
        update.supersede(reason("plan_pins", version=pin))
    elif tip.wanted is None:
        update.supersede(reason("branch_offers_none"))
    elif tip.wanted != update.open.canary:
        update.supersede(reason("branch_has", version=tip.wanted))


def _roll_out_wanted_version(update: RolloutUpdate, metadata_changes: MetadataChanges) -> None:
    history, wanted = update.history, update.history.tip.wanted
    if wanted is None or update.open:
        return
    if not history.is_usable(wanted):
        update.note("skip", wanted, update.about("taken_back", wanted), news=False)
        return
    if history.stable is None:
        seed = history.plan.stable
        first = seed if seed and not history.stables and history.is_usable(seed) else wanted
        update.begin(None)
        update.make_stable(first)
        update.note("stable", first, update.about("first_stable", first), news=False)
    if history.usable_stables[-2:-1] == [wanted]:
        _revert(update, wanted)
    elif wanted != history.stable and not history.plan.active_version:
        last = update.rollout
        update.begin(wanted)
        if keys := ", ".join(metadata_changes(str(history.stable), wanted)):
            update.promote(reason("only_metadata_changed", version=history.stable, keys=keys))
        elif (
            last and last.state == "superseded" and last.canary == wanted and last.held_by_operator
        ):
            update.wait(reason("was_held"))
        elif history.plan.start == "auto":
            update.start(reason("on_branch"))
        else:
            update.wait(reason("manual_start"))


def _revert(update: RolloutUpdate, wanted: str) -> None:
    update.withdrawn.add(str(update.history.stable))
    update.make_stable(wanted)
    if update.rollout and update.rollout.state == "promoted":
        update.supersede(reason("branch_went_back", version=wanted))
    elif update.rollout and update.rollout.canary == wanted:
        update.begin(None)  # that rollout calls this version superseded, which no longer holds
    update.note("revert", wanted, update.about("stable_again", wanted))


def _apply_new_plan(update: RolloutUpdate) -> None:
    """Moves an open rollout to the new plan. A new percent applies only to new sessions."""
    old, plan = update.open, update.history.plan
    assert old
    if old.state == "pending":
        update.rollout = replace(old, plan=plan)
        if old.stable and (old.plan.start, plan.start) == ("manual", "auto"):
            update.start(reason("plan_starts_it"))
        return
    if old.phase == "shadow":
        update.rollout = replace(old, plan=plan)
        if old.state == "awaiting_approval" and old.plan.shadow != plan.shadow:
            # What differed may be ignored now; the next tick judges it by the new plan.
            clock_at, why = old.clock_at + update.now - old.state_at, reason("shadow_replanned")
            update.move("plan", "shadowing", why, hold=None, clock_at=clock_at)
        return
    held = old.held_by_operator or not old.guarded
    if not plan.steps:
        if not held:
            update.promote(reason("no_steps"), forced=True)
            return
        plan = replace(plan, steps=old.plan.steps)
    # By percent and not by position, so that a new plan never skips the canary ahead.
    reached = old.plan.steps[old.step].percent
    step = max((i for i, each in enumerate(plan.steps) if each.percent <= reached), default=0)
    percent = plan.steps[step].percent
    if held and percent >= old.percent:
        percent = old.percent
    by_operator = old.set_by_operator and percent == old.percent
    update.rollout = replace(old, plan=plan, step=step, set_by_operator=by_operator)
    changes = {"percent": percent, "step_at": old.step_at if percent == old.percent else update.now}
    if old.state == "awaiting_approval" and _demands(old.plan) != _demands(plan):
        # What it waited with may no longer be enough; the next tick judges it by the new plan.
        clock_at = old.clock_at + update.now - old.state_at
        update.move("plan", "replanned_running", None, hold=None, clock_at=clock_at, **changes)
    elif percent != old.percent:
        update.move("plan", "replanned", None, **changes)


def _demands(plan: Plan) -> tuple[object, ...]:
    return plan.steps, plan.margin, plan.measures
