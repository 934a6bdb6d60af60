"""What a change on the branch does to a skill: a new version, a revert, a pin or another plan."""

from dataclasses import replace

from skillramp.rollout.plan import Plan
from skillramp.rollout.release_history import BranchTip, RolloutUpdate


def follow(update: RolloutUpdate, tip: BranchTip, plan: Plan, *, is_new: bool = False) -> None:
    history = update.history
    before = (history.tip.wanted, history.plan.active_version)
    replanned = not is_new and plan != history.plan
    history.tip, history.plan = tip, plan
    if plan.active_version != before[1]:
        pin = f"is pinned to {plan.active_version}" if plan.active_version else "is pinned no more"
        update.note("pin", plan.active_version, f"{update.name} {pin}")
    elif replanned:
        update.note("plan", None, f"{update.name} has a new plan: {plan.describe()}", news=False)
    if is_new or before != (tip.wanted, plan.active_version):
        _end_overtaken_rollout(update)
        _pursue(update)
    if update.open and update.open.plan != plan:
        _replan(update)


def _end_overtaken_rollout(update: RolloutUpdate) -> None:
    tip, pin = update.history.tip, update.history.plan.active_version
    if not update.open:
        return
    if pin:
        update.supersede(f"the plan pins {pin}")
    elif tip.wanted is None:
        update.supersede("the branch no longer offers the skill to agents")
    elif tip.wanted != update.open.canary:
        update.supersede(f"the branch now has {tip.wanted}")


def _pursue(update: RolloutUpdate) -> None:
    history, wanted = update.history, update.history.tip.wanted
    if wanted is None or update.open:
        return
    if not history.is_usable(wanted):
        text = f"{update.name} {wanted} is on the branch, but was taken back and does not restart"
        update.note("skip", wanted, text, news=False)
        return
    if history.stable is None:
        seed = history.plan.stable
        first = seed if seed and not history.stables and history.is_usable(seed) else wanted
        update.begin(None)
        update.make_stable(first)
        text = f"{update.name} {first} is stable at once: there is nothing to compare it with"
        update.note("stable", first, text, news=False)
    if history.usable_stables[-2:-1] == [wanted]:
        _revert(update, wanted)
    elif wanted != history.stable and not history.plan.active_version:
        update.begin(wanted)
        if history.plan.start == "auto":
            update.start("it is the version on the branch")
        else:
            update.wait("its plan asks for a manual start")


def _revert(update: RolloutUpdate, wanted: str) -> None:
    update.withdrawn.add(str(update.history.stable))
    update.make_stable(wanted)
    if update.rollout and update.rollout.state == "promoted":
        update.supersede(f"the branch went back to {wanted}")
    elif update.rollout and update.rollout.canary == wanted:
        update.begin(None)  # it says that this version was superseded, which is true no more
    update.note("revert", wanted, f"{update.name} {wanted} is stable again: the branch restored it")


def _replan(update: RolloutUpdate) -> None:
    """Sessions keep their versions: a new percent places only those that begin afterwards."""
    old, plan = update.open, update.history.plan
    assert old
    # By percent and not by position, so that a new plan never skips the canary ahead.
    reached = old.plan.steps[old.step].percent
    step = max((i for i, each in enumerate(plan.steps) if each.percent <= reached), default=0)
    update.rollout = replace(old, plan=plan, step=step if old.live else 0)
    percent = plan.steps[step].percent
    if old.state == "pending":
        if old.stable and (old.plan.start, plan.start) == ("manual", "auto"):
            update.start("its plan now starts it")
    elif old.state == "awaiting_approval" and (old.plan.steps, old.plan.margin) != (
        plan.steps,
        plan.margin,
    ):
        # What it waited with may no longer be enough; the next tick judges it by the new plan.
        clock_at = old.clock_at + update.now - old.state_at
        step_at = old.step_at if percent == old.percent else update.now
        text = f"runs at {percent:g}% under a new plan"
        update.move("plan", "running", text, percent=percent, clock_at=clock_at, step_at=step_at)
    elif percent != old.percent:
        text = f"is at {percent:g}% under a new plan"
        update.move("plan", old.state, text, percent=percent, step_at=update.now)
