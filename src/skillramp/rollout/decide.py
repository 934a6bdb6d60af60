"""The controller's judgement of a canary, a watch or a shadow. The server and simulator call it."""

from typing import Literal, NamedTuple, get_args

from skillramp.core.assign import BUCKETS, share
from skillramp.core.protocol.events import HostCause
from skillramp.core.protocol.rollouts import PromotionKind, ShadowCounts
from skillramp.core.reasons import Reason, joined, reason
from skillramp.rollout.assessment import DOUBT_LIMIT, SAFETY_LIMIT, SHARE_LIMIT, Assessment
from skillramp.rollout.signals import ERRORS, FINISHED, MEASURE_PREFIX
from skillramp.rollout.state import Rollout
from skillramp.rollout.statistics import TOLERATED_RATIO, harm, highest_likely_rate

# What a promotion after `promote_after` needs on the canary: finished sessions, and reports of each
# measure that the plan names. The second is lower, since a judge may take a sample.
MIN_SESSIONS = 20
MIN_REPORTS = 10

ALARM_REPEAT_S = 86400  # an alarm that goes to a person also stands for at least this long

# Lower than a canary's limit for measures, since both versions get the very same calls.
SHADOW_LIMIT = 20
_UNCONFIRMED_SHARE = 0.02  # a host that restarts may leave one behind
_PATHS_IN_A_SENTENCE = 3

Action = Literal[
    "hold",
    "advance",
    "ask",
    "promote",
    "roll_back",
    "give_up",
    "give_up_in_doubt",
    "stop_guards",
    "restart_guards",
    "alarm",
    "end_alarm",
    "end_watch",
]


class Decision(NamedTuple):
    step: Action
    reason: Reason
    basis: PromotionKind = "direct"  # of a promotion, or of the request to approve one
    scores: dict[str, list[float]] | None = None  # of an alarm: for the re-check to go on with


def decide(found: Assessment, now: float, frozen: Reason | None = None) -> Decision:
    """Returns the one step that a live or watched rollout takes now, and the reason."""
    rollout = found.rollout
    if rollout.phase == "watched":
        return _decide_watch(found, now)
    if not rollout.guarded:
        if found.too_many_canary_sessions < 1:  # stable's reports were only late
            return Decision("restart_guards", _shares("shares_match", found))
        return Decision("hold", reason("guards_stopped"))
    if found.too_many_canary_sessions >= SHARE_LIMIT:
        return Decision("stop_guards", _shares("shares_mismatch", found))
    if signal := found.crossed:
        return Decision("roll_back", found.explain(signal))
    deadline = rollout.plan.deadline_s
    if rollout.hold == "deadline" and (doubt := _doubt(found)):
        return Decision(
            "give_up_in_doubt", reason("deadline_in_doubt", deadline=deadline, why=doubt)
        )
    if rollout.hold:
        return Decision("hold", reason("waits_for_person"))
    if rollout.lowered:
        return Decision("hold", reason("lowered_by_operator"))
    if frozen:
        return Decision("hold", frozen)
    if not (waiting := _waiting_for(found, now)):
        return _end_of_step(found)
    if now - rollout.clock_at < deadline or now < rollout.settled_at:
        return Decision("hold", waiting)
    if doubt := _doubt(found):
        return Decision(
            "give_up_in_doubt", reason("deadline_in_doubt", deadline=deadline, why=doubt)
        )
    return Decision("give_up", reason("deadline_passed", deadline=deadline, why=waiting))


def _waiting_for(found: Assessment, now: float) -> Reason | None:
    """Returns why this step is not over, or None if it is."""
    rollout, counts = found.rollout, found.counts
    if now < rollout.settled_at:
        return reason("after_outage", left=rollout.settled_at - now)
    left = rollout.step_at + rollout.plan.steps[rollout.step].hold_s - now
    if rollout.percent == 0:  # the sessions of `always_canary` teams are no evidence
        return reason("zero_step_holds", left=left) if left > 0 else None
    if problems := found.scores.host_problems:
        return reason(f"host_{min(each.cause for each in problems.values())}")
    if not any(counts.sessions()):
        return reason("no_counted_reports" if counts.cells else "no_reports")
    if found.too_few_canary_sessions >= SHARE_LIMIT:
        return _shares("too_few_canary_sessions", found)
    if left > 0:
        return reason("step_holds", left=left)
    if rollout.on_last_step and (unsafe := _not_safe_enough(found, now)):
        return unsafe
    if not counts.split(FINISHED).get(share(rollout.percent) / BUCKETS, (0, 0))[1]:
        return reason("none_finished")
    return None


def _doubt(found: Assessment) -> Reason | None:
    has_doubt = found.guards[found.worst].evidence >= DOUBT_LIMIT
    return found.explain(found.worst) if has_doubt else None


def _not_safe_enough(found: Assessment, now: float) -> Reason | None:
    """Returns why the last step can end neither on proof of safety nor on time."""
    rollout, counts = found.rollout, found.counts
    if why := _doubt(found):
        return reason("doubt", why=why, limit=DOUBT_LIMIT)
    # Above this rate any canary is within the tolerated ratio of a stable that fails as often.
    if counts.bad()[1] * TOLERATED_RATIO > counts.sessions()[1]:
        return reason("both_arms_fail")
    measures = [signal for signal in found.safety if signal != ERRORS]
    for signal in measures:
        if not counts.sessions(signal)[1]:
            return reason("measure_unreported", measure=signal.removeprefix(MEASURE_PREFIX))
    if measure := found.unjudged_measure():
        return reason("measure_in_window", measure=measure)
    wait_s = rollout.plan.promote_after_s
    if wait_s is not None and now >= rollout.step_at + wait_s and not lacks_for_time(found):
        return None
    for signal in measures:
        if (evidence := found.safety[signal]) < SAFETY_LIMIT:
            figures = {"measure": signal.removeprefix(MEASURE_PREFIX), "evidence": evidence}
            unsafe = reason("measure_not_yet_safe", limit=SAFETY_LIMIT, **figures)
            return joined(found.compare(signal), unsafe)
    if found.safety[ERRORS] < SAFETY_LIMIT:
        return reason("not_yet_safe", evidence=found.safety[ERRORS], limit=SAFETY_LIMIT)
    return None


def lacks_for_time(found: Assessment) -> list[Reason]:
    """Returns the sessions and reports that a promotion after `promote_after` still needs."""
    lacking = []
    if (sessions := MIN_SESSIONS - found.counts.sessions(FINISHED)[1]) > 0:
        lacking.append(reason("needs_canary_sessions", count=sessions))
    for signal in found.safety:
        test = found.scores.values.get(signal)
        if signal != ERRORS and (reports := MIN_REPORTS - (test.canary_values if test else 0)) > 0:
            name = signal.removeprefix(MEASURE_PREFIX)
            lacking.append(reason("needs_reports", count=reports, measure=name))
    return lacking


def _end_of_step(found: Assessment) -> Decision:
    rollout = found.rollout
    basis: PromotionKind = "direct"
    why = found.compare() if rollout.percent else reason("zero_step_over")
    if rollout.on_last_step and rollout.percent:
        measures = (signal for signal in found.guards if signal.startswith(MEASURE_PREFIX))
        why = joined(why, *map(found.compare, measures))
        if min(found.safety.values()) >= SAFETY_LIMIT:
            basis = "proof"
            shown = reason("evidence_safety", evidence=found.safety[ERRORS], limit=SAFETY_LIMIT)
        else:
            basis, sessions = "time", found.counts.sessions()[1]
            rate = highest_likely_rate(found.counts.bad()[1], sessions)
            shown = reason(
                "on_time", time=rollout.plan.promote_after_s, sessions=sessions, rate=rate
            )
        why = joined(why, shown)
    # A person has already approved a version that is re-checked.
    if rollout.plan.steps[rollout.step].approve and not rollout.is_recheck:
        return Decision("ask", why, basis)
    return Decision("promote" if rollout.on_last_step else "advance", why, basis)


def _decide_watch(found: Assessment, now: float) -> Decision:
    alarms = [found.explain_alarm(s) for s, t in found.watch.items() if t.evidence >= t.limit]
    # Reports about the canary's sessions may come after the promotion, and are the better evidence.
    if (signal := found.crossed) and found.rollout.promotion != "forced":
        alarms.append(found.explain(signal))
    if now >= (found.rollout.watched_until or 0):
        return Decision("end_watch", reason("watch_over"))
    if alarms:
        return Decision("alarm", alarms[-1], scores=found.lifetime_scores)
    if found.rollout.alarm and now >= found.rollout.alarm_at + ALARM_REPEAT_S:
        return Decision("end_alarm", reason("no_alarm"))
    return Decision("hold", reason("no_alarm"))


def _shares(code: str, found: Assessment) -> Reason:
    requested, observed = found.shares() or (0, 0)
    return reason(code, requested=requested, observed=observed)


def harm_evidence(failed: int, stable_failed: int) -> float:
    """If the versions are alike, either is as likely to be the one that fails in a shadow."""
    return harm({0.5: [stable_failed, failed]})


def decide_shadow(
    rollout: Rollout, counts: ShadowCounts, now: float, frozen: Reason | None = None
) -> Decision:
    """Returns the one step that a rollout in the state `shadowing` takes now, and the reason."""
    if (plan := rollout.plan.shadow) and counts.evidence >= SHADOW_LIMIT:
        return Decision("roll_back", _failures(rollout, counts))
    if frozen:
        return Decision("hold", frozen)
    if plan is None:
        return Decision("advance", reason("shadow_dropped"))
    found = _differences(rollout, counts)
    if counts.sessions < plan.sessions or counts.host_problem:
        waiting = _shadow_waits_for(plan.sessions - counts.sessions, counts, found)
        if now - rollout.clock_at < (deadline := rollout.plan.deadline_s):
            return Decision("hold", waiting)
        return Decision("give_up", reason("deadline_passed", deadline=deadline, why=waiting))
    if counts.evidence >= DOUBT_LIMIT:
        return Decision("ask", joined(_failures(rollout, counts), found))
    # Only a difference needs a second run of stable, so hosts that exit early may hide each one.
    if counts.not_compared.get("unconfirmed", 0) > _UNCONFIRMED_SHARE * counts.sessions:
        return Decision("ask", joined(found, _not_compared(counts, "unconfirmed")))
    # Different data may be the point of the release, so a person judges it.
    return Decision("ask" if counts.differing else "advance", found)


def _shadow_waits_for(sessions: int, counts: ShadowCounts, found: Reason) -> Reason:
    cause = counts.host_problem or next(iter(counts.not_compared), None)
    if not (counts.sessions or cause):
        return reason("shadow_no_reports")
    return joined(
        found if counts.sessions else None,
        _not_compared(counts, cause) if cause else None,
        reason("shadow_needs", count=sessions) if counts.sessions and sessions > 0 else None,
    )


def _not_compared(counts: ShadowCounts, cause: str) -> Reason:
    why = reason(f"host_{cause}" if cause in get_args(HostCause) else f"shadow_{cause}")
    return reason("shadow_not_compared", count=counts.not_compared[cause], why=why)


def _differences(rollout: Rollout, counts: ShadowCounts) -> Reason:
    figures = {"count": counts.differing, "sessions": counts.sessions, "stable": rollout.stable}
    if not counts.differing:
        return reason("shadow_same", **figures)
    shown = counts.paths[:_PATHS_IN_A_SENTENCE]
    paths = ", ".join(f"{path} ({counts.sessions_by_path[path]:,})" for path in shown)
    more = ", …" if len(counts.paths) > len(shown) else ""
    return reason("shadow_differs", paths=paths + more, **figures)


def _failures(rollout: Rollout, counts: ShadowCounts) -> Reason:
    return reason(
        "shadow_failures",
        count=counts.failed,
        sessions=counts.sessions,
        stable_count=counts.stable_failed,
        stable=rollout.stable,
        evidence=counts.evidence,
        limit=SHADOW_LIMIT,
    )
