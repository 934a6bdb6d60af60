"""What the rollout page says in unusual states, and buttons that are pressed late or twice."""

import pytest

from tests.catalog.controller.test_shadow import release, run
from tests.catalog.site.shop import CHINESE, read, text, texts, write_query_order
from tests.support.catalog import call, measure

PAGE = "/rollouts/query_order"
PLAN = "rollout/query_order.yaml"
GATES = {
    "steps": [{"percent": 50, "approve": True}, {"percent": 60, "approve": True}, {"percent": 70}],
    "window": "0s",
}


def form(shop, action, page=PAGE, by="operator", **fields):
    """Loads the page now, and returns a function that submits one of its forms later."""
    found = read(shop, page, by).select_one(f"main form[action$='/{action}']")
    data = {each["name"]: each["value"] for each in found.select("[type=hidden]")}
    data |= {"reason": "a test"} | fields
    return lambda status=303: shop.request("POST", found["action"], by, status=status, data=data)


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
    assert shop.status()["next"].startswith("It stays at 0% until a person raises it")


def test_a_step_of_the_controller_does_not_block_a_rollback(shop):
    replan(shop, {"steps": [{"percent": 50}, {"percent": 60}], "window": "0s"})
    roll_back = form(shop, "rollback")
    assert "went on to 60%" in shop.tick(60)[0]
    roll_back()
    assert shop.status()["state"] == "rolled_back"


@pytest.mark.parametrize("stop", ["rollback", "set"])
@pytest.mark.parametrize("meanwhile", ["pause", "deadline"])
def test_a_hold_does_not_block_an_emergency_stop(shop, stop, meanwhile):
    replan(shop, {"steps": [{"percent": 50}], "promote_after": "never"})
    click = form(shop, stop, percent="0")
    shop.steer("pause") if meanwhile == "pause" else shop.tick(15 * 86400)
    assert shop.status()["state"] in ("paused", "inconclusive")
    click()
    assert shop.status()["percent"] == 0


def test_roll_back_means_the_version_that_its_page_showed(shop, market):
    first, second = form(shop, "rollback"), form(shop, "rollback")
    shop.steer("promote")
    write_query_order(market, "1.2.0")
    shop.publish()
    first()
    second()
    status = shop.status()
    assert (status["stable"], status["canary"], status["state"]) == ("1.0.0", "1.2.0", "running")


def test_under_a_pin_roll_back_takes_the_pinned_version(shop):
    replan(shop, {"active_version": "1.1.0"})
    assert "leaves 1.1.0 at once and gets 1.0.0" in text(read(shop, PAGE, "operator"), "#actions")
    form(shop, "rollback")()
    assert shop.resolve("after")["active_version"] == "1.0.0"


def test_a_stale_page_neither_yanks_the_last_version_nor_undoes_a_newer_yank(shop):
    skill, other = "/skills/query_order", shop.token("colleague", "operator")
    shop.steer("promote")
    stale = form(shop, "1.0.0/yank", skill)
    form(shop, "1.1.0/yank", skill, other)()
    assert "agents would lose query_order" in stale(409).text
    assert shop.status()["stable"] == "1.0.0"

    stale = form(shop, "1.1.0/unyank", skill)
    undo = form(shop, "1.1.0/unyank", skill, other)
    undo()
    undo()
    form(shop, "1.1.0/yank", skill, other, reason="it does leak")()
    assert "it does leak" in stale(409).text
    assert shop.status()["stable"] == "1.0.0"

    warned = form(shop, "1.0.0/yank", skill)
    warned()
    warned()
    assert shop.status()["stable"] is None


def test_an_operator_freezes_and_everyone_is_told(shop):
    colleague = shop.token("colleague", "operator")
    assert not read(shop, "/rollouts", "agent").select("#actions form")
    assert "such as 2027-01-04" in form(shop, "freeze", "/rollouts", until="soon")(400).text
    assert "already passed" in form(shop, "freeze", "/rollouts", until="2020-01-01")(409).text
    stale = form(shop, "freeze", "/rollouts", colleague)
    click = form(shop, "freeze", "/rollouts", reason="<b>holiday", until="2027-02-01")
    click()
    click()
    stale(409)
    assert "until 2027-02-01 00:00 UTC: <b>holiday" in text(read(shop, "/"), "#freeze")
    assert "灰度已冻结至" in text(read(shop, PAGE, headers=CHINESE), "#freeze")
    assert texts(read(shop, PAGE, "operator"), "#actions summary") == [
        "Pause",
        "Set the percent",
        "Roll back",
    ]

    stale = form(shop, "unfreeze", "/rollouts")
    form(shop, "freeze", "/rollouts", colleague, reason="an incident")()
    assert "an incident" in stale(409).text
    click = form(shop, "unfreeze", "/rollouts")
    click()
    click()
    assert not read(shop, "/").select("#freeze")


def test_a_shadow_takes_a_double_stop_and_shows_its_error_codes(catalog):
    release(catalog)
    click = form(catalog, "set", percent="0")
    click()
    click()
    catalog.steer("resume")
    catalog.report(*(run(n, failed=True, error_code="TIMEOUT") for n in range(10)))
    assert "rolled back" in catalog.tick()[0]
    assert texts(read(catalog, PAGE), "#shadow td:has(code), #shadow td:has(code) + td") == [
        "TIMEOUT",
        "10",
    ]


@pytest.mark.both_databases
@pytest.mark.parametrize(("steps", "slow_s"), [([], 0), ([{"percent": 50}], 300)])
def test_error_codes_show_without_steps_and_with_a_slow_clock(shop, steps, slow_s):
    shop.steer("rollback")
    write_query_order(shop.market, "1.2.0")
    replan(shop, {"steps": steps})
    failed = [f"n{n}" for n in range(20) if shop.resolve(f"n{n}")["active_version"] == "1.2.0"]
    shop.report(*(call(each, code="INTERNAL_ERROR", at=shop.clock.now - slow_s) for each in failed))
    shop.steer("rollback")
    assert texts(read(shop, PAGE), "#errors td")[:3] == ["INTERNAL_ERROR", str(len(failed)), "0"]


def test_at_zero_the_pages_say_who_still_gets_the_version(shop):
    replan(shop, {"always_canary": ["support"]})
    shop.steer("set", percent=0)
    for path, part in (
        (PAGE, ".share"),
        ("/rollouts", "#going"),
        ("/skills/query_order", ".canary"),
    ):
        assert "always_canary teams" in text(read(shop, path), part)
    assert "lowered to 0%" in text(read(shop, PAGE), ".ladder [aria-current]")


def test_lately_ended_is_in_the_order_of_the_ends(shop, market):
    market.skill("refund_order", "1.1.0", tier="L2")
    shop.publish()
    for name in ("refund_order", "query_order"):
        shop.tick(1)
        shop.steer("rollback", name)
    assert texts(read(shop, "/rollouts", "agent"), "#ended .name") == [
        "query_order",
        "refund_order",
    ]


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
    measures = {"correct": {"better": "higher"}, "tool_errors": "ignore"}
    replan(shop, {"steps": [{"percent": 50}], "window": "0s", "measures": measures})
    canary, others = on_canary(shop, "s", 40), {"steps": 4, "tokens": 9, "tool_errors": 0}
    shop.report(*(measure(f"s{n}", correct=f"s{n}" not in canary, **others) for n in range(40)))
    metrics = shop.get("/metrics").text
    labels = 'arm="canary",measure="steps",skill="query_order",version="1.1.0"'
    assert f"skillramp_rollout_measure_mean{{{labels}}} 4.0" in metrics
    shop.tick(1)
    page = read(shop, PAGE)
    arms = f"over {len(canary)} sessions", f"over {40 - len(canary)} sessions"
    assert texts(page, "[aria-label=Measures] tr")[1:] == [
        f"correct 0 {arms[0]}1 {arms[1]} mean higher is better named in the plan",
        f"steps 4 {arms[0]}4 {arms[1]} mean no: the plan does not name it",
        f"tokens 9 {arms[0]}9 {arms[1]} sum lower is better guards by default",
        f"tool_errors 0 {arms[0]}0 {arms[1]} sum no: the plan ignores it",
    ]
    assert texts(page, "figure.reached figcaption")[0].startswith("Harm · correct")
    assert "correct 为 false" in text(read(shop, PAGE, headers=CHINESE), ".lead")
