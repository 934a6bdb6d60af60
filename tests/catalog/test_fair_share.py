"""A node's time is shared among its callers. The clocks here move only when a test moves them."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from skillramp.catalog import fair_share
from skillramp.catalog.app import create_app
from skillramp.catalog.fair_share import FairShare, OverShare
from skillramp.core import limits
from tests.support.catalog import call
from tests.support.server import eventually


class Node:
    """A wait takes no time, but moves the clock as far as it would have lasted."""

    def __init__(self, monkeypatch):
        self.now = self.cpu = self.waited = 0.0
        self.shares = FairShare(lambda: self.now, lambda: self.cpu)
        node = self

        class Condition:
            def __init__(self, lock):
                self.notify = lambda count: None

            def wait(self, seconds):
                node.now, node.waited = node.now + seconds + 1e-9, node.waited + seconds

        monkeypatch.setattr(fair_share, "Condition", Condition)

    def serve(self, caller, route="events", cpu_s=0.05, blocked_s=0):
        turn = self.shares.begin(caller, route)
        self.now, self.cpu = self.now + cpu_s + blocked_s, self.cpu + cpu_s
        self.shares.end(turn)

    def flood(self, caller="loud", batches=200, **cost):
        for _ in range(batches):
            self.serve("other", "session", 0)
            self.serve(caller, **cost)


@pytest.fixture
def node(monkeypatch):
    return Node(monkeypatch)


def test_a_caller_that_is_alone_has_the_whole_node(node):
    node.serve("other")
    node.now += 2
    for _ in range(200):
        node.serve("loud")
    assert node.waited == 0


def test_long_requests_get_a_fifth_of_a_node_that_others_use(node):
    node.flood(batches=8)
    assert node.waited == 0
    node.flood()
    began = node.now
    node.flood()
    assert 200 * 0.05 / (node.now - began) == pytest.approx(0.2)
    node.waited = 0
    node.serve("loud", "session", 0.001)
    node.serve("other")
    assert node.waited == 0


@pytest.mark.parametrize("cost", [{"cpu_s": 0.004}, {"cpu_s": 0.006, "blocked_s": 1.5}])
def test_short_requests_and_a_slow_database_earn_no_rest(node, cost):
    node.flood(**cost)
    assert node.waited == 0


def test_one_connection_is_never_refused_and_a_second_one_may_be(node, monkeypatch):
    monkeypatch.setattr(fair_share, "ACTIVE_S", 600)
    node.flood(batches=5, cpu_s=1.9)
    node.flood(batches=1, cpu_s=60)
    node.flood()
    node.serve("other", "session", 0)
    node.shares.begin("loud", "events")
    node.serve("other", "session", 0)
    with pytest.raises(OverShare):
        node.shares.begin("loud", "events")


@pytest.mark.parametrize("is_background", [False, True])
def test_short_requests_that_overlap_wait_only_if_no_user_waits_for_them(node, is_background):
    node.serve("other")
    for _ in range(50):
        node.shares.begin("loud", "x", is_background=is_background)
    assert bool(node.waited) == is_background


def test_idle_callers_are_forgotten(node):
    for address in range(100):
        node.serve(address)
    node.now += 61
    node.serve("last")
    assert list(node.shares._accounts) == [("last", "events")]


def test_a_waiting_request_runs_when_one_ends(monkeypatch):
    monkeypatch.setattr(fair_share, "STALL_S", 600)
    shares = FairShare(lambda: 0, lambda: 0)
    begin = partial(shares.begin, "loud", "events", is_background=True)
    first, _ = begin(), begin()
    with ThreadPoolExecutor() as pool:
        last = pool.submit(begin)
        eventually(lambda: first.account.waiting)
        shares.end(first)
        assert last.result(30).account.running == 2


def test_a_refused_batch_is_told_to_wait_and_stores_nothing(catalog, node, monkeypatch):
    monkeypatch.setattr(limits, "FAIR_WAITERS", 0)
    catalog.market.skill()
    catalog.publish()
    catalog.http = create_app(catalog.node, shares=node.shares).test_client()
    loud, batch = ("agent", "agent"), [call("a")]
    node.flood(loud, route="api.events")
    turn = node.shares.begin(loud, "api.events")
    refused = catalog.post("/api/v1/events", "agent", status=429, events=batch)
    assert (refused.headers["Retry-After"], "its share" in refused.json["error"]) == ("1", True)
    catalog.post("/api/v1/sessions", "agent", session="a")
    node.shares.end(turn)
    catalog.post("/api/v1/events", "agent", status=400, events=7)  # It gives its turn back too.
    assert catalog.report(*batch)["accepted"] == 1
    assert turn.account.running == 0
