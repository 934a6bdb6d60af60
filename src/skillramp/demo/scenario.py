"""What happens in the demo. Review and the controller decide each outcome; this only reports it."""

import textwrap
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from skillramp.client.http import Api
from skillramp.demo.agents import Agents
from skillramp.demo.marketplace import Stage
from skillramp.demo.sample_skills import Draft
from skillramp.errors import Refused

_NEWCOMER = "track_parcel"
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
# Seconds, where the default plan takes hours.
steps:
  - {percent: 10, hold: 3s}
  - {percent: 50, hold: 2s}
window: 1s
margin: 0.05
""",
}
_BEFORE = 'return {"state": order["state"], "total": order["total"]}'
_FAULTY = 'return {"state": order["state"], "total": order["total"], "coupon": order["coupon"]}'
_FIXED = _FAULTY.replace('order["coupon"]', 'order.get("coupon")')
_NO_COUPON = {
    "name": "without a coupon",
    "kind": "boundary",
    "params": {"order_id": "A1002"},
    "expect": {"data": {"state": "paid"}},
}
_GIVE_UP_S = 60


def set_the_stage(stage: Stage, cast: dict[str, Draft]) -> None:
    stage.write(_SETTINGS)
    for name in cast.keys() - {_NEWCOMER}:
        stage.write(cast[name].files())
    stage.skillramp("init")
    stage.commit("Start the marketplace")


@dataclass
class Story:
    stage: Stage
    cast: dict[str, Draft]
    catalog: Api
    agents: Agents
    say: Callable[[str], None]

    def play(self) -> None:
        self._a_refused_pull_request()
        self.agents.talk(80, "query_order")  # stable's latency, for the guard to compare with
        faulty = self._a_faulty_version()
        self._its_fix(faulty)
        self._a_canary_to_watch()

    def _a_refused_pull_request(self) -> None:
        self.say(
            f"\n1. A pull request adds {_NEWCOMER}, with a borrowed keyword and no error case."
        )
        mended = self.cast[_NEWCOMER]
        borrowed = {"keywords": [*mended.manifest["keywords"], "order status"]}
        hasty = replace(mended, manifest=mended.manifest | borrowed, cases=mended.cases[:-1])
        self.stage.git("switch", "--create", _NEWCOMER)
        if self._review(hasty):
            raise Refused("review passed a pull request that it should have refused")
        self.say("   It is refused. Its author mends it.")
        self._merge(mended)

    def _a_faulty_version(self) -> Draft:
        self.say("\n2. query_order 1.1.0 crashes on an order without a coupon. No case has one.")
        old = self.cast["query_order"]
        changes = old.changes | {"1.1.0": "Also gives the coupon, which support asked for."}
        faulty = replace(old, code=old.code.replace(_BEFORE, _FAULTY), changes=changes)
        self._release(faulty)
        self._watch(faulty, "rolled_back")
        return faulty

    def _its_fix(self, faulty: Draft) -> None:
        self.say("\n3. query_order 1.1.1 is the fix.")
        fixed = replace(
            faulty,
            code=faulty.code.replace(_FAULTY, _FIXED),
            cases=[*faulty.cases, _NO_COUPON],
            changes=faulty.changes | {"1.1.1": "An order without a coupon no longer crashes."},
        )
        self._release(fixed)
        self._watch(fixed, "promoted")

    def _a_canary_to_watch(self) -> None:
        self.say(
            f"\n4. {LEFT_RUNNING} 1.1.0 starts on the default plan, for you to watch and steer."
        )
        old = self.cast[LEFT_RUNNING]
        code = old.code.replace("* rate, 2)}", '* rate, 2), "rate": round(rate, 4)}')
        changes = old.changes | {"1.1.0": "Also gives the rate, so that users can check the sum."}
        self._release(replace(old, code=code, changes=changes))
        for _ in range(6):
            self.agents.talk(20, LEFT_RUNNING)
        self.say(f"   {self._status(old)['reason']}")

    def _release(self, draft: Draft) -> None:
        self.stage.git("switch", "--create", f"{draft.name}-{draft.version}")
        self._merge(draft)

    def _review(self, draft: Draft) -> bool:
        self.stage.write(draft.files())
        self.stage.skillramp("init", "--codeowners")
        self.stage.commit(f"Release {draft.name} {draft.version}")
        passed, findings = self.stage.review()
        self.say("   $ skillramp review\n" + textwrap.indent(findings, "     "))
        return passed

    def _merge(self, draft: Draft) -> None:
        if not self._review(draft):
            raise Refused("review refused a pull request that it should have passed")
        self.stage.git("switch", "main")
        self.stage.git("merge", "--no-ff", "--no-edit", "-")
        self.catalog.json("POST", "sync")
        self.say("   Merged.")

    def _watch(self, draft: Draft, expected: str) -> None:
        """Sessions go on calling until the controller has decided."""
        deadline, shown = time.monotonic() + _GIVE_UP_S, None
        while True:
            status = self._status(draft)
            if (now := (status["state"], status["percent"])) != shown:
                self.say(f"   {status['reason']}")
                shown = now
            if status["state"] != "running" or time.monotonic() > deadline:
                break
            self.agents.talk(15, draft.name)
            time.sleep(0.05)
        if status["state"] != expected:
            raise Refused(f"{draft.name} {draft.version} ended {status['state']}, not {expected}")

    def _status(self, draft: Draft) -> dict[str, Any]:
        return self.catalog.json("GET", "rollouts", draft.name)
