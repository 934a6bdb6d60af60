"""Random merges, commands and events, against what must hold whatever their order."""

import contextlib
import copy
from dataclasses import replace

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from skillramp.core.assign import assign
from skillramp.core.errors import Refused
from skillramp.core.reasons import reason
from skillramp.core.skill.manifest import Listing
from skillramp.core.snapshot import Caller, PublishedRelease
from skillramp.rollout import branch_changes, commands
from skillramp.rollout.decide import Decision, decide
from skillramp.rollout.plan import Plan, Step
from skillramp.rollout.release_history import BranchTip, ReleaseHistory, RolloutUpdate, publish
from tests.support.trial import FAILED, Trial

VERSIONS = st.sampled_from(["1.0.0", "1.1.0", "1.2.0", "2.0.0"])
STEPS = [
    (Step(50),),
    (Step(50),),
    (Step(10, 60), Step(60, approve=True)),
    (Step(30, approve=True), Step(90)),
]
WHY = reason("verbatim", text="test")
AGENT = Caller("agent", "agent")


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.update = RolloutUpdate(
            ReleaseHistory(BranchTip("skill", "1.0.0", "skills/skill", "L3")), None, 0
        )
        self.state, self.number, self.ids = None, 0, 0
        self.sessions, self.trial, self.frozen = {}, None, None
        self.ceiling = None  # a version, and the percent to which a person lowered it
        self.change(
            lambda update: branch_changes.follow(update, update.history.tip, Plan(), is_new=True)
        )

    def version_of(self, session):
        given = assign(self.state, AGENT, session, self.sessions[session])
        return given and given.version

    def change(self, act, *, restarts=False, by_a_person=False):
        """As the server does it: through storage, and not at all when it is refused."""
        old, had = self.update, {session: self.version_of(session) for session in self.sessions}
        history = msgspec.json.decode(msgspec.json.encode(old.history), type=ReleaseHistory)
        update = RolloutUpdate(history, copy.copy(old.rollout), old.now + 100, self.frozen)
        with contextlib.suppress(Refused):
            act(update)
            if update.rollout and update.rollout.id is None:
                self.ids += 1
                update.rollout = replace(update.rollout, id=self.ids)
                self.trial = Trial(update.rollout)
            self.update, before, self.number = update, self.state, self.number + 1
            offer = PublishedRelease(Listing("skill", "", ""), "")
            self.state = publish(update, before, self.number, 0, lambda _: offer)
            assert not any(each.live for each in update.replaced)
            assert restarts or set(old.history.rolled_back) <= set(history.rolled_back)
            assert (
                update.rollout == old.rollout
                or update.entries
                or update.rollout.state == old.rollout.state
            )
            self.check_percent(old, by_a_person)
            self.check_sticky(before, had)
            self.sessions |= {f"s{self.number}-{n}": self.number for n in range(3)}

    def check_percent(self, old, by_a_person):
        """No percent rises in a freeze, nor above what a person has lowered it to."""
        before, after = old.rollout, self.update.rollout
        if self.frozen and after and after.live:
            assert before.live and after.id == before.id
            assert after.offered_percent <= before.offered_percent
        if self.frozen and after and after.promotion and not before.promotion:
            assert before.is_recheck  # it only gets back the place that it had
        if by_a_person:
            self.ceiling = (after.canary, after.percent) if after and after.lowered else None
        elif self.ceiling and not (after and after.canary == self.ceiling[0]):
            self.ceiling = None  # a person has merged another version
        elif self.ceiling:
            assert not after.promotion
            assert not after.live or after.percent <= self.ceiling[1]

    def check_sticky(self, before, had):
        """Only a session whose own version was taken back at some time may move."""
        if had and not before.pin and not self.state.pin and self.update.history.tip.wanted:
            for session, version in had.items():
                own = assign(replace(before, withdrawn={}), AGENT, session, self.sessions[session])
                if version and own.version not in {*before.withdrawn, *self.state.withdrawn}:
                    assert self.version_of(session) == version

    @rule(
        version=VERSIONS,
        kind=st.sampled_from([{}] * 6 + [{"status": "disabled"}, {"folder": None}]),
    )
    def merge(self, version, kind):
        tip = replace(BranchTip("skill", version, "skills/skill", "L3"), **kind)
        self.change(lambda update: branch_changes.follow(update, tip, update.history.plan))

    @rule(
        steps=st.sampled_from([*STEPS, ()]),
        manual=st.booleans(),
        pin=st.none() | st.none() | VERSIONS,
    )
    def replan(self, steps, manual, pin):
        plan = Plan("manual" if manual else "auto", steps, 0, 0.5, 900, active_version=pin)
        self.change(lambda update: branch_changes.follow(update, update.history.tip, plan))

    @rule(name=st.sampled_from(sorted(commands.PLAIN)))
    def command(self, name):
        self.change(
            lambda update: commands.PLAIN[name](update, WHY),
            restarts=name == "start",
            by_a_person=name in ("start", "promote"),
        )

    @rule(percent=st.integers(0, 99))
    def set_percent(self, percent):
        self.change(lambda update: commands.set_percent(update, WHY, percent), by_a_person=True)

    @rule(version=VERSIONS)
    def take_back(self, version):
        in_use = self.state.versions_in_use
        self.change(lambda update: commands.rollback_version(update, WHY, version, in_use))

    @rule(frozen=st.sampled_from([WHY, None, None]))
    def freeze_or_unfreeze(self, frozen):
        self.frozen = frozen
        if not frozen:
            self.change(lambda update: commands.unfreeze(update, update.now - 100))

    @precondition(lambda self: self.update.rollout and self.update.rollout.phase == "watched")
    @rule(step=st.sampled_from(["alarm", "alarm", "end_watch"]))
    def watch(self, step):
        self.change(lambda update: commands.apply(update, Decision(step, WHY)))

    @rule(version=VERSIONS, command=st.sampled_from([commands.yank, commands.unyank]))
    def yank(self, version, command):
        self.change(lambda update: command(update, WHY, version))

    @precondition(lambda self: self.update.rollout and self.update.rollout.live)
    @rule(count=st.sampled_from([0, 20, 200]), fails=st.booleans())
    def events_and_a_tick(self, count, fails):
        percent = self.update.rollout.offered_percent
        canary = round(count * percent / 100)
        if percent:
            self.trial.add(percent, count - canary, 0).add(percent, 0, canary, *[FAILED] * fails)
        found = self.trial.assess(self.update.rollout)
        self.change(lambda c: commands.apply(c, decide(found, c.now, c.frozen)))

    @invariant()
    def only_the_stable_version_is_watched(self):
        history, rollout = self.update.history, self.update.rollout
        if rollout and rollout.phase == "watched":
            assert rollout.canary == history.stable == self.state.active_version

    @invariant()
    def feeds_and_exports_get_no_version_that_was_taken_back(self):
        assert not self.state.active_version or self.update.history.is_usable(
            self.state.active_version
        )

    @invariant()
    def nobody_gets_a_version_that_was_taken_back(self):
        for version in filter(None, map(self.version_of, self.sessions)):
            assert self.update.history.is_usable(version)
            assert version in self.state.offers

    @invariant()
    def everyone_gets_a_version_while_there_is_a_stable_one(self):
        if self.update.history.stable and self.update.history.tip.wanted:
            assert all(map(self.version_of, self.sessions))

    @invariant()
    def an_open_rollout_is_of_the_tip_against_stable_under_the_plan(self):
        history = self.update.history
        if rollout := self.update.open:
            assert (rollout.canary, rollout.stable) == (history.tip.wanted, history.stable)
            assert rollout.canary != rollout.stable
            assert rollout.plan == history.plan or not history.plan.steps
            assert not history.plan.active_version
            assert 0 <= rollout.percent <= 99
            assert rollout.stable or not rollout.live


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=200, stateful_step_count=30)
