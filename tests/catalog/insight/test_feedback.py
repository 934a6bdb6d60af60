"""How feedback is counted, and how its reasons are read."""

import pytest

from tests.catalog.site.shop import read, text, texts
from tests.support.catalog import call, feedback


@pytest.fixture
def shop(catalog, market):
    market.skill()
    catalog.publish()
    catalog.report(call("a"))
    return catalog


def because(session, reason, good=False):
    return feedback(session, good) | {"reason": reason}


def printed(shop, *options):
    return shop.market.cli(
        "report", "--days", 3660, *options, env={"SKILLRAMP_DB": shop.url}
    ).stdout


@pytest.mark.both_databases
def test_a_session_gives_a_version_one_thumbs_down_however_often_it_says_so(shop):
    shop.report(because("a", "Too slow"), because("a", "Too slow"))
    shop.clock.now += 2 * 86400
    shop.report(because("a", "Too slow"), feedback("a", False), because("a", "Also wrong"))

    report = shop.get("/api/v1/report", "operator").json
    assert ([row["bad"] for row in report["rows"]], report["worst"]) == ([1], [])
    assert [each["reason"] for each in report["feedback"]] == ["Also wrong", "Too slow"]

    shop.report(feedback("a", True), feedback("b", False))
    shop.report(feedback("a", False), by=shop.token("another"))
    report = shop.get("/api/v1/report", "operator").json
    assert [(row["good"], row["bad"]) for row in report["worst"]] == [(1, 3)]


@pytest.mark.both_databases
def test_every_reason_can_be_reached_and_the_total_is_shown(shop):
    shop.report(*(because(f"s{n}", f"Reason {n}.") for n in range(120)))
    newest_first = [f"bad Reason {n}." for n in reversed(range(120))]

    page = read(shop, "/skills/query_order", "agent")
    assert "120" in text(page, "#reasons h2")
    address, seen = page.select_one("#reasons a.all")["href"], []
    while address:
        page = read(shop, address, "agent")
        seen += texts(page, "#reasons td.roomy")
        earlier = page.select_one("#reasons a[rel=next]")
        address = earlier and "/skills/query_order/feedback" + earlier["href"].partition("#")[0]
    assert seen == newest_first

    assert "50 of 120" in printed(shop) and "--feedback" in printed(shop)
    lines = printed(shop, "--feedback").splitlines()
    assert [line.rpartition("'Reason ")[2] for line in lines if "Reason" in line] == [
        f"{n}.'" for n in reversed(range(120))
    ]
    shop.token("outsider", "agent", ["other"])
    assert shop.get("/api/v1/feedback", "outsider").json == {"feedback": [], "total": 0}
