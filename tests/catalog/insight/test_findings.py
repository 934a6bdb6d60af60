"""What the report says needs fixing, and what a record says about its call."""

import pytest

from skillramp import Client
from skillramp.catalog.insight import findings, inventory
from skillramp.core.protocol.coding_agents import HeldSkill
from skillramp.core.snapshot import Caller
from tests.catalog.site.shop import read, route, text, texts
from tests.support.catalog import call, feedback
from tests.support.market import FAILS

CAPTURE = "teams: {commerce: , support: }\ncapture: payloads\n"


def report(catalog, query=""):
    return catalog.get(f"/api/v1/report?{query}", "operator").json


def records(catalog, query="", by="operator"):
    return catalog.get(f"/api/v1/records?{query}", by).json["records"][::-1]


@pytest.fixture
def one_skill(catalog, market):
    market.skill()
    catalog.publish()
    return catalog


def test_a_step_or_a_prerequisite_is_not_confused_with_its_skill(catalog, market):
    market.skill("check_login")
    market.skill("list_orders")
    market.skill(requires=["check_login"])
    steps = [{"id": "a", "skill": "query_order"}]
    market.skill("close_case", code=None, type="workflow", steps=steps)
    catalog.publish()
    for first, called in [
        ("close_case", "query_order"),
        ("query_order", "close_case"),
        ("query_order", "check_login"),
        ("close_case", "check_login"),
        ("list_orders", "query_order"),
    ]:
        catalog.report(route(first + called, first, called), call(first + called, called))
    assert [each["ranked_first"] for each in report(catalog)["confused"]] == ["list_orders"]


def test_only_the_agents_own_choice_counts_as_confusion(catalog, market, url, token):
    asked = {"examples": ["where is my parcel"]}
    market.skill(**asked, fallback="find_order")
    market.skill("find_order", **asked)
    market.skill("list_orders", **asked)
    steps = [{"id": "a", "skill": "list_orders"}]
    market.skill("close_case", code=None, type="workflow", steps=steps, **asked)
    catalog.publish()
    catalog.report(route("a", "query_order", "find_order"), call("a", "find_order"))
    catalog.report(route("b", "query_order", "list_orders", "close_case"))
    with Client(url, token) as client:
        client.session("b").call("close_case")
    assert report(catalog)["confused"] == [
        {"ranked_first": "query_order", "called": "close_case", "times": 1}
    ]


def test_a_new_or_installed_skill_is_not_called_unused(catalog, market):
    for name in ("query_order", "find_order"):
        market.skill(name)
    market.skill("write_notes", code=None, type="instructions", files={"SKILL.md": "Write them."})
    catalog.publish()
    assert report(catalog)["unused"] == []
    catalog.clock.now += findings.NEW_DAYS * 86400
    market.skill("list_orders")
    catalog.publish()
    assert report(catalog)["unused"] == ["find_order", "query_order"]
    view, held = catalog.node.watcher.current().view, [HeldSkill("find_order", "1.0.0")]
    inventory.record(catalog.store, view, Caller("ann", "agent"), "folder", held)
    assert report(catalog)["unused"] == ["query_order"]


@pytest.mark.both_databases
def test_paging_loses_nothing_that_shares_a_time(one_skill):
    for batch in range(7):
        sessions = [f"{batch}-{n}" for n in range(9)]
        one_skill.report(
            *map(call, sessions), *(feedback(s, True) | {"reason": s} for s in sessions)
        )
    for name, field in (("records", "id"), ("feedback", "reason")):
        found, before = [], 0
        while page := one_skill.get(f"/api/v1/{name}?limit=5&before={before}", "agent").json[name]:
            found, before = found + [each[field] for each in page], page[-1]["at"]
        assert len(found) == len(set(found)) == 63
    for name, entry in (
        ("calls", "dd:first-of-type"),
        ("feedback", "#reasons td.roomy"),
    ):
        found, query = [], ""
        while query is not None:
            page = read(one_skill, f"/skills/query_order/{name}{query}", "agent")
            found += texts(page, entry)
            query = (link := page.select_one("a[rel=next]")) and link["href"].partition("#")[0]
        assert len(found) == len(set(found)) == 63


def test_a_record_shows_its_parameters_so_that_they_can_be_copied(one_skill, market):
    market.write("catalog/catalog.yaml", CAPTURE)
    one_skill.publish()
    params = {"q": "a   b\u00a0c\u200b 长"}
    one_skill.report(call("a", params=params))
    shown = read(one_skill, "/skills/query_order/calls", "agent").select("dd code.exact")[-1].text
    assert shown == '{"q": "a   b\\u00a0c\\u200b 长"}'


def test_a_request_whose_skill_was_not_available_is_not_unmatched(catalog, market, url, token):
    market.write("catalog/catalog.yaml", CAPTURE)
    market.skill(code=FAILS, examples=["where is my parcel"])
    market.skill("open_ticket", tier="L2", owner="support", examples=["open a support ticket"])
    catalog.publish()
    with Client(url, token) as client:
        session = client.session("a")
        for _ in range(5):
            session.call("query_order")
        for request in ("where is my parcel", "open a support ticket", "sing a song"):
            assert session.route(request) == []
    found = report(catalog)
    assert (found["unmatched"], found["unavailable"]) == (1, 2)
    assert found["unmatched_requests"] == {"sing a song": 1}
    assert "was not available In all × 2" in text(read(catalog, "/insight"))


@pytest.mark.both_databases
def test_every_unmatched_request_of_the_period_counts(catalog, market):
    market.write("catalog/catalog.yaml", CAPTURE)
    catalog.publish()
    for count, request in ((3, "唱首歌\0"), (1000, "dance")):
        catalog.clock.now += 1
        catalog.report(*(route(f"{count}-{n}", request=request) for n in range(count)))
    assert report(catalog)["unmatched_requests"] == {"dance": 1000, "唱首歌\0": 3}


def test_a_skill_that_cannot_run_or_is_deprecated_is_not_called_unused(catalog, market):
    market.skill()
    market.skill("find_order", status="deprecated")
    catalog.publish()
    catalog.report(call("a", code="UNAVAILABLE"))
    found = report(catalog)

    assert (found["unused"], found["deprecated_unused"]) == ([], ["find_order"])
    assert [(r["skill"], r["not_run"], r["teams"]) for r in found["not_running"]] == [
        ("query_order", 1, {})
    ]
    assert texts(read(catalog, "/insight"), ".finding li") == [
        "find_order",
        "query_order 1 of 1 calls",
    ]
    for path in ("/", "/skills/query_order"):
        assert "called, but no call ran" in text(read(catalog, path))


def test_neither_a_rare_error_nor_a_version_that_is_gone_is_trouble(one_skill, market):
    one_skill.report(call("a", code="TIMEOUT"), *(call(f"s{n}") for n in range(100)))
    market.skill(version="1.1.0")
    one_skill.publish()
    one_skill.report(*(call(f"c{n}", version="1.1.0", code="TIMEOUT") for n in range(10)))
    assert [each["errors"] for each in report(one_skill)["worst"]] == [11]
    one_skill.steer("rollback")
    assert report(one_skill)["worst"] == []


@pytest.mark.parametrize(
    ("code", "verdict"), [("BIZ_ERROR", "refuses many calls"), ("TIMEOUT", "is in trouble")]
)
def test_the_command_tells_refusals_from_trouble(one_skill, market, code, verdict):
    one_skill.report(call("a", code=code))
    printed = market.cli("report", "--days", 3660, env={"SKILLRAMP_DB": one_skill.url}).stdout
    assert f"query_order {verdict}" in printed


@pytest.mark.both_databases
def test_feedback_belongs_to_the_call_that_it_follows(one_skill):
    one_skill.report(call("a"), feedback("a", False), call("a"), call("a"))
    one_skill.clock.now += 2 * 86400
    one_skill.report(feedback("a", True), feedback("b", False), call("b"))
    found = records(one_skill)
    assert [each["good"] for each in found] == [False, None, True, False]
    assert records(one_skill, f"limit=1&before={found[3]['at']}")[0]["good"] is True


def test_a_call_is_dated_by_its_reporter_unless_that_clock_is_wrong(one_skill):
    now = one_skill.clock()
    times = (now - 3 * 86400, now - 3 * 86400, now + 9e9, 5.0)
    one_skill.report(*(call("a", at=at) for at in times))
    dated = [each["at"] for each in records(one_skill)]

    assert [round(now - at) for at in dated] == [3 * 86400, 3 * 86400, 0, 0]
    assert len(set(dated)) == 4
    assert [report(one_skill, f"days={n}")["rows"][0]["calls"] for n in (1, 4)] == [2, 4]


def test_records_are_filtered_by_error_code_and_by_session(one_skill):
    one_skill.report(call("a", code="TIMEOUT"), call("a"), call("b", code="BIZ_ERROR"))
    for query, sessions in {"error_code=BIZ_ERROR": ["b"], "session=a": ["a", "a"]}.items():
        page = read(one_skill, f"/skills/query_order/calls?{query}", "agent")
        as_json = one_skill.get(page.select_one("link[rel=alternate]")["href"], "agent").json
        assert texts(page, "dd:first-of-type") == sessions
        assert [each["private"]["session"] for each in as_json["records"]] == sessions
    for path in ("/skills/query_order/calls?", "/api/v1/records?skill=query_order&"):
        assert "only the owner" in one_skill.get(f"{path}session=a", status=400).text


def test_a_large_catalogs_findings_are_reused_for_a_minute_and_say_so(one_skill, monkeypatch):
    def shown():
        page = read(one_skill, "/insight")
        return text(page, ".heading small"), texts(page, ".finding li a"), text(page, "td.n")

    monkeypatch.setattr(findings, "LARGE_CATALOG", 1)
    one_skill.report(call("a"))
    assert shown() == ("Counted just now", [], "1")
    one_skill.report(call("b", code="TIMEOUT"))
    one_skill.clock.now += 30
    assert shown() == ("Counted 30 seconds ago", [], "2")
    one_skill.clock.now += 30
    assert shown() == ("Counted just now", ["query_order"], "2")
