"""Puts a rollout's counts and evidence into reasons, with the figures of both arms."""

from typing import Any

from skillramp.reasons import Reason, joined, reason
from skillramp.rollout.analysis import evidence
from skillramp.rollout.analysis.counts import Counts
from skillramp.rollout.analysis.evidence import AnalysisResult
from skillramp.rollout.signals import BAD, ERRORS, GOOD, LATENCY, MEASURE_PREFIX
from skillramp.rollout.state import Rollout


def compare(rollout: Rollout, counts: Counts, signal: str = ERRORS.name) -> Reason:
    """Returns how the canary and stable did in one signal."""
    bad, measure = counts.arms(signal, BAD), signal.removeprefix(MEASURE_PREFIX)
    if measure == signal:
        sessions = counts.arms(signal, GOOD) if signal == LATENCY.name else counts.arms()
        return reason(f"compare_{signal}", version=rollout.stable, **_rates(bad, sessions))
    sessions, rule = counts.arms(signal), rollout.rules.get(signal)
    about = {"measure": measure, "version": rollout.stable}
    if rule and not rule.cuts and counts.arms(signal, GOOD) == sessions:  # it is true or false
        worse = "false" if rule.better == "higher" else "true"
        return reason("compare_measure_rate", worse=worse, **about, **_rates(bad, sessions))
    means = {"stable_mean": counts.mean(signal, False), "canary_mean": counts.mean(signal, True)}
    return reason("compare_measure_mean", stable=sessions[0], canary=sessions[1], **about, **means)


def guard_evidence(rollout: Rollout, counts: Counts, result: AnalysisResult, signal: str) -> Reason:
    """Returns both arms' figures for a guard, and its evidence against its limit."""
    measure, cuts = signal.removeprefix(MEASURE_PREFIX), rollout.cuts(signal)
    found = {"evidence": result.guards[signal], "limit": evidence.guard_limits(rollout)[signal]}
    return joined(
        compare(rollout, counts, signal),
        reason("latency_baseline", p50=cuts[0]) if cuts and signal == LATENCY.name else None,
        reason("recent_harm") if signal in result.recent else None,
        reason(f"evidence_{signal}", **found)
        if measure == signal
        else reason("evidence_measure", measure=measure, **found),
    )


def shares(code: str, counts: Counts) -> Reason:
    requested, observed = evidence.shares(counts) or (0, 0)
    return reason(code, requested=requested, observed=observed)


def _rates(bad: tuple[int, int], sessions: tuple[int, int]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for arm, part, whole in zip(("stable", "canary"), bad, sessions, strict=True):
        found |= {arm: whole, f"{arm}_bad": part, f"{arm}_rate": part / whole if whole else None}
    return found
