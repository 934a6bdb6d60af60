"""Decides who sees a skill and which version a session gets, for both server and client."""

from hashlib import sha256
from typing import Literal, NamedTuple

from skillramp.core.skill.manifest import Manifest
from skillramp.core.snapshot import Caller, Period, SkillState, is_offered

BUCKETS = 10_000

Arm = Literal["stable", "canary", "pinned"]


class Assignment(NamedTuple):
    version: str | None  # None: every release was yanked or rolled back
    arm: Arm
    trial: Period | None = None  # set if the arm was chosen at random, so the session is evidence
    watched_by: int | None = None  # the rollout that watches this stable version


def may_see(caller: Caller, skill: SkillState | Manifest) -> bool:
    if skill.tier != "L2" or caller.reads_all:
        return True
    return any(team == skill.owner or team in skill.teams for team in caller.teams)


def bucket(name: str, canary: str, session_id: str) -> int:
    hashed = sha256(f"{name}@{canary}:{session_id}".encode(errors="surrogatepass")).digest()
    return int.from_bytes(hashed[:8], "big") % BUCKETS


def share(percent: float) -> int:
    """Returns how many buckets a percent covers."""
    return round(percent * 100)


def assign(skill: SkillState, caller: Caller, session_id: str, number: int) -> Assignment | None:
    """Returns the version for a session that keeps revision `number`, or None if not offered."""
    if not is_offered(skill.tier, skill.status) or not may_see(caller, skill):
        return None
    if skill.pin:
        return Assignment(skill.pin, "pinned")
    chosen = _at_revision(skill, caller, session_id, number)
    if chosen.version is None or skill.withdrawn.get(chosen.version, 0) > number:
        return Assignment(skill.now.stable, "stable")
    return chosen


def _at_revision(skill: SkillState, caller: Caller, session_id: str, number: int) -> Assignment:
    for phase in reversed(skill.phases):
        if phase.since <= number:
            break
    if phase.since > number or phase.stable is None:
        later = (each.stable for each in skill.phases if each.since > number and each.stable)
        return Assignment(next(later, None), "stable")
    if phase.canary is None:
        return Assignment(phase.stable, "stable", None, phase.rollout)
    if phase.always_canary and not set(phase.always_canary).isdisjoint(caller.teams):
        return Assignment(phase.canary, "canary")
    if bucket(skill.name, phase.canary, session_id) < share(phase.percent):
        return Assignment(phase.canary, "canary", phase)
    return Assignment(phase.stable, "stable", phase)
