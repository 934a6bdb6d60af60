"""The plan editor."""

from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from tests.catalog.site.shop import read, text, texts

EDITOR = "/rollouts/{}/plan"


def submit(catalog, name="find_order", *, status=200, **changes):
    """Sends the form as the page has filled it, with some fields changed."""
    form = read(catalog, EDITOR.format(name), "operator").select_one("main form")
    fields = {}
    for field in form.select("input:not([type=checkbox]), input[checked]"):
        fields.setdefault(field["name"], []).append(field["value"])
    query = fields | changes
    return read(catalog, EDITOR.format(name), "operator", status=status, query_string=query)


def file_of(page):
    return page.select_one("#outcome pre").get_text()


def test_the_file_that_it_gives_is_the_plan_once_committed(shop, market):
    changes = {"percent": ["10", "", "60"], "hold": ["90m", "1h", ""], "approve": "2"}
    page = submit(shop, **changes, always_canary="commerce，财务", start="manual")
    link = urlsplit(page.select_one("#outcome a.primary")["href"])

    assert yaml.safe_load(file_of(page)) == {
        "start": "manual",
        "steps": [{"percent": 10, "hold": "1h30m"}, {"percent": 60, "hold": "0s", "approve": True}],
        "always_canary": ["commerce", "财务"],
    }
    assert (link.netloc, link.path) == ("github.com", "/example/skills/new/main")
    sent = parse_qs(link.query)
    market.write(sent["filename"][0], sent["value"][0])
    shop.publish()
    after = read(shop, EDITOR.format("find_order"), "operator")
    assert file_of(after) == file_of(page)
    assert "in force now" in text(after, "#outcome")


def test_the_forecast_promotes_a_sound_version_and_stops_a_faulty_one(window):
    chances = texts(submit(window), "#outcome td strong")
    promoted_if_sound, rolled_back_if_faulty = (float(chances[i][:-1]) for i in (0, 4))
    assert min(promoted_if_sound, rolled_back_if_faulty) > 90


def test_an_existing_file_is_edited_or_deleted(window):
    def link(**changes):
        return submit(window, "query_order", **changes).select_one("#outcome a.primary")["href"]

    assert link(deadline="7d").endswith("/edit/main/rollout/query_order.yaml")
    default = {"percent": ["5", "25", "50"], "hold": ["30m", "1h", "1h"]}
    assert link(**default).endswith("/delete/main/rollout/query_order.yaml")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"percent": ["50", "5"]}, "steps must rise"),
        ({"percent": ["half"]}, "percent"),
        ({"percent": ["nan"]}, "nan"),
        ({"percent": [""]}, "steps"),
        ({"hold": ["soon"]}, "hold"),
        ({"margin": "inf"}, "inf"),
        ({"reporters": "comerce"}, "did you mean 'commerce'"),
        ({"active_version": "9.9.9"}, "choose one of 1.0.0"),
        ({"sessions": "0"}, "1 to 10,000,000"),
        ({"stable_rate": "nan"}, "rates from 0 to 100"),
    ],
)
def test_a_fault_is_named_and_the_form_is_kept(window, changes, cause):
    page = submit(window, status=400, window="7m", **changes)
    assert cause in text(page, "#outcome")
    assert page.select_one("[name=window]")["value"] == "7m"


def test_a_plan_too_large_to_forecast_still_gives_its_file(window):
    page = submit(window, percent=[str(percent) for percent in range(1, 20)])
    assert "skillramp rollout simulate find_order" in text(page, "#outcome")
