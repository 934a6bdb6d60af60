"""A skill's release history, the transitions on it, and the state that agents then download.

Nothing here uses a database or a clock. `branch_changes` and `commands` choose the transitions.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from skillramp.core.audit import LogEntry
from skillramp.core.reasons import Reason, joined, reason
from skillramp.core.result_paths import Shadow
from skillramp.core.skill.layout import domain_of
from skillramp.core.skill.manifest import SkillStatus, Tier
from skillramp.core.skill.names import key
from skillramp.core.snapshot import Period, PublishedRelease, SkillState, is_offered
from skillramp.rollout.plan import Plan
from skillramp.rollout.state import OPEN, Ending, Rollout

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


@dataclass
class RolloutUpdate:
    """A release history and its latest rollout, while they are being changed at the time `now`."""

    history: ReleaseHistory
    rollout: Rollout | None
    now: float
    entries: list[LogEntry] = field(default_factory=list)
    withdrawn: set[str] = field(default_factory=set)  # running sessions must leave these versions
    replaced: list[Rollout] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.history.tip.name

    @property
    def open(self) -> Rollout | None:
        return self.rollout if self.rollout and self.rollout.phase in OPEN else None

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
        said = self.about(code, moved.canary, percent=moved.percent, why=why)
        state_at = moved.state_at if moved.state == self.rollout.state else self.now
        self.rollout = replace(moved, why=said, state_at=state_at)
        self.note(action, moved.canary, said)

    def begin(self, canary: str | None) -> None:
        """Replaces the latest rollout with a new one that is pending and has no evidence."""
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
                self.move("shadow", "shadow_started", why, phase="shadow", clock_at=self.now)
                return
            why = joined(why, reason("shadow_impossible", version=version))
        self.start_steps(why, percent)

    def start_steps(self, why: Reason, percent: float | None = None) -> None:
        """Starts on the first step, or at an operator's percent. With no steps, it promotes."""
        steps = self.history.plan.steps
        if not steps:
            self.promote(joined(why, reason("no_steps")))
            return
        changes = {
            "step_at": self.now,
            "clock_at": self.now,
            "set_by_operator": percent is not None,
            "phase": "canary",
            "hold": None,
            "started_at": self.now,
        }
        percent = steps[0].percent if percent is None else percent
        self.move("start", "started", why, percent=percent, **changes)

    def wait(self, why: Reason) -> None:
        self.move("wait", "pending", why)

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

    def promote(self, why: Reason, *, forced: bool = False) -> None:
        assert self.rollout
        self.make_stable(self.rollout.canary)
        self._end("promote", "promoted", why, promotion="forced" if forced else "earned")

    def roll_back(self, why: Reason) -> None:
        assert self.rollout
        canary = self.rollout.canary
        self.history.stables = [version for version in self.history.stables if version != canary]
        self.history.rolled_back = sorted({*self.history.rolled_back, canary})
        self.withdrawn.add(canary)
        self._end("rollback", "rolled_back", why)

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
    phase = Period(number, history.stable)
    if rollout and rollout.live:
        teams = rollout.plan.always_canary
        phase = Period(number, history.stable, rollout.canary, rollout.percent, teams, rollout.id)
    phases = list(before.phases) if before else []
    if not phases or replace(phases[-1], since=number) != phase:
        phases.append(phase)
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
    )
