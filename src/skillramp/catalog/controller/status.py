"""A skill's rollout, explained. The command, the API and the site all show this."""

import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import sqlalchemy as sa

from skillramp.catalog.controller import evidence, queries, shadow, storage
from skillramp.catalog.store import lease
from skillramp.catalog.store.tables import catalog, releases
from skillramp.core.judge import MEASURE, words_of
from skillramp.core.protocol.rollouts import (
    Arms,
    ArmSessions,
    MeasureArm,
    MeasureArms,
    ShadowCounts,
    Status,
    TestResult,
)
from skillramp.core.reasons import Reason, joined, reason
from skillramp.core.result_paths import parse_path
from skillramp.core.skill.names import key, newest_first
from skillramp.core.snapshot import Caller
from skillramp.rollout import signals
from skillramp.rollout.assessment import DOUBT_LIMIT, SAFETY_LIMIT, Assessment, failures_needed
from skillramp.rollout.decide import MIN_REPORTS, decide, decide_shadow, lacks_for_time
from skillramp.rollout.plan import describe_judge
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.rollout.scores import MANY_TOKENS
from skillramp.rollout.signals import ERRORS, LATENCY, MEASURE_PREFIX, WATCH_PREFIX
from skillramp.rollout.state import Hold, Rollout

_HIGH_PERCENT = 75
_NEXT_BY_HOLD: dict[Hold | None, str] = {
    "pause": "next_resume",
    "approval": "next_approve",
    "deadline": "next_decide_or_resume",
    "doubt": "next_decide_in_doubt",
    "unfair_shares": "next_decide",
}
_FEWEST_TO_BLAME = 2  # bad sessions, since that many can roll a version back


def status(connection: sa.Connection, update: RolloutUpdate, caller: Caller) -> Status:
    history, rollout = update.history, update.rollout
    found = evidence.assess_one(connection, rollout) if rollout else None
    shadowed = shadow.counts(connection, rollout) if rollout else ShadowCounts()
    requested, observed = (found and found.shares()) or (None, None)
    verdict, what_next, notes = _explain(connection, update, caller, found, shadowed)
    is_watched = rollout and (rollout.phase == "watched" or (rollout.live and rollout.is_recheck))
    was_watched = rollout and rollout.watched_until and rollout.promotion
    return Status(
        skill=update.name,
        state=rollout.state if rollout else "none",
        stable=history.stable,
        canary=rollout.canary if rollout else None,
        pin=history.pin,
        percent=_percent(update),
        reason=str(verdict),
        next=str(what_next),
        notes=list(map(str, notes)),
        arms=Arms(_arm(found, False), _arm(found, True)),
        requested_share=requested,
        observed_share=observed,
        sessions_needed=found.sessions_needed() if found and found.rollout.live else None,
        tests=_tests(found) if found else {},
        measures=_measures(found) if found else {},
        shadow=shadowed,
        steps=(rollout.plan if rollout else history.plan).steps,
        step=rollout.step if rollout and rollout.step_at else None,
        promotion=rollout.promotion if rollout else None,
        watched_until=rollout.watched_until if rollout and is_watched else None,
        watched=_arm(found, True, WATCH_PREFIX) if was_watched else None,
        left_out=found.counts.with_prefix(signals.LEFT_OUT_PREFIX) if found else {},
        freeze=storage.freeze_in_force(connection),
        reason_code=verdict,
        next_code=what_next,
        note_codes=notes,
    )


def _percent(update: RolloutUpdate) -> float:
    """Returns the share of new sessions that get the latest rollout's version."""
    history, rollout = update.history, update.rollout
    if rollout is None or history.tip.wanted is None:
        return 0
    if rollout.live:
        return rollout.offered_percent
    return 100 if rollout.canary == (history.pin or history.stable) else 0


def _arm(found: Assessment | None, canary: bool, prefix: str = "") -> ArmSessions:
    if found is None:
        return ArmSessions(0, 0, dict.fromkeys(signals.FLAGS, 0), None)
    counts, bad = found.counts, found.bad_sessions(canary, prefix)
    sessions = counts.sessions(prefix + ERRORS)[canary]
    return ArmSessions(sessions, bad[ERRORS], bad, counts.mean(prefix + LATENCY, canary))


def _measures(found: Assessment) -> dict[str, MeasureArms]:
    def arm(name: str, canary: bool) -> MeasureArm:
        counts, signal = found.counts, MEASURE_PREFIX + name
        return MeasureArm(counts.sessions(signal)[canary], counts.mean(signal, canary))

    named = [each.name for each in found.rollout.plan.measures if each.better]
    names = (*named, *found.counts.with_prefix(MEASURE_PREFIX))
    return {name: MeasureArms(arm(name, False), arm(name, True)) for name in names}


def _tests(found: Assessment) -> dict[str, TestResult]:
    off = {LATENCY} - found.scores.values.keys() if found.rollout.guarded else found.guards
    tests = found.tests().items()
    return {name: TestResult(None if name in off else e, limit) for name, (e, limit) in tests}


def _explain(
    connection: sa.Connection,
    update: RolloutUpdate,
    caller: Caller,
    found: Assessment | None,
    shadowed: ShadowCounts,
) -> tuple[Reason, Reason, list[Reason]]:
    """Returns the verdict, what happens next, and the notes."""
    tip, rollout = update.history.tip, update.rollout
    plans = queries.refused_plans(connection, update.name)
    folder = queries.refused_folder(connection, tip.folder)
    verdict = joined(
        *_overrides(update, _verdict(update, found, shadowed)),
        reason("plan_refused") if plans else None,
        reason("version_refused") if folder else None,
    )
    what_next = _next(connection, update, found)
    if folder and what_next.code in ("next_merge", "next_watched"):
        what_next = reason("next_fix_refused")
    # A refusal quotes files that were never published, so it is for those who can fix them.
    is_insider = caller.reads_all or tip.owner in caller.teams
    notes = [reason("verbatim", text=each) for each in (*plans, *folder) if is_insider]
    notes += _notes(update)
    if any("*" in parse_path(path) for path in shadowed.paths):
        notes.append(reason("note_hidden_keys"))
    if found:
        notes += _judge_notes(found, is_insider)
        notes += _report_notes(found, is_insider)
    if found and found.rollout.live and _is_judged_on_use_alone(connection, found):
        notes.append(reason("note_use_alone"))
    if rollout and (rollout.phase in ("canary", "watched") or rollout.state == "shadowing"):
        ticked_at = connection.scalar(sa.select(catalog.c.ticked_at))
        if lease.silent_for_s(ticked_at, update.now):
            notes.insert(0, reason("controller_stopped"))
    return verdict, what_next, notes


def _overrides(update: RolloutUpdate, verdict: Reason) -> Iterator[Reason]:
    """Yields the verdict, with any pin or yank that has changed things since the rollout ended."""
    history, rollout = update.history, update.rollout
    if rollout and history.pin:
        yield update.about("pinned", history.pin)
    yield verdict
    if rollout is None:
        return
    by_yank = (rollout.why.params.get("why") or {}).get("code") == "by_yank"
    if rollout.canary in history.yanked and not by_yank:
        yield reason("now_yanked")
    elif by_yank and rollout.canary not in history.yanked:
        yield reason("yank_undone")


def _verdict(update: RolloutUpdate, found: Assessment | None, shadowed: ShadowCounts) -> Reason:
    history = update.history
    if found is None:
        if history.pin:
            return update.about("pinned", history.pin)
        if history.tip.wanted is None:
            return update.about(
                "status_l1" if history.tip.tier == "L1" else "status_disabled", None
            )
        return update.about(
            "status_stable" if history.stable else "status_no_stable", history.stable
        )
    rollout = found.rollout
    if rollout.state == "shadowing":
        why = decide_shadow(rollout, shadowed, update.now, update.frozen).reason
        return update.about("shadowing", rollout.canary, why=why)
    if rollout.state not in ("running", "rechecking"):
        return rollout.why
    decision = decide(found, update.now, update.frozen)
    has_figures = any(found.counts.sessions()) and decision.step == "hold"
    why = joined(found.compare() if has_figures else None, decision.reason)
    return update.about(rollout.state, rollout.canary, percent=rollout.percent, why=why)


def _next(connection: sa.Connection, update: RolloutUpdate, found: Assessment | None) -> Reason:
    history, rollout = update.history, update.rollout
    if rollout and rollout.ending == "rolled_back":
        return _after_rollback(connection, update, rollout)
    if history.pin:
        return reason("next_pinned", version=history.pin)
    if rollout and rollout.phase == "watched":
        is_alarmed = found and rollout.alarm and decide(found, update.now).step == "alarm"
        code = "next_look" if is_alarmed else "next_watched"
        return update.about(
            code, rollout.canary, stable=rollout.stable, until=rollout.watched_until
        )
    if not (update.open and rollout and found):
        return reason("next_merge")
    if rollout.hold:
        return _next_for_a_person(update, rollout)
    if rollout.lowered:
        return _next_when_lowered(update, rollout)
    if update.frozen:
        return reason("next_unfreeze")
    if rollout.phase == "shadow":
        sessions = rollout.plan.shadow.sessions if rollout.plan.shadow else 0
        return reason("next_shadowing", count=sessions)
    goal = _goal(found, update.now)
    if rollout.is_recheck:
        return reason("next_recheck", goal=goal, stable=rollout.stable)
    if rollout.plan.steps[rollout.step].approve:
        is_last = rollout.on_last_step and rollout.percent
        return reason("next_ask_last" if is_last else "next_ask", goal=goal)
    if rollout.on_last_step:
        return reason("next_promotion", goal=goal)
    percent = rollout.plan.steps[rollout.step + 1].percent
    if percent <= rollout.percent:
        return reason("next_same_percent", percent=rollout.percent, goal=goal)
    return reason("next_step", percent=percent, goal=goal)


def _next_for_a_person(update: RolloutUpdate, rollout: Rollout) -> Reason:
    if rollout.hold == "freeze":
        return reason("next_starts_after_freeze")
    if rollout.phase == "pending":
        code = "next_yanked_lines" if rollout.hold == "yanked_lines" else "next_operator"
    elif rollout.phase == "shadow":
        code = "next_shadow_approve" if rollout.hold == "approval" else "next_shadow_resume"
    elif rollout.lowered and rollout.hold == "pause":
        return reason("next_resume_and_set", name=update.name, percent=rollout.percent)
    elif rollout.lowered and rollout.hold == "approval":
        return _next_when_lowered(update, rollout)
    else:
        code = _NEXT_BY_HOLD[rollout.hold]
    return reason(code, name=update.name, action="start" if rollout.stable else "promote")


def _next_when_lowered(update: RolloutUpdate, rollout: Rollout) -> Reason:
    planned = max(rollout.percent, rollout.planned_percent)
    if not planned:
        return reason("next_stopped", name=update.name)
    code = "next_lowered" if planned > rollout.percent else "next_confirm"
    return reason(code, name=update.name, percent=rollout.percent, planned=planned)


def _after_rollback(connection: sa.Connection, update: RolloutUpdate, rollout: Rollout) -> Reason:
    """Returns what everyone gets now, how to go on, and how to take that version back too."""
    history = update.history
    current = history.tip.wanted and (history.pin or history.stable)
    if history.pin:
        go_on = reason("next_pinned", version=history.pin)
    elif history.tip.version == rollout.canary:
        go_on = reason("next_fix", command=_revert_command(connection, update, rollout))
    else:
        go_on = reason("next_merge")
    if not current:
        return go_on
    code = "next_yank_too" if history.usable_stables == [current] else "next_take_back_too"
    gets = None if history.pin else reason("next_everyone_gets", version=current)
    return joined(gets, go_on, update.about(code, current), by="next_sentence")


def _goal(found: Assessment, now: float) -> Reason:
    """Returns what promotion still takes: proof of safety, or else time without doubt."""
    rollout, needed = found.rollout, found.sessions_needed()
    proof = reason("needs_sessions" if needed else "needs_no_sessions", count=needed)
    unsafe = [s for s, evidence in found.safety.items() if s != ERRORS and evidence < SAFETY_LIMIT]
    if needed is None:
        proof = reason("needs_unknown_sessions")
    elif unsafe:
        names = ", ".join(each.removeprefix(MEASURE_PREFIX) for each in unsafe)
        proof = reason("needs_measures", sessions=proof, measures=names)
    elif found.guards[found.worst].evidence >= DOUBT_LIMIT:
        return reason("needs_no_doubt", sessions=proof)
    if (wait_s := rollout.plan.promote_after_s) is None or (needed == 0 and not unsafe):
        return proof
    left_s = rollout.step_at + wait_s - now if rollout.on_last_step else wait_s
    time = [reason("needs_time", left=left_s)] if left_s > 0 else []
    lacking = [*time, *lacks_for_time(found)] or [reason("needs_no_sessions")]
    return reason("needs_either", proof=proof, time=joined(*lacking, by="with"))


def _revert_command(connection: sa.Connection, update: RolloutUpdate, rollout: Rollout) -> str:
    commits, stable = storage.release_commits(connection, update.name), update.history.stable
    commit = commits[rollout.canary]
    others = sa.exists().where(releases.c.commit == commit, releases.c.skill != key(update.name))
    if stable and (rollout.canary, stable) not in pairwise(newest_first(commits)):
        # To revert one commit would bring back a version in between, which was never stable.
        source = commits[stable][:12]
    elif connection.scalar(sa.select(others)):
        # To revert it would also take back the other skills that it released.
        source = f"{commit[:12]}~1"
    else:
        # `-m 1` is harmless on a commit that is not a merge.
        return f"git revert -m 1 {commit[:12]}"
    folder = shlex.quote(str(update.history.tip.folder))
    return f"git restore --source {source} --staged --worktree {folder}"


def _notes(update: RolloutUpdate) -> Iterator[Reason]:
    history, rollout = update.history, update.rollout
    if rollout and rollout.phase == "watched" and rollout.alarm:
        yield reason("note_alarm", at=rollout.alarm_at, why=rollout.alarm)
    if rollout and rollout.live and rollout.rechecked_because:
        yield reason("note_recheck", why=rollout.rechecked_because)
    if update.frozen and update.open and update.open.hold not in (None, "freeze"):
        yield reason("note_frozen", why=update.frozen)
    if history.plan.active_version not in (None, history.pin):
        yield reason("note_pin_ignored", version=history.plan.active_version)
    if rollout and rollout.canary in history.yanked:
        yield reason("note_yanked", version=rollout.canary, why=history.yanked[rollout.canary])
    if (
        history.tip.wanted
        and not (history.pin or history.stable)
        and (history.stables or history.rolled_back)
    ):
        yield reason("note_nothing_offered", name=update.name)
    if update.open and update.open.plan.shadow and (version := history.not_read_only(update.open)):
        yield reason("note_no_shadow", version=version)
    if not (rollout and rollout.live and not rollout.is_closed):
        return
    if rollout.percent > _HIGH_PERCENT:
        failures = failures_needed(rollout.percent)
        yield reason("note_high_percent", percent=rollout.percent, count=failures)
    if rollout.lowered and rollout.plan.always_canary:
        yield reason("note_always_canary", version=rollout.canary)


def _judge_notes(found: Assessment, quotes_plan: bool) -> Iterator[Reason]:
    """Yields what the plan's judge tests, and what it takes if its results do not come."""
    rollout = found.rollout
    if not (judge := rollout.plan.judge):
        return
    stable, canary = found.counts.sessions(MEASURE_PREFIX + MEASURE)
    yield reason("note_judge", judge=describe_judge(judge), stable=stable, canary=canary)
    if quotes_plan:
        yield reason("note_judge_tests", tests="; ".join(words_of(judge)))
    if rollout.live and MEASURE_PREFIX + MEASURE in found.safety and canary < MIN_REPORTS:
        yield reason("note_judge_needs_hooks" if judge["checks"] else "note_judge_needs_consent")


def _report_notes(found: Assessment, names_tokens: bool) -> Iterator[Reason]:
    """Yields which reports are no evidence, and where the bad ones came from."""
    counts, scores = found.counts, found.scores
    for cause, count in counts.with_prefix(signals.LEFT_OUT_PREFIX).items():
        yield reason("note_left_out", count=count, why=reason(f"left_out_{cause}"))
    watched = Counter(counts.with_prefix(WATCH_PREFIX + signals.HOST_PREFIX))
    for cause, count in (watched + Counter(counts.with_prefix(signals.HOST_PREFIX))).items():
        yield reason("note_host_problem", count=count, why=reason(f"host_{cause}"))
    if scores.watch and found.rollout.phase == "watched":
        for signal in scores.watch.without_history(counts):
            yield reason("note_no_history", measure=signal.removeprefix(MEASURE_PREFIX))
    if scores.host_problems and names_tokens and found.rollout.live:
        yield reason("note_host_tokens", tokens=", ".join(sorted(scores.host_problems)[:5]))
    if len(scores.tokens) >= MANY_TOKENS and scores.bad_by_token:
        token, count = max(scores.bad_by_token.items(), key=lambda each: each[1])
        if count >= _FEWEST_TO_BLAME and 2 * count > (total := sum(scores.bad_by_token.values())):
            figures = {"count": count, "total": total}
            yield (
                reason("note_token", token=token, **figures)
                if names_tokens
                else reason("note_one_token", **figures)
            )


def _is_judged_on_use_alone(connection: sa.Connection, found: Assessment) -> bool:
    """Returns whether no signal says how good this skill's answers are."""
    rollout, sessions = found.rollout, found.counts.sessions()
    measures = rollout.plan.measures_by_signal()
    if any(each.better for each in rollout.plan.measures) or any(
        measures[signal].better == "higher" for signal in found.guards if signal in measures
    ):
        return False
    query = sa.select(releases.c.manifest).filter_by(
        skill=key(rollout.name), version=rollout.canary
    )
    only_read = connection.scalars(query).one()["type"] in ("instructions", "prompt")
    return only_read or (any(sessions) and found.counts.sessions(signals.USE_ONLY) == sessions)
