"""The pages of a version that is watched, re-checked, closed or pending."""

import re

from tests.catalog.site.shop import CHINESE, read, text, texts
from tests.support.catalog import call
from tests.support.watch import DAY, merge, promote, sessions, until_a_step

PAGE = "/rollouts/query_order"
STEPS = [{"percent": 10}, {"percent": 40}]


def look(catalog, path=PAGE):
    """Returns the English page, after checking that the Chinese one has no English sentence."""
    chinese = read(catalog, path, "operator", headers=CHINESE)
    for command in chinese.select("main code"):
        command.decompose()
    assert not re.findall(
        r"\b[A-Za-z]{2,} [a-z]{2,}\b",
        " ".join(texts(chinese, "main p, main li span")).replace("a test", ""),
    )
    return read(catalog, path)


def test_a_watch_and_its_recheck(catalog):
    promote(catalog)
    sessions(catalog, 5)
    catalog.tick(1)
    page = look(catalog)
    assert texts(page, "#verdict .badge") == ["promoted", "watched"]
    assert texts(page, ".ladder li") == [
        "50% no hold ✓ passed",
        "100% after enough time, without proof ✓ promoted",
    ]
    assert "Until 2027-02-17" in text(page, "#watch p")
    assert text(page, "#watch dd") == "5"
    assert text(page, "#watch figcaption").startswith("Errors 1.0 / limit 100")
    assert "0 / 5 failed since promotion" in text(look(catalog, "/rollouts"), "#watched")

    merge(catalog, steps=STEPS)
    assert "re-checked" in until_a_step(catalog, ["1.1.0"])
    page = look(catalog)
    assert texts(page, ".ladder strong") == ["50%", "100%"]
    assert "set to" not in text(page, ".ladder")
    assert "raised an alarm" in text(read(catalog, "/skills/query_order"), ".note.canary")
    assert "This watch has ended" in text(look(catalog, f"{PAGE}?attempt=1"), "#watch")

    catalog.post("/api/v1/skills/query_order/1.0.0/yank", "operator", reason="旧")
    page = look(catalog)
    assert "with no verdict" in text(page, ".lead")
    assert texts(page, ".ladder li") == ["50% no hold ended", "100% stable again ✓ promoted"]


def test_alarms_come_first_and_say_why(catalog):
    merge(catalog, "1.0.0")
    sessions(catalog, 30)
    for name in ("find_order", "cancel_order"):
        merge(catalog, "1.0.0", name)
    for name in ("query_order", "find_order"):
        merge(catalog, "1.1.0", name)
        catalog.steer("promote", name)
    merge(catalog, "1.1.0", "cancel_order", start="manual")
    assert "needs a person" in until_a_step(catalog, ["1.1.0"])

    page = look(catalog, "/rollouts")
    assert texts(page, ".rollouts .name") == ["query_order", "cancel_order", "find_order"]
    assert "its promotion was forced" in text(page, "#alarms .why")
    assert "its plan asks for a manual start" in text(page, "#going .why")
    assert "0 / 0" not in text(page, "#alarms") + text(page, "#going")
    page = look(catalog)
    assert "needs a person" in text(page, "#verdict .note")
    assert "needs a person" in text(page, ".timeline .is-alarm")
    assert "No session reported while it was a canary" in text(page, "#evidence")
    assert "needs a person" in text(read(catalog, "/skills/query_order"), ".note.bad")
    assert "manual start" in text(read(catalog, "/skills/cancel_order"), ".note")


def test_a_canary_that_doubt_has_closed_is_at_zero_everywhere(catalog):
    merge(catalog, "1.0.0")
    merge(catalog, "1.1.0")
    on_canary = [s for s, version in sessions(catalog, 20).items() if version == "1.1.0"]
    catalog.report(*(call(each, code="TIMEOUT") for each in on_canary[:4]))
    assert "inconclusive" in catalog.tick(15 * DAY)[0]
    page = look(catalog)
    assert text(page, ".share").startswith("0% of new sessions")
    assert "closed to new sessions" in text(page, ".ladder [aria-current]")
    assert "0% of new sessions" in texts(look(catalog, "/rollouts"), "#going p")


def test_reports_that_are_left_out_are_not_called_missing(catalog):
    merge(catalog, "1.0.0")
    merge(catalog, "1.1.0")
    catalog.report(call("s", forced=True, version="1.1.0"))
    page = look(catalog)
    assert "since the caller chose the version: 1" in text(page, "#verdict")
    assert "none of them is evidence" in text(page, "#evidence")


def test_the_canarys_charts_end_where_those_of_the_watch_begin(catalog):
    def lengths(path):
        page = read(catalog, path)
        charts = ("#evidence > :not(#watch) figure", "#watch figure")
        return [texts(page.select_one(each), "text")[-1] for each in charts]

    promote(catalog)
    sessions(catalog, 5)
    catalog.tick(DAY)
    assert lengths(PAGE) == ["+3 days", "+1 day"]
    assert "re-checked" in until_a_step(catalog, ["1.1.0"])
    assert lengths(f"{PAGE}?attempt=1") == ["+3 days", "+1 day"]
