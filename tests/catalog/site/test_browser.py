"""The site in headless Chromium."""

import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright
from werkzeug import Response

from skillramp.agent.credentials import find_credentials
from skillramp.catalog.sync.branch import Branch
from tests.catalog.site.shop import PAGES, write_first_versions, write_second_versions
from tests.support.catalog import call
from tests.support.programs import require
from tests.support.wsgi import Listener

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def chromium():
    program = require("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as it:
        yield it


@pytest.fixture
def visit(chromium):
    """Opens a tab. A script's error or a breach of the security policy fails the test."""
    contexts, errors = [], []

    def visit(url, **options):
        contexts.append(chromium.new_context(base_url=url, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        return page

    yield visit
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def served(server, market):
    write_first_versions(market)
    market.commit()
    server.start()
    write_second_versions(market)
    server.publish()
    return server


@pytest.fixture(scope="module")
def window_url(window):
    with closing(Listener(window.app)) as listener:
        yield listener.url


def test_a_record_keeps_the_spaces_of_its_parameters(visit, shop):
    shop.report(call("spaced", params={"order_id": "a   b"}))
    bearer = {"Authorization": f"Bearer {shop.secrets['agent']}"}
    with closing(Listener(shop.app)) as listener:
        page = visit(listener.url, extra_http_headers=bearer)
        page.goto("/skills/query_order/calls?session=spaced")
        page.click("td summary")
        assert page.locator("dd").last.inner_text() == '{"order_id": "a   b"}'


def sign_in(page, token):
    page.get_by_role("link", name="Sign in").click()
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def open_action(page, label):
    page.locator("summary", has_text=label).press("Enter")
    return page.locator("details[open]")


def test_from_a_search_to_a_rollback_without_javascript(visit, served):
    page = visit(served.url, java_script_enabled=False)
    page.goto("/")
    page.get_by_label("Search skills").fill("has my parcel shipped")
    page.keyboard.press("Enter")
    expect(page.locator(".skills li")).to_have_count(1)
    page.get_by_role("link", name="query_order").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("query_order 1.0.0")

    page.get_by_role("link", name="Compare with 1.0.0").click()
    expect(page.locator(".changes")).to_contain_text("parameters.region is new and required")
    page.get_by_label("From", exact=True).select_option("1.1.0")
    page.get_by_label("To", exact=True).select_option("1.0.0")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".changes")).to_contain_text("parameters.region is removed")

    page.get_by_role("link", name="Rollout", exact=True).click()
    sign_in(page, served.token("ada", "operator", ()))
    form = open_action(page, "Set the percent")
    form.get_by_label("Percent").fill("20")
    form.get_by_label("Reason").fill("a quiet evening")
    form.get_by_role("button").click()
    expect(page.locator(".share strong")).to_have_text("20%")
    assert served.status()["percent"] == 20

    open_action(page, "Roll back").get_by_label("Reason").fill("wrong totals")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_contain_text("rolled back at 20%: wrong totals (by ada)")
    assert served.status()["state"] == "rolled_back"


def test_a_rollout_updates_by_itself_and_spares_a_half_typed_reason(visit, served):
    page = visit(served.url)
    page.clock.install()
    page.goto("/rollouts/query_order")
    sign_in(page, served.token("ada", "operator", ()))
    page.wait_for_load_state()
    reason = open_action(page, "Roll back").get_by_label("Reason")
    reason.fill("half a tho")

    served.market.cli("rollout", "set", "query_order", "7")
    page.clock.fast_forward(3000)
    expect(page.locator(".share strong")).to_have_text("7%")
    expect(reason).to_have_value("half a tho")
    expect(reason).to_be_focused()

    served.stop()
    page.clock.fast_forward(3000)
    expect(page.get_by_role("status")).to_contain_text("stopped updating")


def test_a_person_signs_in_makes_a_token_and_signs_out(visit, catalog, url, provider, listen):
    web_app = listen(Response("<p>Another origin", mimetype="text/html"))
    settings = provider.settings() | {"allowed_origins": [web_app]}
    catalog.market.write("catalog/catalog.yaml", settings)
    catalog.market.skill("refund_order", tier="L2")
    catalog.market.skill("close_ticket", tier="L2", owner="support")
    catalog.publish()
    page = visit(url, viewport={"width": 375, "height": 700})
    page.route("https://**", lambda route: route.abort())  # the provider's page links to a CDN
    page.goto("/sign-in")
    page.get_by_role("link", name="Continue with your company account").click()
    page.locator("input[name=sub]").first.fill(provider.user("ada", "eng-commerce"))
    page.keyboard.press("Enter")
    expect(page.locator(".skills .name > a")).to_have_text(["refund_order"])

    page.get_by_role("link", name="Your tokens").click()
    page.get_by_label("Name").fill("laptop")
    page.keyboard.press("Enter")
    token = page.locator("#new-token code").first.inner_text().strip()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert Axe().run(page).violations_count == 0
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")

    page.goto(web_app)
    request = {
        "method": "POST",
        "headers": {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
        "body": '{"context": {"targetingKey": "s"}}',
    }
    fetch = "([url, request]) => fetch(url, request).then((answer) => answer.json())"
    found = page.evaluate(fetch, [f"{url}/ofrep/v1/evaluate/flags", request])
    assert [flag["key"] for flag in found["flags"]] == ["refund_order"]


def test_a_machine_without_a_browser_logs_in_and_nothing_is_pasted(
    visit, catalog, url, provider, tmp_path, monkeypatch
):
    catalog.market.write("catalog/catalog.yaml", provider.settings())
    catalog.market.skill("refund_order", tier="L2")
    catalog.publish()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    command = [sys.executable, "-m", "skillramp", "login", url, "--browser"]
    login = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    with login, ExitStack() as stack:
        stack.callback(login.kill)
        address = next(line.strip() for line in login.stdout if "/device" in line)
        page = visit(url, viewport={"width": 375, "height": 800})
        # The mock provider's page links a style sheet on another host.
        page.route(lambda other: not other.startswith("http://127.0.0.1"), lambda it: it.abort())
        page.goto(address)
        page.locator("input[name=sub]").first.fill(provider.user("ada", "eng-commerce"))
        page.keyboard.press("Enter")
        expect(page.locator(".request")).to_contain_text("ada@example.com")
        code = page.locator(".user-code").inner_text()
        assert Axe().run(page).violations_count == 0
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Approved")
        said = login.stdout.read()
        assert login.wait() == 0 and code in said and "skr_" not in said
    [card] = catalog.get("/api/v1/index", find_credentials().token).json["skills"]
    assert card["name"] == "refund_order"


def test_operations_updates_by_itself(visit, catalog, url):
    catalog.publish()
    token = catalog.secrets[catalog.token("eve", "auditor")]
    page = visit(url, extra_http_headers={"Authorization": f"Bearer {token}"})
    page.clock.install()
    page.goto("/operations")
    catalog.market.write("skills/shop/broken/skill.yaml", "name: [")
    catalog.publish()
    catalog.node.source = Branch(catalog.market.root, "gone")
    catalog.post("/api/v1/sync", "operator", status=503)
    catalog.node.watcher.expire()
    page.clock.run_for(3000)

    expect(page.locator("#refusals")).to_contain_text("skills/shop/broken")
    expect(page.locator("#history")).to_contain_text("skills/shop/broken")
    expect(page.get_by_text("The repository cannot be read.")).to_be_visible()


def test_a_snippet_is_copied(visit, window_url):
    page = visit(window_url, permissions=["clipboard-read", "clipboard-write"])
    page.goto("/skills/query_order")
    page.locator("aside").get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == f"SKILLRAMP_URL={window_url} skillramp install query_order"


def test_back_shows_the_filters_of_the_list_that_it_shows(visit, window_url):
    page = visit(window_url)
    page.goto("/")
    page.get_by_label("Tier").select_option("L1")
    page.get_by_label("Search skills").fill("count")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator(".skills li")).to_have_count(1)
    page.go_back()
    expect(page.locator(".skills li")).to_have_count(4)
    expect(page.get_by_label("Tier")).to_have_value("")
    expect(page.get_by_label("Search skills")).to_have_value("")


def test_a_long_name_leaves_its_table_in_view(visit, catalog, market, listen):
    name = "query_" + "w" * 58
    market.skill(name, parameters={"p" * 200: {"type": "string", "description": "A value."}})
    catalog.publish()
    catalog.report(call("a", name))
    page = visit(listen(catalog.app))
    for path in ("/insight", f"/skills/{name}"):
        page.goto(path)
        assert page.locator(".scroll").evaluate("e => e.scrollWidth <= e.clientWidth"), path


def test_a_phone_shows_parameters_and_the_worst_sessions_whole(visit, window, window_url):
    bearer = {"Authorization": f"Bearer {window.secrets['operator']}"}
    page = visit(window_url, viewport={"width": 375, "height": 800}, extra_http_headers=bearer)
    for path, name in (("skills", "Parameters"), ("rollouts", "The worst sessions")):
        page.goto(f"/{path}/query_order")
        table = page.get_by_role("group", name=name)
        assert table.evaluate("e => e.scrollWidth <= e.clientWidth"), name


@pytest.mark.parametrize(
    ("width", "scheme", "locale"), [(1280, "light", "en-US"), (375, "dark", "zh-CN")]
)
def test_every_page_is_accessible_and_fits(visit, window, window_url, width, scheme, locale):
    page = visit(
        window_url,
        viewport={"width": width, "height": 800},
        color_scheme=scheme,
        locale=locale,
        extra_http_headers={"Authorization": f"Bearer {window.secrets['operator']}"},
    )
    for path in PAGES:
        page.goto(path)
        page.evaluate("document.querySelector('details')?.setAttribute('open', '')")
        results = Axe().run(page)
        assert results.violations_count == 0, f"{path}\n{results.generate_report()}"
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path


def test_a_refresh_keeps_the_focus_on_the_same_button_and_escape_closes_a_form(visit, shop):
    with closing(Listener(shop.app)) as listener:
        page = visit(listener.url)
        page.clock.install()
        page.goto("/rollouts/query_order")
        sign_in(page, shop.secrets["operator"])
        page.wait_for_load_state()
        open_action(page, "Set the percent").get_by_label("Reason").focus()
        page.keyboard.press("Escape")
        expect(page.locator("details[open]")).to_have_count(0)
        expect(page.locator("summary", has_text="Set the percent")).to_be_focused()

        page.locator("summary", has_text="Pause").focus()
        shop.steer("promote")  # Roll back is now the first button, where Pause was
        page.clock.fast_forward(3000)
        expect(page.locator("#actions summary")).to_have_text(["Roll back"])
        expect(page.locator("#actions summary")).not_to_be_focused()
