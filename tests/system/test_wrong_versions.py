"""Bad versions that never crash, through the real app over HTTP, a real client and real workers."""

from itertools import count

import pytest

from skillramp import Client
from tests.support.engineer import write_instructions

PLAN = {
    "steps": [{"percent": 50}],
    "window": "0",
    "margin": 0.05,
    "measures": {"correct": {"better": "higher"}, "tokens": {"better": "lower"}},
}
SOUND = "def run(p): return {'total': 2 * p['n'], 'tokens': 100 + p['n'] % 50, 'tone': 'kind'}"
KEYS = {
    "parameters": {"n": "integer"},
    "assertions": [{"field": "tone", "must": {"type": "string"}}],
    "read_only": True,
}
WRONG = SOUND.replace("2 * ", "1 + 2 * ")


class Shop:
    """Agents that check each answer, report its tokens, and pass on their users' thumbs."""

    def __init__(self, catalog, url):
        self.catalog, self.market, self.answered_by = catalog, catalog.market, set()
        self.market.write("rollout/defaults.yaml", PLAN)
        self.market.skill(code=SOUND, **KEYS)
        catalog.publish()
        self.client = Client(url, catalog.secrets[catalog.token("shop", teams=["commerce"])])
        self._numbers = count()

    def release(self, code, **keys):
        self.market.skill(version="1.1.0", code=code, **KEYS | keys)
        self.catalog.publish()

    def converse(self, session, n):
        result = session.call("query_order", {"n": n})
        self.answered_by.add(result.version)
        if data := result.data:
            session.measure("query_order", correct=data["total"] == 2 * n, tokens=data["tokens"])
            if n == 1 or (data["tone"] == "rude" and n % 20 == 0):
                session.feedback("query_order", good=False)

    def until_decided(self, converse=None, rounds=25):
        for _ in range(rounds):
            self.client.refresh()
            revision = self.client.session(f"first-{next(self._numbers)}").revision
            for n in (next(self._numbers) for _ in range(40)):
                (converse or self.converse)(self.client.session(f"s{n}", revision=revision), n)
            assert self.client.flush()
            if self.catalog.tick(1):
                break
        status = self.catalog.status()
        print(status["reason"])
        return status


@pytest.fixture
def shop(catalog, listen, monkeypatch):
    monkeypatch.setattr("skillramp.agent.client.core.INTERVAL_S", 3600)
    shop = Shop(catalog, listen(catalog.app))
    yield shop
    shop.client.close()


@pytest.mark.parametrize(
    ("code", "signal"),
    [
        (SOUND.replace("'kind'", "None"), "assertion"),
        (SOUND.replace("kind", "rude"), "thumbs-down"),
        (
            "import skillramp\ndef run(p): raise skillramp.SkillError('No.', 'UNAVAILABLE')",
            "failed",
        ),
    ],
    ids=["asserting", "disliked", "unavailable"],
)
def test_a_bad_version_is_rolled_back_with_its_signal_and_both_arms(shop, code, signal):
    shop.release(code)
    status = shop.until_decided()
    assert status["state"] == "rolled_back"
    assert signal in status["reason"] and "on 1.0.0" in status["reason"]


def test_a_renamed_parameter_is_rolled_back(shop):
    shop.release(SOUND, parameters={"number": {"type": "integer", "required": True}})
    status = shop.until_decided()
    assert status["state"] == "rolled_back" and "refusals evidence" in status["reason"]


def test_instructions_that_get_bad_feedback_are_rolled_back(shop):
    def converse(session, _):
        session.feedback("write-notes", good=session.call("write-notes").version == "1.0.0")

    for version in ("1.0.0", "1.1.0"):
        write_instructions(shop.market, version=version)
        shop.catalog.publish()
    shop.until_decided(converse)
    status = shop.catalog.status("write-notes")
    assert status["state"] == "rolled_back" and "feedback evidence" in status["reason"]


def test_with_a_shadow_the_wrong_version_reaches_no_user(shop):
    shop.market.write("rollout/query_order.yaml", {"shadow": {"sessions": 60}})
    shop.release(WRONG)
    status = shop.until_decided()
    assert (status["state"], status["shadow"]["paths"]) == ("awaiting_approval", ["total"])
    assert status["shadow"]["differing"] == status["shadow"]["sessions"] >= 60
    shop.until_decided(rounds=1)
    assert shop.answered_by == {"1.0.0"}


def test_a_step_that_breaks_its_workflow_is_rolled_back(shop):
    steps = [{"id": "a", "skill": "query_order", "params": {"n": 1}}]
    output = {"sum": "{{ steps.a.total }}"}
    shop.market.skill("report", code=None, type="workflow", steps=steps, output=output)
    shop.release(SOUND.replace("'total'", "'amount'"))
    assert shop.until_decided(lambda session, _: session.call("report"))["state"] == "rolled_back"


@pytest.mark.parametrize("percent", [5, 50])
def test_outages_that_open_both_breakers_roll_nothing_back(shop, percent):
    """Agents route first, and a session begins each second. The backend is down half the time."""
    fails = "import skillramp\ndef run(p):\n if p['n']: raise skillramp.SkillError('Down.', 'DOWN')"
    shop.market.skill(version="1.0.1", code=fails, parameters=KEYS["parameters"])
    shop.market.write("rollout/query_order.yaml", {"steps": []})
    shop.catalog.publish()
    shop.market.write("rollout/query_order.yaml", {"steps": [{"percent": percent, "hold": "1d"}]})
    shop.release(fails + "\n", assertions=[])
    now = [0]
    shop.client._core.runtime.breaker._clock = lambda: now[0]

    def converse(session, n):
        now[0] = n
        if session.route("query order"):
            session.call("query_order", {"n": n // 130 % 2})

    status = shop.until_decided(converse)
    assert status["arms"]["stable"]["failed"] >= 20
    assert status["state"] == "running" and status["tests"]["errors"]["evidence"] < 20
