"""A skill's release history, the transitions on it, and the state that agents then download.

Nothing here uses a database or a clock. `branch_changes` and `commands` choose the transitions.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from semver import Version

from skillramp.core.audit import LogEntry
from skillramp.core.protocol.rollouts import PromotionKind
from skillramp.core.reasons import Reason, joined, reason
from skillramp.core.result_paths import Shadow
from skillramp.core.skill.layout import domain_of
from skillramp.core.skill.manifest import SkillStatus, Tier
from skillramp.core.skill.names import key
from skillramp.core.snapshot import Period, PublishedRelease, SkillState, is_offered
from skillramp.rollout.plan import Plan
from skillramp.rollout.state import OPEN, RECHECK_PERCENT, Ending, Hold, Rollout

# These sentences name a percent, so a rollout that is still in its shadow has others.
_WORDED_FOR_A_SHADOW = ("paused", "resumed", "awaiting_approval", "inconclusive")


@dataclass(frozen=True)
class BranchTip:
    """A skill at the head of the branch. Its tier, owner and teams apply to all its versions."""

    name: str
    version: str
    folder: str | None  # None: deleted
    tier: Tier
    owner: str | None = None
    teams: tuple[str, ...] = ()
    status: SkillStatus = "active"
    replaced_by: str | None = None

    @property
    def wanted(self) -> str | None:
        """The version that the branch asks agents to get."""
        return self.version if self.folder and is_offered(self.tier, self.status) else None


@dataclass
class ReleaseHistory:
    """Which of a skill's versions were stable, yanked or rolled back. It is stored as JSON."""

    tip: BranchTip
    plan: Plan = field(default_factory=Plan)
    stables: list[str] = field(default_factory=list)  # oldest first; yanked ones keep their place
    yanked: dict[str, Reason] = field(default_factory=dict)
    rolled_back: list[str] = field(default_factory=list)
    read_only: list[str] = field(default_factory=list)  # the versions that may run as a shadow

    @property
    def usable_stables(self) -> list[str]:
        return [version for version in self.stables if version not in self.yanked]

    @property
    def stable(self) -> str | None:
        return next(reversed(self.usable_stables), None)

    @property
    def pin(self) -> str | None:
        """The plan's pin, or today's stable where the pinned version has been taken back."""
        pin = self.plan.active_version
        return self.stable if pin and not self.is_usable(pin) else pin

    def not_read_only(self, rollout: Rollout) -> str | None:
        """Returns the version that rules out a shadow for this rollout, if there is one."""
        return next((v for v in (rollout.canary, rollout.stable) if v not in self.read_only), None)

    def is_usable(self, version: str) -> bool:
        return version not in self.yanked and version not in self.rolled_back


class Contents(Protocol):
    """Compares what is in a skill's releases."""

    def metadata_changes(self, old: str, new: str) -> Sequence[str]:
        """Returns the keys in which two versions differ, or none unless all are metadata."""

    def has_lines_added_by(self, version: str, added_by: str, history: ReleaseHistory) -> bool:
        """Returns whether a version has every line that another one added, and stable has not."""


class NoContents:
    """The contents of releases that have no files, as in a simulation."""

    def metadata_changes(self, old: str, new: str) -> Sequence[str]:
        return ()

    def has_lines_added_by(self, version: str, added_by: str, history: ReleaseHistory) -> bool:
        return False


@dataclass
class RolloutUpdate:
    """A release history and its latest rollout, while they are being changed at the time `now`."""

    history: ReleaseHistory
    rollout: Rollout | None
    now: float
    frozen: Reason | None = None  # the freeze that is in force
    contents: Contents = field(default_factory=NoContents)
    entries: list[LogEntry] = field(default_factory=list)
    withdrawn: set[str] = field(default_factory=set)  # running sessions must leave these versions
    replaced: list[Rollout] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.history.tip.name

    @property
    def open(self) -> Rollout | None:
        return self.rollout if self.rollout and self.rollout.phase in OPEN else None

    def trial(self) -> "RolloutUpdate":
        """Returns a copy on which to try out a change."""
        return RolloutUpdate(
            deepcopy(self.history), self.rollout, self.now, self.frozen, self.contents
        )

    def yanked_lines_in(self, version: str) -> str | None:
        """Returns a yanked version whose added lines this one would ship again."""
        has_lines = self.contents.has_lines_added_by
        others = (each for each in self.history.yanked if each != version)
        return next((each for each in others if has_lines(version, each, self.history)), None)

    def clock_after_hold(self) -> float:
        """Returns the deadline's new start: time spent waiting for a person does not count."""
        assert self.rollout
        waited = self.now - self.rollout.state_at if self.rollout.hold else 0
        return min(self.rollout.clock_at + waited, self.now)

    def note(self, action: str, version: str | None, why: Reason, *, news: bool = True) -> None:
        """Adds an entry to the audit log. The webhook announces it if it is `news`."""
        state = self.rollout.state if self.rollout else "none"
        self.entries.append(LogEntry(action, why, key(self.name), version, state if news else None))

    def about(self, code: str, version: str | None, **params: Any) -> Reason:
        """Returns a reason about a version of this skill."""
        return reason(code, name=self.name, version=version, **params)

    def move(self, action: str, code: str, why: Reason | None = None, **changes: Any) -> None:
        """Changes the rollout's fields, and logs the change with the sentence `code`."""
        assert self.rollout
        moved = replace(self.rollout, **changes)
        if moved.phase == "shadow" and code in _WORDED_FOR_A_SHADOW:
            code = f"shadow_{code}"
        said = self.about(code, moved.canary, percent=moved.offered_percent, why=why)
        state_at = moved.state_at if moved.state == self.rollout.state else self.now
        self.rollout = replace(moved, why=said, state_at=state_at)
        self.note(action, moved.canary, said)

    def begin(self, canary: str | None) -> None:
        """Replaces the latest rollout with a new one that is pending and has no evidence."""
        if self.rollout and self.rollout.phase == "watched":
            self.rollout = replace(self.rollout, phase="ended")
        if self.rollout:
            self.replaced.append(self.rollout)
        self.rollout = None
        if canary:
            history, why = self.history, reason("on_branch")
            self.rollout = Rollout(
                self.name, canary, history.stable, history.plan, why, self.now, self.now
            )

    def start(self, why: Reason, percent: float | None = None) -> None:
        """Starts with the plan's shadow, unless there can be none or an operator gave a percent."""
        assert self.rollout
        if self.history.plan.shadow and percent is None:
            if not (version := self.history.not_read_only(self.rollout)):
                self.move(
                    "shadow", "shadow_started", why, phase="shadow", hold=None, clock_at=self.now
                )
                return
            why = joined(why, reason("shadow_impossible", version=version))
        self.start_steps(why, percent)

    def start_steps(self, why: Reason, percent: float | None = None) -> None:
        """Starts on the first step, or at an operator's percent. With no steps, it promotes."""
        steps = self.history.plan.steps
        if not steps:
            self.promote(joined(why, reason("no_steps")), "direct")
            return
        changes = {
            "step_at": self.now,
            "clock_at": self.now,
            "set_by_operator": percent is not None,
            "lowered": percent is not None and (percent == 0 or percent < steps[0].percent),
            "phase": "canary",
            "hold": None,
            "started_at": self.now,
        }
        percent = steps[0].percent if percent is None else percent
        self.move("start", "started", why, percent=percent, **changes)

    def wait(self, hold: Hold, why: Reason) -> None:
        self.move("wait", "pending", why, hold=hold)

    def advance(self, why: Reason, action: str = "advance") -> None:
        assert self.rollout
        if self.rollout.phase == "shadow":
            self.start_steps(why)
            return
        step = self.rollout.step + 1
        # An operator's percent stands until a higher step begins.
        percent = max(self.rollout.percent, self.rollout.plan.steps[step].percent)
        changes = {"step": step, "percent": percent, "step_at": self.now}
        changes["set_by_operator"] = percent != self.rollout.plan.steps[step].percent
        self.move(action, "advanced", why, hold=None, **changes)

    def promote(self, why: Reason, kind: PromotionKind) -> None:
        """Makes the canary stable, and begins its watch. A re-check goes back to the same watch."""
        rollout, watch_s = self.rollout, self.history.plan.watch_s
        assert rollout
        self.make_stable(rollout.canary)
        if rollout.is_recheck:
            self.move(
                "promote", "promoted_again", why, phase="ended", ending="promoted", promotion=kind
            )
        else:
            self._end("promote", "promoted", why, promotion=kind)
        assert self.rollout
        until = rollout.watched_until or self.now + (watch_s or 0)
        if watch_s and rollout.stable and until > self.now:
            plan = self.history.plan
            self.rollout = replace(self.rollout, phase="watched", watched_until=until, plan=plan)

    def end_watch(self, why: Reason) -> None:
        assert self.rollout
        self.rollout = replace(self.rollout, phase="ended")
        said = self.about("watch_ended", self.rollout.canary, why=why)
        self.note("end_watch", self.rollout.canary, said, news=False)

    def why_no_recheck(self) -> Reason | None:
        """Returns why the watched version's sessions may not be given the previous one, if so."""
        rollout = self.rollout
        assert rollout and rollout.stable
        if self.history.usable_stables[-2:] != [rollout.stable, rollout.canary]:
            return reason("previous_taken_back", version=rollout.stable)
        if Version.parse(rollout.canary).major > Version.parse(rollout.stable).major:
            return reason("is_major", version=rollout.stable)
        if rollout.promotion == "forced":
            return reason("was_forced")
        if rollout.promotion == "direct" or not self.history.plan.steps:
            return reason("had_no_canary")
        return self.frozen

    def recheck(self, why: Reason, scores: dict[str, list[float]]) -> None:
        """Makes the watched version a canary again, on the last step. No running session moves."""
        watched = self.rollout
        assert watched
        self.history.stables.remove(watched.canary)
        self.begin(watched.canary)
        self.move(
            "recheck",
            "recheck_started",
            why,
            phase="canary",
            rechecked_because=why,
            step=len(self.history.plan.steps) - 1,
            percent=RECHECK_PERCENT,
            basis=watched.promotion,
            watched_until=watched.watched_until,
            earlier_scores=scores,
            **dict.fromkeys(("step_at", "clock_at", "started_at"), self.now),
        )

    def end_recheck(self, why: Reason) -> None:
        """Gives a version its place back if the previous one is lost, unless it is held."""
        rollout = self.open
        if rollout and rollout.is_recheck and not (rollout.is_closed or rollout.held_by_operator):
            self.promote(reason("recheck_cut_short", why=why), rollout.basis)

    def roll_back(self, why: Reason) -> None:
        assert self.rollout
        self.withdraw(self.rollout.canary)
        self._end("rollback", "rolled_back", why)

    def withdraw(self, version: str) -> None:
        """Takes a version from every session. It does not come back by itself."""
        self.history.stables = [each for each in self.history.stables if each != version]
        self.history.rolled_back = sorted({*self.history.rolled_back, version})
        self.withdrawn.add(version)

    def supersede(self, why: Reason) -> None:
        assert self.rollout
        self.withdrawn.add(self.rollout.canary)
        self._end("supersede", "superseded", why)

    def make_stable(self, version: str) -> None:
        self.history.stables = [
            *(each for each in self.history.stables if each != version),
            version,
        ]

    def _end(self, action: str, ending: Ending, why: Reason, **changes: Any) -> None:
        """The sentence names the percent, if sessions were getting the canary."""
        code = f"{ending}_at" if self.rollout and self.rollout.live else ending
        self.move(action, code, why, phase="ended", ending=ending, **changes)


def publish(
    update: RolloutUpdate,
    before: SkillState | None,
    number: int,
    oldest: int,
    offer_of: Callable[[str], PublishedRelease],
) -> SkillState:
    """Returns the skill's state at revision `number`. No live session is before `oldest`."""
    history, tip, rollout = update.history, update.history.tip, update.rollout
    period = Period(number, history.stable)
    if rollout and rollout.live:
        teams = () if rollout.is_closed else rollout.plan.always_canary
        percent = rollout.offered_percent
        period = Period(number, history.stable, rollout.canary, percent, teams, rollout.id)
    elif rollout and rollout.phase == "watched":
        period = Period(number, history.stable, rollout=rollout.id)
    phases = list(before.phases) if before else []
    if not phases or replace(phases[-1], since=number) != period:
        phases.append(period)
        while len(phases) > 1 and phases[1].since <= oldest:
            del phases[0]

    given = {version for each in phases for version in (each.stable, each.canary) if version}
    withdrawn = {**(before.withdrawn if before else {}), **dict.fromkeys(update.withdrawn, number)}
    known = before.offers if before else {}
    offers = {
        version: known.get(version) or offer_of(version)
        for version in sorted({*given, tip.version, history.pin or tip.version})
    }
    if tip.folder:
        domain = domain_of(tip.folder)
        offers = {
            version: replace(offer, listing=replace(offer.listing, domain=domain))
            for version, offer in offers.items()
        }
    shadow = None
    if rollout and rollout.state == "shadowing" and rollout.plan.shadow:
        shadow = Shadow(rollout.canary, rollout.plan.shadow.ignore)
    return SkillState(
        name=tip.name,
        tip=tip.version,
        tier=tip.tier,
        owner=tip.owner,
        teams=tip.teams,
        status=tip.status if tip.folder else "disabled",
        replaced_by=tip.replaced_by,
        pin=history.pin,
        phases=tuple(phases),
        withdrawn={v: at for v, at in withdrawn.items() if v in given and v != history.stable},
        offers=offers,
        shadow=shadow,
        judge=history.plan.judge,
    )
