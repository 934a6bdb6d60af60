"""Watching a rollout, and the buttons that steer it."""

import pytest

from tests.catalog.site.shop import read, text, texts, write_query_order
from tests.support.catalog import call

PAGE = "/rollouts/query_order"


def press(shop, action, *, status=303, **fields):
    data = {"reason": "a test"} | fields
    return shop.request("POST", f"{PAGE}/{action}", "operator", status=status, data=data)


def buttons(shop, by="operator"):
    return [
        form["action"].rpartition("/")[2] for form in read(shop, PAGE, by).select("#actions form")
    ]


def test_the_page_shows_what_the_api_says(window):
    page, status = read(window, PAGE), window.status()
    arms = [status["arms"][arm]["sessions"] for arm in ("canary", "stable")]

    assert text(page, "#verdict .lead") == status["reason"] + "."
    assert text(page, ".ladder [aria-current]").startswith("50% at least 1 hr 30 min running")
    assert texts(page, "#evidence td strong") == [str(count) for count in arms]
    assert sum(arms) == 42
    assert "TIMEOUT" in texts(page, "#evidence td code")
    assert "started at 50%" in text(page, "#history li")


def test_the_chart_crosses_its_limit_when_the_controller_rolls_back(shop):
    def above_limit():
        chart = read(shop, PAGE).select_one("figure")
        point, limit = chart.circle["cy"], chart.select_one("line.limit")["y1"]
        return float(point[:-1]) < float(limit[:-1])

    assert not above_limit()
    on_canary = [f"n{n}" for n in range(30) if shop.resolve(f"n{n}")["arm"] == "canary"]
    shop.report(*(call(session, code="INTERNAL_ERROR") for session in on_canary))
    shop.tick(60)

    assert above_limit()
    assert text(read(shop, PAGE), "#verdict .badge") == "rolled back"
    assert text(read(shop, "/rollouts"), ".empty strong") == "No rollout is in progress"
    ended = text(read(shop, "/rollouts"), ".rollouts li")
    assert "rolled back" in ended
    assert "50% when it ended" in ended
    assert shop.status()["reason"] in ended
    link = read(shop, PAGE).select_one("a[href$='#records']")["href"]
    failed = texts(read(shop, link.partition("#")[0]), "td code")
    assert failed.count("INTERNAL_ERROR") == len(on_canary)


@pytest.mark.both_databases
def test_an_earlier_rollout_keeps_its_page(shop, market):
    press(shop, "rollback")
    sessions = texts(read(shop, PAGE), "#evidence td strong")
    write_query_order(market, "1.2.0")
    shop.publish()
    link = read(shop, PAGE).select_one("#history .button")["href"]
    page = read(shop, link, "operator")

    assert [a["href"] for a in read(shop, "/rollouts").select(".rollouts a")] == [PAGE, link]
    assert text(page, "h1") == "query_order"
    assert "1.1.0 rolled back at 50%" in text(page, "#verdict")
    assert texts(page, "#evidence td strong") == sessions
    assert not page.select("#actions form, .share")
    assert "no rollout number 3" in text(read(shop, f"{PAGE}?attempt=3", status=404))


@pytest.mark.parametrize("name", ["find_order", "count_words"])
def test_a_skill_without_a_rollout_says_what_would_start_one(window, name):
    assert "next version that is merged" in text(read(window, f"/rollouts/{name}"), "#verdict")


def test_each_state_offers_the_buttons_that_work_in_it(shop, market):
    assert buttons(shop, "agent") == []
    assert buttons(shop) == ["pause", "set", "promote", "rollback"]
    press(shop, "pause")
    assert buttons(shop) == ["resume", "set", "promote", "rollback"]
    press(shop, "resume")
    press(shop, "set", percent=" 12.5% ")
    assert shop.status()["percent"] == 12.5
    press(shop, "rollback")
    assert buttons(shop) == ["start"]

    steps = [{"percent": 50, "approve": True}, {"percent": 75}]
    market.write("rollout/query_order.yaml", {"steps": steps, "window": "0s"})
    shop.publish()
    press(shop, "start")
    shop.report(*(call(f"again{n}") for n in range(20)))
    shop.tick(60)
    assert buttons(shop)[0] == "approve"
    press(shop, "approve")
    press(shop, "promote", reason="客户在等")
    latest = text(read(shop, PAGE), ".timeline p")
    assert latest.endswith("promoted at 75%: 客户在等 (by operator)")


@pytest.mark.parametrize(
    ("action", "fields", "status", "cause"),
    [
        ("set", {"percent": "half"}, 400, "a number from 0 to 99"),
        ("set", {"percent": "100"}, 400, "promote it"),
        ("set", {"percent": "nan"}, 400, "0 to 99"),
        ("promote", {"reason": " "}, 400, "needs a reason"),
        ("pause", {"reason": "x" * 501}, 400, "at most 500"),
        ("resume", {}, 409, "it is running"),
        ("rollback", {"version": "1.0.5"}, 409, "no session can get query_order 1.0.5"),
    ],
)
def test_a_wrong_order_changes_nothing_and_says_why(window, action, fields, status, cause):
    before = window.status()
    assert cause in press(window, action, status=status, **fields).text
    assert window.status() == before


def test_a_yank_shows_its_reason_and_can_be_undone(shop):
    def submit():
        form = read(shop, "/skills/query_order", "operator").select_one(".versions form")
        shop.request("POST", form["action"], "operator", status=303, data={"reason": "it leaks"})
        return texts(read(shop, "/skills/query_order?version=1.1.0"), ".note")

    assert "1.1.0 is yanked: it leaks (by operator)" in submit()
    assert not any("is yanked" in note for note in submit())
