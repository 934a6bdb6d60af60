"""A release's title and body reach those who route and may read them, and cost no one else."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from flask import request

from skillramp import Client, SkillrampError
from tests.support.catalog import Catalog
from tests.support.engineer import write_instructions

REQUEST = "melt and pivot a spreadsheet"


def publish(catalog, name="reshape", version="1.0.0", body="Melt or pivot it.", **keys):
    write_instructions(catalog.market, name, version, body=body, **keys)
    catalog.publish()
    catalog.tick()


def routed(client, text=REQUEST, session="a"):
    return [card.name for card in client.session(session).route(text)]


def searched(catalog, text, by=None):
    found = catalog.get("/api/v1/index", by, query_string={"q": text}).json["skills"]
    assert all(
        each["name"] in catalog.get("/", by, query_string={"q": text}).text for each in found
    )
    return [each["name"] for each in found]


def digest(catalog, name="reshape", version="1.0.0"):
    return catalog.get(f"/api/v1/skills/{name}/{version}", "operator").json["digest"]


@pytest.fixture
def asked(hub):
    """The digests of each request for terms."""
    found = []

    @hub.catalog.app.before_request
    def note():
        if request.path.endswith("/terms"):
            found.append(json.loads(request.get_data())["digests"])

    return found


def test_only_a_route_fetches_terms_and_only_those_that_are_new(hub, asked, catalog):
    hub.release()
    publish(catalog)
    client = hub.client()
    assert client.session("a").call("query_order").status == "success"
    client._core.skills.prefetch()
    assert asked == [] and "pivot" not in catalog.get("/api/v1/snapshot").text
    assert routed(client) == ["reshape"] and len(asked) == 1

    publish(catalog, version="1.1.0", body="Interpolate the gaps.")
    client.refresh()
    arms = {catalog.resolve(f"s{n}", "reshape")["arm"]: f"s{n}" for n in range(20)}
    assert routed(client, "interpolate gaps", arms["canary"]) == ["reshape"]
    assert routed(client, "interpolate gaps", arms["stable"]) == []
    assert routed(hub.client(), session=arms["stable"]) == ["reshape"]
    assert asked[1:] == [[digest(catalog, version="1.1.0")]]


def test_a_new_process_routes_by_bodies_in_an_outage(hub, catalog):
    publish(catalog)
    routed(hub.client())
    hub.down()
    assert routed(hub.client()) == ["reshape"]


@pytest.mark.parametrize("damaged", [False, True])
def test_without_terms_it_routes_by_listings_until_they_come(hub, catalog, caplog, damaged):
    publish(catalog)
    client = hub.client()
    if damaged:
        routed(client)
        client._core.source._file.with_name("terms").write_text("{")
    hub.down()
    client = hub.client()
    assert (routed(client), routed(client, "reshape it")) == ([], ["reshape"])
    assert caplog.text.count("has not sent the terms") == 1
    hub.up()
    client.refresh()
    client._core.skills.prefetch()
    assert routed(client) == ["reshape"]


def test_prefetch_brings_all_that_a_route_reads_even_after_a_rollback(hub, catalog, caplog):
    publish(catalog)
    publish(catalog, version="1.1.0")
    catalog.steer("rollback", "reshape")
    catalog.market.cli("prefetch", env={"SKILLRAMP_URL": hub.url, "SKILLRAMP_TOKEN": hub.token()})
    hub.down()
    assert routed(hub.client()) == ["reshape"] and "terms" not in caplog.text


def test_a_revoked_token_loses_its_terms(hub, catalog):
    publish(catalog, tier="L2")
    client = hub.client()
    assert routed(client) == ["reshape"]
    catalog.market.cli("token", "revoke", "commerce", env={"SKILLRAMP_DB": catalog.url})
    catalog.node.watcher.expire()
    with pytest.raises(SkillrampError):
        client.refresh()
    assert not client._core.source._file.with_name("terms").exists()


@pytest.mark.both_databases
def test_a_teams_body_stays_with_it_even_after_the_skill_is_opened(catalog):
    outsider = catalog.token("outsider", teams=["finance"])
    publish(catalog, tier="L2")
    for is_opened in (False, True):
        if is_opened:
            publish(catalog, version="1.1.0", body="Interpolate the gaps.")
        for by in (None, outsider, "agent"):
            sent = catalog.post("/api/v1/terms", by, digests=[digest(catalog)]).json["terms"]
            assert bool(sent) == bool(searched(catalog, "pivot", by)) == (by == "agent")


def test_a_visitor_cannot_search_the_files_of_an_experiment(catalog):
    publish(catalog, tier="L1", title="Table tricks")
    assert (searched(catalog, "pivot"), searched(catalog, "pivot", "agent")) == ([], ["reshape"])
    assert searched(catalog, "tricks") == ["reshape"]
    assert catalog.post("/api/v1/terms", digests=[digest(catalog)]).json == {"terms": {}}


def test_the_working_tree_is_routed_by_its_bodies(market):
    write_instructions(market, "reshape", body="Melt or pivot it.")
    with Client.local(market.root) as client:
        assert routed(client) == ["reshape"]
    assert market.json("route", REQUEST)[0]["words"] == ["melt", "pivot"]


@pytest.mark.both_databases
def test_a_release_from_before_an_upgrade_is_found_by_its_body(market, database):
    stored = Path(__file__).parents[2] / "formats/3/catalog.db"
    if database.startswith("sqlite"):
        shutil.copy(stored, database.removeprefix("sqlite:///"))
    else:
        market.cli("restore", stored, env={"SKILLRAMP_DB": database})
    catalog = Catalog(market, database)
    with closing(catalog.store):
        assert searched(catalog, "brief", catalog.token("new", "reader")) == ["guide"]
