"""Sensitive values stay out of the records, and one team's requests stay hidden from another."""

import itertools

import pytest
import sqlalchemy as sa

from skillramp import Client
from skillramp.catalog.store.tables import events
from skillramp.core import limits
from tests.catalog.site.shop import read, route, text
from tests.support.catalog import call, feedback

PARAMETERS = {
    "id": {"type": "string"},
    "pin": {"type": "string", "sensitive": True, "aliases": ["code"]},
    "card": {
        "type": "object",
        "properties": {"cvv": {"sensitive": True}, "stolen": {"sensitive": True}, "kind": {}},
    },
}
ASKED = "reset my PIN 4821"


@pytest.fixture
def bank(catalog, market):
    market.write("catalog/catalog.yaml", "teams: {commerce: , support: }\ncapture: payloads\n")
    market.skill(parameters=PARAMETERS, examples=["reset my PIN"], permission="pins")
    market.skill("open_ticket", owner="support")
    catalog.publish()
    return catalog


def stored(catalog):
    with catalog.store.read() as connection:
        return str(connection.scalars(sa.select(events.c.payload)).all())


def private(catalog, query="", by="operator"):
    found = catalog.get(f"/api/v1/records?{query}", by).json["records"]
    return [record["private"] for record in reversed(found)]


@pytest.mark.parametrize("grants", [["pins"], []], ids=["allowed", "refused"])
def test_a_request_that_was_sent_before_its_call_is_redacted(bank, url, token, grants):
    with Client(url, token) as client:
        session = client.session("a", grants=grants)
        session.route("open a ticket")
        session.route(ASKED)
        client.flush()
        session.call("query_order", {"pin": "4821"})
        client.flush()
        bank.clock.now += 1
        session.route("is 4821 active now?")
        session.route("thank you")
    assert "4821" not in stored(bank)
    assert [each["request"] for each in private(bank, "type=route")] == [
        "open a ticket",
        "reset my PIN [hidden]",
        "is [hidden] active now?",
        "thank you",
    ]


@pytest.mark.both_databases
def test_neither_the_order_nor_the_reporter_matters(bank):
    reports = (
        {"params": {"pin": "4821"}},
        {"params": {"code": 4821}},
        {"params": {"card": {"cvv": "4821"}}},
        {"params": {"card": '{"cvv": "4821"}'}, "code": "INVALID_INPUT"},
        {"params": {"pin": "[hidden]"}},  # as the first release's client reports it
        {"params": {"id": "A1"}, "code": "INVALID_INPUT"},
        {"code": "PERMISSION_DENIED"},
    )
    cases = itertools.product(reports, (1, -1), (True, False))
    for number, (report, order, together) in enumerate(cases):
        session = f"s{number}"
        batch = [route(session, "query_order", request=ASKED), call(session, **report)][::order]
        for part in [batch] if together else [[event] for event in batch]:
            assert bank.report(*part)["rejected"] == []
        assert "4821" not in stored(bank), (report, order, together)

    bank.report(route("other", "query_order", request="where is A1?"))
    assert "where is A1?" in stored(bank)


def test_only_the_value_goes(bank):
    bank.report(call("a", "open_ticket", data="4821?"), route("a", "query_order", request=ASKED))
    bank.clock.now += 1
    params = {"id": "A2", "pin": "4821", "card": {"cvv": 937, "stolen": True, "kind": "visa"}}
    told = {"error_message": "4821 is locked", "data": {"tried": 937}}
    bank.report(call("a", code="BIZ_ERROR", params=params, **told))

    earlier, record = private(bank)
    assert (earlier["data"], record["request"]) == ("[hidden]?", "reset my PIN [hidden]")
    assert record["params"] == {
        "id": "A2",
        "pin": "[hidden]",
        "card": {"cvv": "[hidden]", "stolen": "[hidden]", "kind": "visa"},
    }
    assert record["error_message"] == "[hidden] is locked"
    assert record["data"] == {"tried": "[hidden]"}


@pytest.mark.parametrize(
    ("typed", "passed"), [("48", "48"), ("STRASSE1", "straße1"), ("x", "[hidden]")]
)
def test_a_request_that_cannot_be_redacted_is_dropped_and_the_page_says_so(bank, typed, passed):
    bank.report(route("a", "query_order", request=f"PIN {typed}"))
    bank.report(call("a", params={"pin": passed}))
    assert private(bank)[0]["omitted"] == {"request": "sensitive"}
    assert "may hold a sensitive value" in text(read(bank, "/skills/query_order/calls", "agent"))


@pytest.mark.both_databases
def test_past_the_limits_text_is_dropped(bank, monkeypatch):
    monkeypatch.setattr(limits, "RECHECKED_RECORDS", 2)
    monkeypatch.setattr(limits, "REDACTED_VALUES", 1)
    bank.report(route("a", request=ASKED), *(call("a", "open_ticket", data=n) for n in range(3)))
    bank.report(call("a", params={"pin": "4821"}))
    bank.report(call("b", params={"pin": "4821", "card": {"cvv": "937"}}, data="4821"))
    assert "4821" not in stored(bank)


def test_a_request_is_for_the_owner_of_the_skill_that_was_called(bank):
    bank.report(
        route("a", "open_ticket", "query_order", request="for commerce"),
        call("a", params={"id": "A1"}),
        route("b", "open_ticket", request="led to no call"),
        route("c", "open_ticket", request="for support"),
        call("c", "open_ticket"),
    )
    bank.token("support", "reader", ["support"])
    for query in ("type=route", "type=route&skill=open_ticket"):
        requests = [each and each["request"] for each in private(bank, query, "support")]
        assert requests == [None, None, "for support"]


def test_an_offer_gives_its_request_only_to_the_call_that_answers_it(bank, market):
    market.skill("close_ticket", owner="support", requires=["query_order"])
    bank.publish()
    offered = ("query_order", "open_ticket", "close_ticket")
    bank.report(*(route(name, *offered, request=name) for name in ("second", "late", "needed")))
    bank.report(call("second", params={}), call("second", "open_ticket"))
    bank.report(call("needed", params={}), call("needed", "close_ticket"))
    bank.report(route("slow", *offered, request="slow"))
    bank.clock.now += limits.OFFER_S + 1
    bank.report(call("late", "open_ticket"), call("slow", "open_ticket", duration_ms=300_000))

    bank.token("support", "reader", ["support"])
    found = {each["session"]: each["request"] for each in private(bank, "", "support")}
    assert found == {"second": None, "late": None, "needed": "needed", "slow": "slow"}
    routes = private(bank, "type=route&skill=query_order", "support")
    assert sorted(each["request"] for each in routes if each) == ["needed", "slow"]


def test_the_client_keeps_the_calls_that_lack_a_value_which_it_learns_later(bank, url, token):
    with Client(url, token) as client:
        session = client.session("a", grants=["pins"])
        pin = {"pin": "4821"}
        for id, more in (("A1", {}), ("pin 4821", {}), ("A2", pin), ("A3", pin), ("A4", {})):
            session.call("query_order", {"id": id} | more)
            client.flush()
            bank.clock.now += 1
    assert "4821" not in stored(bank)
    found = [each["params"] and each["params"]["id"] for each in private(bank)]
    assert found == ["A1", None, "A2", "A3", "A4"]


@pytest.mark.parametrize("capture", ["metadata", "payloads"])
def test_codes_and_reasons_keep_what_is_known_to_be_harmless(bank, market, capture):
    market.write("catalog/catalog.yaml", f"teams: {{commerce: , support: }}\ncapture: {capture}\n")
    bank.publish()
    bank.report(
        call("a", code="HTTP_403_FOR_004821", params={"pin": 4821}),
        feedback("a", False) | {"reason": "48 21 is right"},
    )
    for event in (
        *(call("a", code=code) for code in ("CARD_EXPIRED", "card_expired", "BAD_PIN_4821")),
        call("a", code="HTTP_500", redacted=True),
        call("b", "open_ticket", code="HTTP_404"),
        feedback("b", False, "open_ticket") | {"reason": "no secret here"},
        feedback("a", False) | {"reason": "checked", "redacted": True},
        feedback("a", False) | {"reason": "unchecked 4821"},
        call("c", code="HTTP_403_FOR_004821", params={"pin": 4821}),
    ):
        bank.clock.now += 1
        bank.report(event)
    report = bank.get("/api/v1/report", "operator").json
    assert {code for row in report["rows"] for code in row["codes"]} == {
        *("CARD_EXPIRED", "card_expired", "BAD_PIN_[hidden]", "HTTP_[hidden]"),
        *("HTTP_500", "HTTP_404", "HTTP_403_FOR_[hidden]"),
    }
    reasons = [each["reason"] for each in report["feedback"]]
    assert reasons == ["[hidden]", "checked", "no secret here", "[hidden]"]


def test_an_auditor_sees_who_called_and_no_payload(bank):
    bank.report(route("a", "query_order", request="A1?"), call("a", params={"id": "A1"}))
    auditor = bank.token("audit", "auditor", ["commerce"])
    for query in ("type=call", "type=route"):
        (record,) = private(bank, query, auditor)
        assert (record["session"], record["request"], record["params"]) == ("a", None, None)


def test_a_part_that_is_too_large_is_named(bank, url, token):
    with Client(url, token) as client:
        client.session("a", grants=["pins"]).call("query_order", {"id": "x" * 17_000})
    bank.clock.now += 1
    bank.report(call("b", params={"id": "A1"}, data="x" * 70_000, error_message="a " + "长" * 3000))

    omitted = [each["omitted"] for each in private(bank, "skill=query_order")]
    assert omitted == [{"params": "too_large"}, {"data": "too_large"}]
    page = text(read(bank, "/skills/query_order/calls", "agent"))
    assert page.count("it was too large") == 2
    assert f"a {'长' * 1998}… All 3,002 characters" in page


def test_names_that_a_pattern_cannot_match_in_time_hold_up_a_batch_only_once(bank):
    secret = {"type": "object", "patternProperties": {"^(a|aa)+$": {"sensitive": True}}}
    bank.market.skill("keep_secret", parameters=secret)
    bank.publish()
    calls = [call(f"s{n}", "keep_secret", params={"a" * 90 + "!": "4821"}) for n in range(500)]
    assert bank.report(*calls)["rejected"] == []
    assert "[hidden]" in stored(bank)
    assert "4821" not in stored(bank)
