"""Usage, call records and metrics."""

import csv
import io

import pytest
from prometheus_client.parser import text_string_to_metric_families

from skillramp.catalog.store import expiry
from tests.support.catalog import call, feedback

pytestmark = pytest.mark.both_databases


def route(session, *names, request=None):
    offered = [{"name": name, "version": "1.0.0", "score": 0.5} for name in names]
    about = {"session": session, "offered": offered, "request": request}
    return {"id": f"route-{session}", "type": "route"} | about


@pytest.fixture
def used(catalog, market):
    market.write("catalog/catalog.yaml", "teams: {commerce: , support: }\ncapture: payloads\n")
    market.skill(
        parameters={"id": {"type": "string"}, "pin": {"type": "string", "sensitive": True}}
    )
    market.skill("list_orders", status="deprecated", replaced_by="query_order")
    market.skill("refund_order", tier="L2")
    market.skill("draw_chart")
    catalog.publish()
    catalog.clock.now += 7 * 86400
    receipt = catalog.report(
        route("a", "refund_order", "query_order", request="where is A1?"),
        call("a", duration_ms=10, params={"id": "A1"}, data={"state": "sent"}),
        feedback("a", False),
        route("b", request="sing a song"),
        *(call(f"c{n}", duration_ms=10) for n in range(16)),
        call("d", code="TIMEOUT", duration_ms=3000),
        call("d", code="=HYPERLINK(1)", duration_ms=3000, redacted=True),
        call("e", code="BIZ_ERROR", duration_ms=10),
        call("f", code="RATE_LIMITED"),
        call("g", "list_orders"),
        call("h", "refund_order", code="TIMEOUT"),
    )
    assert receipt["rejected"] == []
    catalog.token("outsider", "reader", ["support"])
    return catalog


def test_the_report_counts_use_and_says_what_to_fix(used):
    report = used.get("/api/v1/report", "operator").json
    rows = {row["skill"]: row for row in report["rows"]}
    row = rows["query_order"]

    assert (row["calls"], row["error_rate"], row["refusal_rate"]) == (20, 0.1, 0.05)
    assert (row["p50_ms"], row["p95_ms"]) == pytest.approx((10, 3000), rel=0.09)
    assert (row["bad"], row["teams"], row["not_called"]) == (1, {"commerce": 20}, 0)
    assert rows["refund_order"]["not_called"] == 1
    assert [each["skill"] for each in report["worst"]] == ["query_order", "refund_order"]
    assert report["confused"] == [
        {"ranked_first": "refund_order", "called": "query_order", "times": 1}
    ]
    assert report["unused"] == ["draw_chart"]
    assert [each["skill"] for each in report["deprecated_in_use"]] == ["list_orders"]
    assert (report["unmatched"], report["unmatched_requests"]) == (1, {"sing a song": 1})


@pytest.mark.parametrize("caller", [None, "outsider"])
def test_others_see_neither_a_hidden_skill_nor_any_payload(used, caller):
    records = ("/api/v1/records?skill=query_order", "/api/v1/records?type=route")
    for path in ("/api/v1/report", "/metrics", *records):
        text = used.get(path, caller).text
        assert not any(word in text for word in ("refund_order", "A1", "sing a song")), path


def test_a_record_joins_the_offer_the_call_and_the_feedback(used):
    first = used.get("/api/v1/records?skill=query-order", "agent").json["records"][-1]

    assert [each["name"] for each in first["offered"]] == ["refund_order", "query_order"]
    assert (first["version"], first["outcome"], first["good"]) == ("1.0.0", "fine", False)
    private = first["private"]
    assert (private["request"], private["params"]) == ("where is A1?", {"id": "A1"})
    assert private["data"] == {"state": "sent"}


def test_records_page_without_gaps(used):
    seen, before = [], 0
    while page := used.get(f"/api/v1/records?limit=7&before={before!r}", "operator").json[
        "records"
    ]:
        seen += [each["id"] for each in page]
        before = page[-1]["at"]
    assert len(seen) == len(set(seen)) == 23


def test_payloads_are_not_kept_by_default(catalog, market):
    market.skill()
    catalog.publish()
    catalog.report(route("a", "query_order", request="A1"), call("a", params={"id": "A1"}))
    assert "A1" not in catalog.get("/api/v1/records", "operator").text


def test_raw_records_expire_and_totals_stay(used):
    used.clock.now += 31 * 86400
    expiry.sweep(used.store)
    assert used.get("/api/v1/records", "operator").json["records"] == []
    assert (
        sum(row["calls"] for row in used.get("/api/v1/report?days=40", "operator").json["rows"])
        == 22
    )


@pytest.mark.lowest_versions
def test_metrics_parse_and_follow_a_rollout(used, market):
    market.skill(version="1.1.0")
    used.publish()
    families = text_string_to_metric_families(used.get("/metrics", "operator").text)
    samples = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}

    assert samples["skillramp_calls_total", "error", "query_order", "1.0.0"] == 2
    assert samples["skillramp_rollout_percent", "query_order", "1.1.0"] == 5
    assert samples["skillramp_rollout_state", "query_order", "running", "1.1.0"] == 1


def test_the_command_prints_a_table_and_csv_without_formulas(used, market):
    used.report(*(call(f"x{n}", code="=HYPERLINK(1)", redacted=True) for n in range(3)))
    env = {"SKILLRAMP_DB": used.url}
    days = ("--days", 3660)

    assert "list_orders is deprecated" in market.cli("report", *days, env=env).output
    rows = list(
        csv.DictReader(io.StringIO(market.cli("report", "--format=csv", *days, env=env).output))
    )
    assert rows[1]["codes"].startswith("'=HYPERLINK(1): 4")


def test_the_commands_csv_is_the_sites(used, market):
    printed = market.cli("report", "--format=csv", "--days", 3650, env={"SKILLRAMP_DB": used.url})
    saved = used.get("/insight.csv?days=3650", "operator").data
    assert printed.stdout_bytes.startswith(b"\xef\xbb\xbfskill,")
    assert printed.stdout_bytes.splitlines() == saved.splitlines()
