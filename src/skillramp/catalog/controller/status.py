"""A skill's rollout, explained. The command, the API and the site all show this."""

import shlex
from collections.abc import Iterator
from itertools import pairwise

import sqlalchemy as sa

from skillramp.catalog.controller import queries, session_counts, shadow, storage
from skillramp.catalog.controller.baselines import MIN_SESSIONS
from skillramp.catalog.store import lease
from skillramp.catalog.store.tables import catalog, releases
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
from skillramp.rollout import assessment, signals
from skillramp.rollout.assessment import DOUBT_LIMIT, SAFETY_LIMIT, Counts, compare
from skillramp.rollout.decide import decide, decide_shadow
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.rollout.signals import BAD, GOOD, UNJUDGED
from skillramp.rollout.state import Rollout


def status(connection: sa.Connection, update: RolloutUpdate, caller: Caller) -> Status:
    history, rollout = update.history, update.rollout
    counts = (
        session_counts.counts(connection, [rollout.id])[rollout.id]
        if rollout and rollout.id
        else Counts()
    )
    requested, observed = assessment.shares(counts) or (None, None)
    live = rollout if rollout and rollout.live else None
    needed = assessment.sessions_needed(live, counts) if live else None
    shadowed = shadow.counts(connection, rollout) if rollout else ShadowCounts()
    verdict, what_next, notes = explain(connection, update, caller, counts, shadowed, needed)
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
        arms=_arms(counts),
        requested_share=requested,
        observed_share=observed,
        sessions_needed=needed,
        tests=_tests(rollout, counts) if rollout else {},
        measures=_measures(rollout, counts) if rollout else {},
        shadow=shadowed,
        steps=(rollout.plan if rollout else history.plan).steps,
        step=rollout.step if rollout and rollout.step_at else None,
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
        return rollout.percent
    return 100 if rollout.canary == (history.pin or history.stable) else 0


def _arms(counts: Counts) -> Arms:
    def arm(canary: bool) -> ArmSessions:
        bad = {each.name: counts.arms(each.name, BAD)[canary] for each in signals.GUARDS}
        return ArmSessions(counts.arms()[canary], bad[signals.ERRORS.name], bad)

    return Arms(arm(False), arm(True))


def _measures(rollout: Rollout, counts: Counts) -> dict[str, MeasureArms]:
    def arm(signal: str, canary: bool) -> MeasureArm:
        return MeasureArm(counts.arms(signal)[canary], counts.mean(signal, canary))

    found = {each.name: each.signal for each in rollout.plan.measures} | counts.measures()
    return {name: MeasureArms(arm(each, False), arm(each, True)) for name, each in found.items()}


def _tests(rollout: Rollout, counts: Counts) -> dict[str, TestResult]:
    result = assessment.read(rollout, counts)
    guards, limits = result.guards if rollout.guarded else {}, assessment.guard_limits(rollout)
    tests = {name: TestResult(guards.get(name), limit) for name, limit in limits.items()}
    return tests | {n: TestResult(v, SAFETY_LIMIT) for n, v in result.safety_by_test().items()}


_HIGH_PERCENT = 75


def explain(
    connection: sa.Connection,
    update: RolloutUpdate,
    caller: Caller,
    counts: Counts,
    shadowed: ShadowCounts,
    needed: int | None,
) -> tuple[Reason, Reason, list[Reason]]:
    """Returns the verdict, what happens next, and the notes."""
    tip, rollout = update.history.tip, update.rollout
    plans = queries.refused_plans(connection, update.name)
    folder = queries.refused_folder(connection, tip.folder)
    verdict = joined(
        *_overrides(update, _verdict(update, counts, shadowed)),
        reason("plan_refused") if plans else None,
        reason("version_refused") if folder else None,
    )
    what_next = _next(connection, update, counts, needed)
    if folder and what_next.code == "next_merge":
        what_next = reason("next_fix_refused")
    # A refusal quotes files that were never published, so it is for those who can fix them.
    is_insider = caller.reads_all or tip.owner in caller.teams
    notes = [reason("verbatim", text=each) for each in (*plans, *folder) if is_insider]
    notes += _notes(update)
    if any("*" in parse_path(path) for path in shadowed.paths):
        notes.append(reason("note_hidden_keys"))
    if rollout and rollout.live:
        notes += _evidence_notes(connection, rollout, counts)
    if rollout and (rollout.live or rollout.state == "shadowing"):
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


def _verdict(update: RolloutUpdate, counts: Counts, shadowed: ShadowCounts) -> Reason:
    history, rollout = update.history, update.rollout
    if rollout is None:
        if history.pin:
            return update.about("pinned", history.pin)
        if history.tip.wanted is None:
            return update.about(
                "status_l1" if history.tip.tier == "L1" else "status_disabled", None
            )
        return update.about(
            "status_stable" if history.stable else "status_no_stable", history.stable
        )
    if rollout.state == "shadowing":
        why = decide_shadow(rollout, shadowed, update.now).reason
        return update.about("shadowing", rollout.canary, why=why)
    if rollout.state != "running":
        return rollout.why
    decision = decide(rollout, counts, update.now)
    found = compare(rollout, counts) if counts.sessions and decision.step == "hold" else None
    why = joined(found, decision.reason)
    return update.about("running", rollout.canary, percent=rollout.percent, why=why)


def _next(
    connection: sa.Connection, update: RolloutUpdate, counts: Counts, needed: int | None
) -> Reason:
    history, rollout = update.history, update.rollout
    if history.pin:
        return reason("next_pinned", version=history.pin)
    if rollout and rollout.state == "rolled_back" and history.tip.version == rollout.canary:
        return reason("next_fix", command=_revert_command(connection, update, rollout))
    if not update.open or not rollout:
        return reason("next_merge")
    if rollout.state == "shadowing":
        sessions = rollout.plan.shadow.sessions if rollout.plan.shadow else 0
        return reason("next_shadowing", count=sessions)
    if rollout.phase == "shadow":
        code = "approve" if rollout.state == "awaiting_approval" else "resume"
        return reason(f"next_shadow_{code}", name=update.name)
    if rollout.stopped and rollout.state in ("running", "paused"):
        return reason("next_stopped", name=update.name)
    if rollout.state != "running":
        code = {
            "pending": "next_operator",
            "paused": "next_resume",
            "awaiting_approval": "next_approve",
            "inconclusive": "next_decide_or_resume" if rollout.guarded else "next_decide",
        }[rollout.state]
        return reason(code, name=update.name, action="start" if rollout.stable else "promote")
    goal = _goal(rollout, counts, needed)
    if rollout.plan.steps[rollout.step].approve:
        return reason(
            "next_ask_last" if rollout.on_last_step and rollout.percent else "next_ask", goal=goal
        )
    if rollout.on_last_step:
        return reason("next_promotion", goal=goal)
    percent = rollout.plan.steps[rollout.step + 1].percent
    if percent <= rollout.percent:
        return reason("next_same_percent", percent=rollout.percent, goal=goal)
    return reason("next_step", percent=percent, goal=goal)


def _goal(rollout: Rollout, counts: Counts, needed: int | None) -> Reason:
    """Returns what promotion still takes."""
    if needed is None:
        return reason("needs_unknown_sessions")
    sessions = reason("needs_sessions" if needed else "needs_no_sessions", count=needed)
    result = assessment.read(rollout, counts)
    unsafe = [
        m.name for m in rollout.plan.measures if result.measure_safety[m.signal] < SAFETY_LIMIT
    ]
    if unsafe:
        return reason("needs_measures", sessions=sessions, measures=", ".join(unsafe))
    doubt = max(result.guards.values()) >= DOUBT_LIMIT
    return reason("needs_no_doubt", sessions=sessions) if doubt else sessions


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
    if history.plan.active_version not in (None, history.pin):
        yield reason("note_pin_ignored", version=history.plan.active_version)
    if rollout and rollout.canary in history.yanked:
        yield reason("note_yanked", version=rollout.canary, why=history.yanked[rollout.canary])
    if history.tip.wanted and not (history.pin or history.stable):
        yield reason("note_nothing_offered", name=update.name)
    if update.open and update.open.plan.shadow and (version := history.not_read_only(update.open)):
        yield reason("note_no_shadow", version=version)
    if rollout and rollout.live and rollout.percent > _HIGH_PERCENT:
        failures = assessment.failures_needed(rollout.percent)
        yield reason("note_high_percent", percent=rollout.percent, count=failures)


def _evidence_notes(
    connection: sa.Connection, rollout: Rollout, counts: Counts
) -> Iterator[Reason]:
    """Yields what the guards of a live rollout cannot see."""
    waiting = {"version": rollout.stable, "count": MIN_SESSIONS}
    if not rollout.cuts(signals.LATENCY.name):
        yield reason("note_latency_waits", **waiting)
    for each in rollout.plan.measures:
        if counts.arms(each.signal, UNJUDGED) != counts.arms(each.signal, GOOD):
            yield reason("note_measure_waits", measure=each.name, **waiting)
    query = sa.select(releases.c.manifest).filter_by(
        skill=key(rollout.name), version=rollout.canary
    )
    only_read = connection.scalars(query).one()["type"] in ("instructions", "prompt")
    only_used = counts.sessions and counts.arms(signals.USE_ONLY.name) == counts.arms()
    if (only_read or only_used) and not rollout.plan.measures:
        yield reason("note_use_alone")
