"""The insight page, and a skill's call records."""

import pytest

from tests.catalog.site.shop import read, text, texts

CALLS = "/skills/query_order/calls"


def test_insight_lists_what_to_fix(window):
    worst, confused, deprecated, unmatched, unused = (
        texts(card, "li") for card in read(window, "/insight", "operator").select(".finding")
    )
    assert worst == ["query_order 2.4% errors, 0% refusals, 1 thumbs-down"]
    assert confused == ["find_order → query_order × 1"]
    assert deprecated == ["find_order commerce (1)"]
    assert unmatched == ["In all × 1", "sing a song × 1"]
    assert unused == ["query_invoice", "refund_order"]


def test_insight_shows_the_reports_figures(window):
    def figures(row):
        return [
            row["skill"],
            row["version"],
            row["calls"],
            row["p50_ms"] and f"{row['p50_ms']:.3g}",
        ]

    rows = [texts(row, "td") for row in read(window, "/insight").select("table > tr")]
    shown = [[row[0], row[1], int(row[2]), row[5].strip("—") or None] for row in rows]
    assert sorted(shown) == sorted(map(figures, window.get("/api/v1/report").json["rows"]))


def test_a_record_shows_the_offer_the_outcome_and_the_feedback(window):
    latest = read(window, CALLS).select("table")[1].select("tr")[1]
    assert texts(latest, "td")[2:] == ["fine", "10", "bad", "find_order 0.75 query_order 0.75"]


@pytest.mark.parametrize(
    ("caller", "sees"), [("operator", True), ("agent", True), ("outsider", False), (None, False)]
)
def test_payloads_are_for_the_owner_and_operators(window, caller, sees):
    page = text(read(window, CALLS, caller))
    assert [part in page for part in ("where is A7?", '"A7"', '"lost"')] == [sees] * 3


def test_records_page_without_gaps_and_filter(window):
    first = read(window, CALLS, "agent")
    onward = first.select_one("a[rel=next]")["href"].partition("#")[0]
    second = read(window, CALLS + onward, "agent")
    sessions = [each for page in (first, second) for each in texts(page, "dd:first-of-type")]

    assert len(sessions) == len(set(sessions)) == 42
    assert not second.select("a[rel=next]")
    assert texts(read(window, f"{CALLS}?outcome=error", "agent"), "dd:first-of-type") == ["late"]
    assert "No call record fits" in text(read(window, f"{CALLS}?outcome=refusal"))


@pytest.mark.both_databases
def test_calls_are_charted_by_day_within_the_period(shop):
    shop.tick(8 * 86400)
    assert texts(read(shop, CALLS), ".daily title") == ["2027-01-15: 42 calls, 1 errors"]
    assert "No calls in this period" in text(read(shop, f"{CALLS}?days=7"))
    for path in ("/", "/skills/query_order", "/rollouts", "/rollouts/query_order", "/insight"):
        assert "query_order" in text(read(shop, path, "operator"))
