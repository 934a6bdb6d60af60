"""What the rollout page says in unusual states, and buttons that are pressed late or twice."""

import pytest

from tests.catalog.site.shop import CHINESE, read, text, texts, write_query_order
from tests.support.catalog import call, measure

PAGE = "/rollouts/query_order"
PLAN = "rollout/query_order.yaml"
GATES = {
    "steps": [{"percent": 50, "approve": True}, {"percent": 60, "approve": True}, {"percent": 70}],
    "window": "0s",
}


def form(shop, action, **fields):
    """Loads the page now, and returns a function that submits one of its forms later."""
    found = read(shop, PAGE, "operator").select_one(f"#actions form[action$='/{action}']")
    data = {each["name"]: each["value"] for each in found.select("[type=hidden]")}
    data |= {"reason": "a test"} | fields
    return lambda status=303: shop.request(
        "POST", found["action"], "operator", status=status, data=data
    )


def replan(shop, plan, path=PLAN):
    shop.market.write(path, plan)
    shop.publish()


def on_canary(shop, prefix, count=30):
    return [f"{prefix}{n}" for n in range(count) if shop.resolve(f"{prefix}{n}")["arm"] == "canary"]


def test_a_stale_approval_does_not_pass_the_next_gate(shop):
    replan(shop, GATES)
    assert "waits for an operator's approval" in shop.status()["next"]
    shop.tick(60)
    first_tab, second_tab = form(shop, "approve"), form(shop, "approve")
    first_tab()
    shop.report(*(call(f"next{n}") for n in range(20)))
    shop.tick(60)
    assert "The latest change: query_order 1.1.0 awaits approval at 60%" in second_tab(409).text
    assert (shop.status()["state"], shop.status()["percent"]) == ("awaiting_approval", 60)


def test_a_stale_set_does_not_undo_a_stop(shop):
    stale = form(shop, "set", percent="25")
    form(shop, "set", percent="0")()
    stale(409)
    assert shop.status()["percent"] == 0
    assert shop.status()["next"].startswith("It stays at 0% until an operator runs")


def test_a_step_of_the_controller_does_not_block_a_rollback(shop):
    replan(shop, {"steps": [{"percent": 50}, {"percent": 60}], "window": "0s"})
    roll_back = form(shop, "rollback")
    assert "went on to 60%" in shop.tick(60)[0]
    roll_back()
    assert shop.status()["state"] == "rolled_back"


def test_a_double_click_is_applied_once_and_is_no_error(shop):
    for action in ("pause", "resume", "set", "rollback", "start", "promote"):
        click = form(shop, action, percent="20")
        click()
        entries = shop.get("/api/v1/audit", "operator").json
        click()
        assert shop.get("/api/v1/audit", "operator").json == entries


@pytest.mark.parametrize(
    ("promoted", "pin", "percent"), [(True, "1.0.0", 0), (False, "1.1.0", 100)]
)
def test_a_pin_is_what_the_page_says_first(shop, promoted, pin, percent):
    if promoted:
        shop.steer("promote")
    replan(shop, {"active_version": pin})
    page = read(shop, PAGE)
    assert text(page, ".share") == f"100% of new sessions get {pin}"
    assert text(page, ".lead").startswith(f"query_order is pinned to {pin}")
    assert "is-pinned" in page.select_one("#verdict")["class"]
    assert shop.status()["percent"] == percent


def test_a_forced_promotion_and_what_follows_it(shop):
    def yank(version, **body):
        shop.post(f"/api/v1/skills/query_order/{version}/yank", "operator", reason="leak", **body)

    shop.steer("promote")
    assert texts(read(shop, PAGE), ".ladder small") == ["cut short", "✓ promoted"]
    yank("1.1.0")
    page = read(shop, PAGE)
    assert texts(page, "#verdict .badge") == ["yanked"]
    assert text(page, ".lead").endswith("it is now yanked.")
    assert texts(read(shop, "/rollouts"), ".rollouts .badge") == ["yanked"]
    versions = read(shop, "/skills/query_order", "operator")
    assert "only stable version" in text(versions, "form[action$='1.0.0/yank']")
    yank("1.1.0", undo=True)
    assert "yanked" not in text(read(shop, PAGE), "#verdict")

    shop.steer("rollback")
    assert "100% when it ended" in text(read(shop, "/rollouts"), ".rollouts li")
    page = read(shop, PAGE, "operator")
    assert text(page, ".ladder [aria-current]").startswith("100%")
    assert "restarts 1.1.0, which was rolled back" in text(page, "#actions form")


def test_undoing_the_yank_of_a_canary_says_that_it_stays_rolled_back(shop):
    for undo in (False, True):
        shop.post("/api/v1/skills/query_order/1.1.0/yank", "operator", reason="leak", undo=undo)
    assert "the yank has been undone" in shop.status()["reason"]


def test_the_errors_are_the_rollouts_own_and_their_link_finds_them(shop):
    shop.tick(60)
    write_query_order(shop.market, "1.2.0")
    shop.publish()
    refused = on_canary(shop, "n")
    shop.report(*(call(session, code="INVALID_INPUT") for session in refused))
    assert "were refused" in shop.tick(60)[0]
    page = read(shop, PAGE)
    assert texts(page, "#evidence td code") == ["INVALID_INPUT"]  # not the earlier TIMEOUT
    (link,) = page.select("a[href$='#records']")
    found = texts(read(shop, link["href"].partition("#")[0]), "td code")
    assert found.count("INVALID_INPUT") == len(refused)


def test_refusals_are_mentioned_to_all_and_quoted_only_to_those_who_can_fix_them(shop):
    shop.market.write("skills/shop/query_order/run.py", "def run(params):\n    return 1\n")
    replan(shop, {"always_canary": ["secret-team"]})
    for by, is_quoted in ((None, False), ("outsider", False), ("agent", True), ("operator", True)):
        for path in (PAGE, f"/api/v1{PAGE}", "/api/v1/rollouts"):
            answer = shop.get(path, by).text
            assert "sync refused what the branch now has" in answer
            assert "the last good plan stays in force" in answer
            assert ("secret-team" in answer) == is_quoted


def test_the_history_says_what_a_plan_changed(shop):
    plan = {"steps": [{"percent": 50, "hold": "1h30m"}], "window": "5m", "reporters": ["support"]}
    replan(shop, plan)
    latest = text(read(shop, PAGE), "#history li p")
    assert latest.endswith("What changed: window from 10m to 5m; the teams under reporters")


def test_the_page_and_the_metrics_show_each_measure_on_both_arms(shop):
    replan(shop, {"steps": [{"percent": 50}], "measures": {"correct": {"better": "higher"}}})
    canary = on_canary(shop, "s", 40)
    shop.report(*(measure(f"s{n}", correct=f"s{n}" not in canary, steps=4) for n in range(40)))
    metrics = shop.get("/metrics").text
    labels = 'arm="canary",measure="steps",skill="query_order",version="1.1.0"'
    assert f"skillramp_rollout_measure_mean{{{labels}}} 4.0" in metrics
    shop.tick(1)
    page = read(shop, PAGE)
    arms = f"over {len(canary)} sessions", f"over {40 - len(canary)} sessions"
    assert texts(page, "[aria-label=Measures] tr")[1:] == [
        f"correct 0 {arms[0]}1 {arms[1]} higher is better",
        f"steps 4 {arms[0]}4 {arms[1]} no, so it decides nothing",
    ]
    assert texts(page, "figure.reached figcaption")[0].startswith("Harm · correct")
    assert "correct 为 false" in text(read(shop, PAGE, headers=CHINESE), ".lead")
