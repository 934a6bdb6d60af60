"""The demo's agents and steps. Review and the controller decide each outcome."""

import random
import shlex
import textwrap
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from skillramp.agent.client.client import Client
from skillramp.agent.client.session import Session
from skillramp.agent.http import Api
from skillramp.cli.demo.coding_agent import JUDGE, MODEL, SKILL
from skillramp.cli.demo.engineer import Engineer
from skillramp.cli.demo.marketplace import DemoMarketplace, SampleSkill, Terminal
from skillramp.core.errors import Refused
from skillramp.core.protocol.admin import SyncReport
from skillramp.core.protocol.rollouts import Status

_UNANSWERED = ("Book me a flight to Lisbon", "Reset my password", "今天天气怎么样")


class Agents:
    def __init__(self, clients: Sequence[Client], skills: Mapping[str, SampleSkill]) -> None:
        self._clients = clients
        self._skills = {name: skill for name, skill in skills.items() if skill.asked}
        self._random = random.Random(0)
        self.sessions = 0

    def also_ask(self, name: str, asked: list[list[Any]]) -> None:
        self._skills[name] = replace(self._skills[name], asked=self._skills[name].asked + asked)

    def run_sessions(self, count: int, about: str) -> None:
        """Runs `count` sessions that ask about one skill. Some also ask about another."""
        for client in self._clients:
            client.refresh()
        for _ in range(count):
            self.sessions += 1
            session = self._random.choice(self._clients).session(f"conversation-{self.sessions}")
            self._ask(session, about)
            if self._random.random() < 0.4:
                self._ask(session, self._random.choice(list(self._skills)))
            if self._random.random() < 0.05:
                session.route(self._random.choice(_UNANSWERED))
        for client in self._clients:
            client.flush()

    def _ask(self, session: Session, name: str) -> None:
        request, params, *answers = self._random.choice(self._skills[name].asked)
        if any(card.name == name for card in session.route(request)):
            result = session.call(name, params)
            if answers and result.data:
                session.measure(name, correct=answers[0].items() <= result.data.items())
            if self._random.random() < 0.2:
                session.feedback(name, good=result.status == "success")


_NEW_SKILL = "track_parcel"
LEFT_RUNNING = "convert_currency"

_SETTINGS = {
    "catalog/catalog.yaml": """\
title: Demo skills
teams:
  commerce: {github: "@example/commerce"}
  support: {github: "@example/support"}
  finance: {github: "@example/finance"}
capture: payloads
""",
    "rollout/query_order.yaml": """\
# Seconds, where the default plan takes hours and days.
steps:
  - {percent: 25, hold: 1s}
  - {percent: 50}
window: 0.5s
promote_after: 1s
""",
    "rollout/track_parcel.yaml": "shadow: {sessions: 40}\n",
    f"rollout/{SKILL}.yaml": """\
steps: [{percent: 50}]
window: 0.5s
judge:
  checks: [{contains: "## Breaking"}]
""",
}
_BEFORE = 'order["total"]}'
_FAULTY = 'order.get("payment", 0)}'
_FIXED = 'order.get("payment", order["total"])}'
_NO_PAYMENT = {
    "name": "without a payment record",
    "kind": "boundary",
    "params": {"order_id": "A1002"},
    "expect": {"data": {"total": 42.0}},
}
_PART_PAID = [["What is the total of order A1004?", {"order_id": "A1004"}, {"total": 60.0}]]
_PROMOTIONS = {
    "proof": "Its sessions proved it safe.",
    "time": "That is a promotion by time, since proof takes about a thousand sessions.",
}
_GIVE_UP_S = 60


def create_marketplace(marketplace: DemoMarketplace, skills: dict[str, SampleSkill]) -> None:
    marketplace.write(_SETTINGS)
    for name in skills.keys() - {_NEW_SKILL}:
        marketplace.write(skills[name].files())
    marketplace.skillramp("init")
    marketplace.commit("Start the marketplace")


@dataclass
class Scenario:
    marketplace: DemoMarketplace
    skills: dict[str, SampleSkill]
    catalog: Api
    agents: Agents
    engineer: Engineer
    say: Callable[[str], None]

    def play(self) -> None:
        self._refuse_a_pull_request()
        self.agents.run_sessions(80, "query_order")  # stable's history, for the watch
        fixed = self._promote_the_fix(self._roll_back_a_faulty_version())
        self._take_back_a_late_break(fixed)
        self._stop_a_version_in_its_shadow()
        self._turn_a_failure_into_an_eval(self._roll_back_worse_instructions())
        self._leave_a_canary_running()

    def _refuse_a_pull_request(self) -> None:
        self.say(f"\n1. A pull request adds {_NEW_SKILL}, with a taken keyword and no error case.")
        sound = self.skills[_NEW_SKILL]
        taken = {"keywords": [*sound.manifest["keywords"], "order status"]}
        hasty = replace(sound, manifest=sound.manifest | taken, cases=sound.cases[:-1])
        self.marketplace.git("switch", "--create", _NEW_SKILL)
        self.marketplace.write(hasty.files())
        self.marketplace.skillramp("init", "--codeowners")
        if self._review(hasty):
            raise Refused("review passed a pull request that it should have refused")
        self.say("   It is refused. Its author fixes it.")
        self._merge(sound)

    def _roll_back_a_faulty_version(self) -> SampleSkill:
        self.say("\n2. query_order 1.1.0 never crashes, but says that some orders cost 0.")
        self.say("   No test case shows it. The agents report whether each answer was correct.")
        self.say("   `correct` is a known measure, so it guards though no plan names it.")
        old = self.skills["query_order"]
        changes = old.changes | {"1.1.0": "Takes the total from the payment record."}
        faulty = replace(old, code=old.code.replace(_BEFORE, _FAULTY), changes=changes)
        self._release(faulty)
        self._watch(faulty, "rolled_back")
        return faulty

    def _promote_the_fix(self, faulty: SampleSkill) -> SampleSkill:
        self.say("\n3. query_order 1.1.1 is the fix.")
        fixed = replace(
            faulty,
            code=faulty.code.replace(_FAULTY, _FIXED),
            cases=[*faulty.cases, _NO_PAYMENT],
            changes=faulty.changes | {"1.1.1": "An order without that record has its total again."},
        )
        self._release(fixed)
        status = self._watch(fixed, "promoted")
        self.say(f"   {_PROMOTIONS[str(status.promotion)]} It is now watched for 30 days.")
        return fixed

    def _take_back_a_late_break(self, promoted: SampleSkill) -> None:
        self.say("\n4. Customers begin to pay in parts, and 1.1.1 gives the part as the total.")
        self.say("   An alarm may mean an outage, so the previous version is tried beside it.")
        self.agents.also_ask(promoted.name, _PART_PAID * 3)
        self._watch(promoted, "rolled_back", since="promoted")

    def _stop_a_version_in_its_shadow(self) -> None:
        self.say(f"\n5. {_NEW_SKILL} 1.1.0 no longer says that a parcel is damaged.")
        self.say(
            "   The skill is read-only, so it is compared with stable before any user gets it."
        )
        old = self.skills[_NEW_SKILL]
        code = old.code.replace('{"place": place}', '{"place": place.split(",")[0]}')
        lossy = replace(old, code=code, changes=old.changes | {"1.1.0": "Shortens the place."})
        self._release(lossy)
        self._watch(lossy, "awaiting_approval")

    def _roll_back_worse_instructions(self) -> SampleSkill:
        self.say(f"\n6. {SKILL} 1.1.0 is a shorter SKILL.md, which forgets the breaking changes.")
        self.say("   A script stands in for a coding agent. Its hooks run the plan's check on each")
        self.say("   answer, and report only the result.")
        old = self.skills[SKILL]
        changes = old.changes | {"1.1.0": "Makes the notes shorter."}
        worse = replace(old, code=old.code.replace("## Breaking\n", ""), changes=changes)
        self._release(worse)
        with self.engineer.working() as ask:
            if all("## Breaking" in ask() for _ in range(20)):
                raise Refused(f"no session got {SKILL} {worse.version}")
            self.say("   One user chooses to share the prompt that went wrong.")
            reason = "It left out the breaking changes"
            self._type(
                self.engineer.terminal,
                "feedback",
                SKILL,
                "bad",
                "--reason",
                reason,
                "--share",
                "--yes",
            )
            self._watch(worse, "rolled_back", traffic=ask)
        self._type(self.marketplace, "rollout", "sessions", SKILL, "--limit", "3")
        return worse

    def _turn_a_failure_into_an_eval(self, worse: SampleSkill) -> None:
        self.say("\n7. The owner reverts 1.1.0, and adopts the failure as an eval.")
        self.marketplace.git("revert", "--mainline", "1", "--no-edit", "HEAD")
        self._type(self.marketplace, "eval", "--adopt", SKILL)
        self.marketplace.commit(f"Test {SKILL} on a shared failure")
        self.say("   A later pull request makes the same mistake. Scripts stand in for the models.")
        self.marketplace.git("switch", "--create", f"{SKILL}-again")
        changes = self.skills[SKILL].changes | {"1.2.0": "Drops a heading that is seldom needed."}
        self.marketplace.write(replace(worse, changes=changes).files())
        self.marketplace.commit(f"Release {SKILL} 1.2.0")
        passed, said = self.marketplace.check("eval", "--agent", MODEL, "--judge", JUDGE)
        self._show("eval", said)
        if passed:
            raise Refused("the eval passed a change that it should have refused")
        self.say("   It is refused, before any session gets it.")
        self.marketplace.git("switch", "main")

    def _leave_a_canary_running(self) -> None:
        self.say(f"\n8. {LEFT_RUNNING} 1.1.0 starts on the default plan, for you to steer.")
        old = self.skills[LEFT_RUNNING]
        code = old.code.replace("* rate, 2)}", '* rate, 2), "rate": round(rate, 4)}')
        changes = old.changes | {"1.1.0": "Also gives the rate, so that users can check the sum."}
        self._release(replace(old, code=code, changes=changes))
        for _ in range(6):
            self.agents.run_sessions(20, LEFT_RUNNING)
        self.say(f"   {self._status(old).reason}")

    def _release(self, skill: SampleSkill) -> None:
        self.marketplace.git("switch", "--create", f"{skill.name}-{skill.version}")
        self._merge(skill)

    def _review(self, skill: SampleSkill) -> bool:
        self.marketplace.write(skill.files())
        self.marketplace.commit(f"Release {skill.name} {skill.version}")
        passed, findings = self.marketplace.check("review")
        self._show("review", findings)
        return passed

    def _type(self, terminal: Terminal, *command: str) -> None:
        self._show(shlex.join(command), terminal.skillramp(*command))

    def _show(self, command: str, output: str) -> None:
        self.say(f"   $ skillramp {command}\n" + textwrap.indent(output, "     "))

    def _merge(self, skill: SampleSkill) -> None:
        if not self._review(skill):
            raise Refused("review refused a pull request that it should have passed")
        self.marketplace.git("switch", "main")
        self.marketplace.git("merge", "--no-ff", "--no-edit", "-")
        self.catalog.call("POST", "sync", expect=SyncReport)
        self.say("   Merged.")

    def _watch(
        self,
        skill: SampleSkill,
        expected: str,
        since: str = "",
        traffic: Callable[[], object] | None = None,
    ) -> Status:
        """Runs sessions until the controller has decided, and prints each change of status."""
        deadline, shown = time.monotonic() + _GIVE_UP_S, None
        while True:
            status = self._status(skill)
            if (now := (status.state, status.percent)) != shown and status.state != since:
                self.say(f"   {status.reason}")
                if status.state == "rechecking":
                    self.say(f"   {status.notes[0]}")
                shown = now
            goes_on = status.state in ("shadowing", "running", "rechecking", since)
            if not goes_on or time.monotonic() > deadline:
                break
            traffic() if traffic else self.agents.run_sessions(15, skill.name)
            time.sleep(0.05)
        if status.state != expected:
            raise Refused(f"{skill.name} {skill.version} ended {status.state}, not {expected}")
        return status

    def _status(self, skill: SampleSkill) -> Status:
        return self.catalog.call("GET", "rollouts", skill.name, expect=Status)
