"""What a change on the branch does to a skill: a new version, a revert, a pin or another plan."""

from dataclasses import replace

from skillramp.rollout.plan import Plan
from skillramp.rollout.release_history import Course, Tip


def follow(course: Course, tip: Tip, plan: Plan, *, is_new: bool = False) -> None:
    track = course.track
    before = (track.tip.wanted, track.plan.active_version)
    replanned = not is_new and plan != track.plan
    track.tip, track.plan = tip, plan
    if plan.active_version != before[1]:
        pin = f"is pinned to {plan.active_version}" if plan.active_version else "is pinned no more"
        course.note("pin", plan.active_version, f"{course.name} {pin}")
    elif replanned:
        course.note("plan", None, f"{course.name} has a new plan: {plan.describe()}", news=False)
    if is_new or before != (tip.wanted, plan.active_version):
        _end_overtaken_rollout(course)
        _pursue(course)
    if course.open and course.open.plan != plan:
        _replan(course)


def _end_overtaken_rollout(course: Course) -> None:
    tip, pin = course.track.tip, course.track.plan.active_version
    if not course.open:
        return
    if pin:
        course.supersede(f"the plan pins {pin}")
    elif tip.wanted is None:
        course.supersede("the branch no longer offers the skill to agents")
    elif tip.wanted != course.open.canary:
        course.supersede(f"the branch now has {tip.wanted}")


def _pursue(course: Course) -> None:
    track, wanted = course.track, course.track.tip.wanted
    if wanted is None or course.open:
        return
    if not track.is_usable(wanted):
        text = f"{course.name} {wanted} is on the branch, but was taken back and does not restart"
        course.note("skip", wanted, text, news=False)
        return
    if track.stable is None:
        seed = track.plan.stable
        first = seed if seed and not track.stables and track.is_usable(seed) else wanted
        course.begin(None)
        course.make_stable(first)
        text = f"{course.name} {first} is stable at once: there is nothing to compare it with"
        course.note("stable", first, text, news=False)
    if track.usable_stables[-2:-1] == [wanted]:
        _revert(course, wanted)
    elif wanted != track.stable and not track.plan.active_version:
        course.begin(wanted)
        if track.plan.start == "auto":
            course.start("it is the version on the branch")
        else:
            course.wait("its plan asks for a manual start")


def _revert(course: Course, wanted: str) -> None:
    course.withdrawn.add(str(course.track.stable))
    course.make_stable(wanted)
    if course.rollout and course.rollout.state == "promoted":
        course.supersede(f"the branch went back to {wanted}")
    elif course.rollout and course.rollout.canary == wanted:
        course.begin(None)  # it says that this version was superseded, which is true no more
    course.note("revert", wanted, f"{course.name} {wanted} is stable again: the branch restored it")


def _replan(course: Course) -> None:
    """Sessions keep their versions: a new percent places only those that begin afterwards."""
    old, plan = course.open, course.track.plan
    assert old
    # By percent and not by position, so that a new plan never skips the canary ahead.
    reached = old.plan.steps[old.step].percent
    step = max((i for i, each in enumerate(plan.steps) if each.percent <= reached), default=0)
    course.rollout = replace(old, plan=plan, step=step if old.live else 0)
    percent = plan.steps[step].percent
    if old.state == "pending":
        if old.stable and (old.plan.start, plan.start) == ("manual", "auto"):
            course.start("its plan now starts it")
    elif old.state == "awaiting_approval" and (old.plan.steps, old.plan.margin) != (
        plan.steps,
        plan.margin,
    ):
        # What it waited with may no longer be enough; the next tick judges it by the new plan.
        clock_at = old.clock_at + course.now - old.state_at
        step_at = old.step_at if percent == old.percent else course.now
        text = f"runs at {percent:g}% under a new plan"
        course.move("plan", "running", text, percent=percent, clock_at=clock_at, step_at=step_at)
    elif percent != old.percent:
        text = f"is at {percent:g}% under a new plan"
        course.move("plan", old.state, text, percent=percent, step_at=course.now)
