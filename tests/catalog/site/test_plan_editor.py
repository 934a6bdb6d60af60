"""The plan editor."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from skillramp.catalog.site.pages import plan_editor
from skillramp.core.formats.validation import schema
from skillramp.rollout.plan import make_plan, read_plan_keys
from tests.catalog.site.shop import CHINESE, read, text, texts

EDITOR = "/rollouts/{}/plan"


def submit(catalog, name="find_order", *, status=200, headers=None, **changes):
    """Sends the form as the page has filled it, with some fields changed."""
    form = read(catalog, EDITOR.format(name), "operator").select_one("main form")
    fields = {}
    for field in form.select("input:not([type=checkbox]), input[checked]"):
        fields.setdefault(field["name"], []).append(field["value"])
    for field in form.select("select"):
        chosen = field.select_one("[selected]") or field.option
        fields.setdefault(field["name"], []).append(chosen.get("value", chosen.text))
    options = {"query_string": fields | changes, "headers": headers}
    return read(catalog, EDITOR.format(name), "operator", status=status, **options)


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


def test_the_forecast_promotes_a_sound_version_and_stops_a_faulty_one(window, monkeypatch):
    monkeypatch.setattr(plan_editor, "_RUNS", 5)
    chances = texts(submit(window, deadline="13d"), "#outcome td strong")
    promoted_if_sound, rolled_back_if_faulty = (float(chances[i][:-1]) for i in (0, 4))
    assert min(promoted_if_sound, rolled_back_if_faulty) > 90
    page = submit(window, sessions="20", faulty_rate="12")
    sound, faulty = (re.findall(r"([\d.]+)%", each) for each in texts(page, ".later"))
    assert float(sound[0]) > 50 and float(faulty[1]) > float(sound[1])


def test_with_no_steps_a_faulty_version_harms_everyone(window):
    faulty = submit(window, percent=[""]).select("#outcome table")[1]
    assert texts(faulty, "td")[4] == "135"  # 9% more of 50 sessions a day, for 30 days


@pytest.mark.parametrize("reporters", [[], ["support"]])
def test_a_plan_loses_no_key_by_being_opened_and_sent(shop, reporters):
    keys = {
        "start": "manual",
        "steps": [{"percent": 0.25, "hold": "90s", "approve": True}],
        "window": "1500ms",
        "margin": 0.012345678,
        "deadline": "9d",
        "promote_after": "never",
        "watch": "7d",
        "always_canary": ["财务", "commerce"],
        "reporters": reporters,
        "active_version": "1.0.0",
        "stable": "1.0.0",
        "measures": {
            "steps": {"better": "lower", "per_session": "sum", "tolerance": 0},
            "tokens": {"per_session": "mean"},
            "score": "ignore",
        },
        "shadow": {"sessions": 30, "ignore": ["a,b", '"c"', "items[].id"]},
        "judge": {"checks": [{"file": "NOTES.md", "matches": "^# "}]},
    }
    assert make_plan(keys).file_keys().keys() == keys.keys() == schema("plan")["properties"].keys()
    shop.market.write("rollout/find_order.yaml", keys)
    shop.publish()
    assert make_plan(yaml.safe_load(file_of(submit(shop)))) == make_plan(keys)


def test_blank_fields_mean_what_a_file_without_them_means(window):
    page = submit(window, ignore="at", measure=["tokens"])
    assert yaml.safe_load(file_of(page)) == {
        "measures": {"tokens": {"better": "lower", "tolerance": 0.2}},
        "shadow": {"sessions": 200, "ignore": ["at"]},
    }


def test_update_always_asks_for_another_address(window):
    sent = submit(window, view="a").select_one("[name=view]")["value"]
    assert "a" != sent != submit(window, view=sent).select_one("[name=view]")["value"]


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
        ({"percent": ["nan"]}, "Step 1"),
        ({"percent": ["0"]}, "could never promote"),
        ({"measure": ["two words"]}, "Measure 1"),
        ({"measure": ["steps"]}, "say which way is better"),
        ({"measure": ["score"], "tolerance": ["150"]}, "below 100 percent"),
        ({"measure": ["n", "n"], "better": ["higher", "lower"]}, "n is there twice"),
        ({"promote_after": "soon"}, "Promote after"),
        ({"watch": "30"}, "Watch"),
        ({"hold": ["soon"]}, "hold"),
        ({"margin": "inf"}, "Margin"),
        ({"reporters": "comerce"}, "did you mean 'commerce'"),
        ({"active_version": "9.9.9"}, "choose one of 1.0.0"),
        ({"sessions": "0"}, "1 to 10,000,000"),
        ({"stable_rate": "nan"}, "rates from 0 to 100"),
    ],
)
def test_a_fault_is_named_and_the_form_is_kept(window, changes, cause):
    page = submit(window, status=400, window="7m", **changes)
    assert cause in text(page, "#outcome")
    assert page.select("[aria-invalid]")
    assert page.select_one("[name=window]")["value"] == "7m"


def test_a_plan_too_large_to_forecast_still_gives_its_file(window):
    page = submit(window, percent=[str(percent) for percent in range(1, 20)])
    assert "skillramp rollout simulate find_order" in text(page, "#outcome")


def test_a_fault_marks_its_own_row_in_the_readers_language(window):
    page = submit(window, status=400, headers=CHINESE, hold=["30m", "1h", "soon"])
    assert {each["value"] for each in page.select("[aria-invalid]")} == {"50", "soon"}
    assert text(page, "#outcome").startswith("第 3 阶段")
    assert "steps[" not in text(page, "#outcome")


def test_numbers_are_read_as_the_labels_say(window):
    changes = {"measure": ["cost"], "better": ["lower"], "tolerance": ["50"], "shadow": "1,000"}
    page = submit(window, margin="2", sessions="2,000", ignore="at, items[].id", **changes)
    assert yaml.safe_load(file_of(page)) == {
        "margin": 0.02,
        "measures": {"cost": {"better": "lower", "tolerance": 0.5}},
        "shadow": {"sessions": 1000, "ignore": ["at", "items[].id"]},
    }
    assert "If cost is bad in 40%" in text(page, "#outcome")


def test_it_says_what_a_change_does_to_the_live_rollout(window):
    page = submit(window, "query_order", percent=["20"])
    assert "query_order 1.1.0 is at 20% under a new plan" in texts(page, "#outcome li")
    assert window.status()["percent"] == 50


def test_it_knows_the_branchs_files_and_what_was_taken_back(shop, market):
    market.write("rollout/defaults.yaml", {"reporters": ["commerce"]})
    market.write("rollout/find_order.yml", {"window": "1m"})
    shop.publish()
    shop.steer("rollback")
    assert texts(submit(shop, "query_order"), "[name=active_version] option") == ["—", "1.0.0"]
    page = submit(shop, window="10m")
    assert page.select_one("#outcome a.primary")["href"].endswith("/rollout/find_order.yml")
    assert "delete this file" in text(page, "#outcome")
    cleared = text(submit(shop, reporters=""), "#outcome")
    assert "These still apply: reporters: [commerce]" in cleared
    assert "in force now" not in cleared

    market.write("rollout/find_order.yml", {"window": "soon"})
    shop.publish()
    refused = text(submit(shop), "#outcome")
    assert "Sync refused the plan that is on the branch" in refused
    assert "in force now" not in refused


def test_a_check_for_curly_quotes_is_written_so_that_it_loads():
    keys = {"judge": {"checks": [{"not_contains": "“简短”"}]}}
    assert read_plan_keys(plan_editor.dump(keys).encode(), "rollout/a.yaml") == keys


JUDGE = {
    "checks": [{"contains": "## Breaking:\n- no"}],
    "expectations": ["简短, yes"],
    "sample": 0.5,
}


@pytest.mark.parametrize(
    ("default", "own"), [(None, JUDGE), (JUDGE, {}), (JUDGE, None), (JUDGE, JUDGE | {"sample": 1})]
)
def test_an_edit_keeps_the_judge(shop, market, default, own, monkeypatch):
    monkeypatch.setattr(plan_editor, "_RUNS", 1)
    market.write("rollout/defaults.yaml", {"judge": default})
    market.write("rollout/find_order.yaml", {"judge": own})
    shop.publish()
    kept = {} if own is None else {"judge": own}
    assert yaml.safe_load(file_of(submit(shop, start="manual"))) == {"start": "manual"} | kept
