"""A client that fetches only changes must always hold what a whole snapshot would give it."""

import random
import shutil

import msgspec

from skillramp.catalog.store import expiry
from skillramp.core import limits
from skillramp.core.snapshot import Snapshot


def whole(hub, team="commerce"):
    return msgspec.json.decode(hub.catalog.get("/api/v1/snapshot", team).data, type=Snapshot)


def held(client):
    return client._core.source.snapshot


def test_after_one_change_only_that_skill_is_sent(hub):
    hub.catalog.market.skill("cancel_order")
    hub.release("1.0.0")
    hub.release("1.1.0")
    client = hub.client()
    before = held(client)
    hub.catalog.post("/api/v1/rollouts/query_order/set", "operator", percent=70)
    sent = hub.catalog.get(f"/api/v1/snapshot?since={before.revision}", "commerce").json
    assert (list(sent["skills"]), list(sent["revisions"])) == (["query_order"], [sent["revision"]])

    hub.requests.clear()
    assert client.refresh() and hub.requests == ["snapshot"]
    after = held(client)
    assert after == whole(hub) and after.skills["query_order"].now.percent == 70
    assert after.skills["cancel_order"] is before.skills["cancel_order"]
    assert client.refresh() and client.refresh() and held(client) is after
    hub.down()
    assert held(hub.client()) == after


def test_a_revision_that_the_catalog_does_not_know_gets_the_whole(hub):
    hub.release()
    answer = hub.catalog.get("/api/v1/snapshot?since=restored-away", "operator").json
    assert answer == hub.catalog.get("/api/v1/snapshot", "operator").json
    assert "partial" not in answer


def test_a_change_to_a_hidden_skill_does_not_name_it(hub):
    hub.release()
    since = held(hub.client()).revision
    hub.release(name="pay_salary", tier="L2", owner="other")
    assert "pay_salary" not in hub.catalog.get(f"/api/v1/snapshot?since={since}", "commerce").text


def test_a_successor_is_shown_only_while_it_is_visible(hub):
    hub.catalog.market.skill("old_order", status="deprecated", replaced_by="query_order")
    hub.release(tier="L2", owner="other")
    client = hub.client()
    assert held(client).skills["old_order"].replaced_by is None
    hub.release("1.1.0", owner="other")
    client.refresh()
    assert held(client).skills["old_order"].replaced_by == "query_order"


def test_random_changes_leave_the_client_with_the_whole_snapshot(hub):
    rng, market, folders = random.Random(3), hub.catalog.market, {}
    hub.release()
    client = hub.client()
    for step in range(1, 16):
        for name in rng.sample(["a_skill", "b_skill", "c_skill", "d_skill"], 2):
            if name in folders and rng.random() < 0.3:
                shutil.rmtree(market.root / folders.pop(name))
            else:
                tier, owner = rng.choice(["L1", "L2", "L3"]), rng.choice(["commerce", "other"])
                folders[name] = market.skill(name, f"1.{step}.0", tier=tier, owner=owner)
        if step % 5 == 0:
            hub.catalog.clock.now += limits.SESSION_LIFE_S + 1
            expiry.sweep(hub.catalog.store)
        hub.catalog.publish()
        if rng.random() < 0.7:
            client.refresh()
            assert held(client) == whole(hub), step
            assert list(held(client).skills) == list(whole(hub).skills)
    assert min(held(client).revisions.values()) > 1
