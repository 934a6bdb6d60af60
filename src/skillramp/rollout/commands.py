"""What an operator or the controller does to a skill. `why` names who asks, and their reason."""

from collections.abc import Callable
from dataclasses import replace

from semver import Version

from skillramp.errors import Refused
from skillramp.rollout.analysis.decide import Decision
from skillramp.rollout.release_history import Course
from skillramp.rollout.state import LIVE, OPEN, Rollout, State


def apply(course: Course, decision: Decision) -> None:
    at = f"at {_needs(course, 'judge', *LIVE).percent:g}%: {decision.reason}"
    match decision.step:
        case "advance":
            course.advance(decision.reason)
        case "promote":
            course.promote(decision.reason)
        case "roll_back":
            course.roll_back(decision.reason)
        case "ask":
            course.move("ask", "awaiting_approval", f"awaits approval {at}")
        case "give_up" | "stop_guards":
            guarded = decision.step == "give_up"
            course.move(decision.step, "inconclusive", f"is inconclusive {at}", guarded=guarded)


def start(course: Course, why: str, percent: float | None = None) -> None:
    """Also the one way to try a rolled-back version again. It begins with no evidence."""
    track, wanted = course.track, course.track.tip.wanted
    if course.open:
        _needs(course, "start", "pending")
    elif track.plan.active_version:
        raise Refused(f"{course.name} is pinned to {track.plan.active_version} by its plan")
    elif wanted is None or wanted == track.stable:
        raise Refused(f"{course.name} has no new version to roll out: merge one at L2 or L3")
    elif wanted in track.yanked:
        raise Refused(f"{course.name} {wanted} is yanked: undo the yank first")
    if track.stable is None:
        raise Refused(f"{course.name} has no stable version to compare with: undo its yank")
    if not course.open:
        track.rolled_back = [version for version in track.rolled_back if version != wanted]
        course.begin(wanted)
    course.start(why, percent)


def pause(course: Course, why: str) -> None:
    rollout = _needs(course, "pause", "running", "awaiting_approval")
    course.move("pause", "paused", f"paused at {rollout.percent:g}%: {why}", **_clock(course))


def resume(course: Course, why: str) -> None:
    rollout = _needs(course, "resume", "paused", "inconclusive")
    if not rollout.guarded:
        raise Refused(f"{course.name}'s arms cannot be compared: promote it or roll it back")
    clock = _clock(course) if rollout.state == "paused" else {"clock_at": course.now}
    course.move("resume", "running", f"resumed at {rollout.percent:g}%: {why}", **clock)


def approve(course: Course, why: str) -> None:
    rollout = _needs(course, "approve", "awaiting_approval")
    course.rollout = replace(rollout, clock_at=_clock(course)["clock_at"])
    if rollout.on_last_step:
        course.promote(f"approved, {why}")
    else:
        course.advance(f"approved, {why}", "approve")


def set_percent(course: Course, why: str, percent: float) -> None:
    rollout = _needs(course, "set the percent of", *OPEN)
    if rollout.state == "pending":
        start(course, why, percent)
    else:
        text = f"set to {percent:g}%: {why}"
        course.move("set", rollout.state, text, percent=percent, step_at=course.now)


def promote(course: Course, why: str) -> None:
    _needs(course, "promote", *OPEN)
    course.promote(why)


def rollback(course: Course, why: str) -> None:
    """Asking twice takes back one version: two operators may well act on the same alarm."""
    track = course.track
    pin, stable = track.pin, track.stable
    ahead = pin and stable and Version.parse(pin) > Version.parse(stable)
    if ahead and not (course.rollout and course.rollout.canary == pin):
        course.begin(pin)
    if course.rollout is None or track.usable_stables == [course.rollout.canary]:
        raise Refused(
            f"{course.name} has no earlier stable version to go back to: "
            "pin a release in its plan, or yank this one"
        )
    if course.rollout.state != "rolled_back":
        course.roll_back(why)


def yank(course: Course, why: str, version: str) -> None:
    if version in course.track.yanked:
        return
    course.track.yanked[version] = why
    course.withdrawn.add(version)
    course.note("yank", version, f"{course.name} {version} yanked: {why}")
    if course.open and course.open.canary == version:
        course.roll_back(f"yanked, {why}")
    _compare_afresh(course)


def unyank(course: Course, why: str, version: str) -> None:
    if course.track.yanked.pop(version, None) is None:
        raise Refused(f"{course.name} {version} is not yanked")
    course.note("unyank", version, f"{course.name} {version} is yanked no more: {why}")
    _compare_afresh(course)


# The commands that take only a reason.
PLAIN: dict[str, Callable[[Course, str], None]] = {
    each.__name__: each for each in (start, pause, resume, approve, promote, rollback)
}


def _compare_afresh(course: Course) -> None:
    """Evidence against one stable version says nothing against another."""
    old, stable = course.open, course.track.stable
    if not old or old.stable == stable:
        return
    why = f"stable is now {stable}" if stable else "no stable version is left to compare it with"
    course.supersede(why)
    if old.canary == stable:
        return
    course.begin(old.canary)
    if stable and old.state == "running":
        course.withdrawn.remove(old.canary)
        course.start(why)
    else:
        course.wait(why)


def _clock(course: Course) -> dict[str, float]:
    """Time spent waiting for a person does not count towards the deadline."""
    assert course.rollout
    waited = 0 if course.rollout.state == "running" else course.now - course.rollout.state_at
    return {"clock_at": course.rollout.clock_at + waited}


def _needs(course: Course, verb: str, *states: State) -> Rollout:
    if course.rollout is None:
        raise Refused(f"cannot {verb} {course.name}: it has no rollout")
    if course.rollout.state not in states:
        state = course.rollout.state.replace("_", " ")
        raise Refused(f"cannot {verb} {course.name} {course.rollout.canary}: it is {state}")
    return course.rollout
