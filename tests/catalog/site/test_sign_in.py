"""The session cookie, the check on forms, and a proxy in front."""

import httpx
import pytest
from bs4 import BeautifulSoup

from tests.catalog.site.shop import PAGES, read, text, write_first_versions, write_second_versions
from tests.support.catalog import Catalog
from tests.support.server import Server

PAUSE = "/rollouts/query_order/pause"


def csrf_of(html):
    return BeautifulSoup(html, "html.parser").select_one("[name=csrf_token]")["value"]


def sign_in(browser, token, **fields):
    data = {"csrf_token": csrf_of(browser.get("/sign-in").text), "token": token} | fields
    return browser.post("/sign-in", data=data)


@pytest.fixture
def operator(shop):
    browser = shop.app.test_client()
    sign_in(browser, f" {shop.secrets[shop.token('ada', 'operator')]}\r\n")
    return browser


@pytest.mark.lowest_versions
def test_a_form_needs_its_own_sessions_csrf_token(shop, operator):
    anothers = csrf_of(shop.app.test_client().get("/sign-in").text)
    for data in ({}, {"csrf_token": "x"}, {"csrf_token": anothers}):
        assert operator.post(PAUSE, data=data).status_code == 400
    assert operator.post(f"/api/v1{PAUSE}").status_code == 401
    assert shop.status()["state"] == "running"

    operator.post(PAUSE, data={"csrf_token": csrf_of(operator.get("/").text)})
    assert shop.status()["reason"].endswith("paused at 50%: asked for by ada")


def test_every_form_that_posts_is_checked(window):
    browser = window.app.test_client()
    window.token("bo", "operator")
    sign_in(browser, window.secrets["bo"])
    forms = {
        form["action"]: form.select("[name=csrf_token]")
        for path in PAGES
        for form in BeautifulSoup(browser.get(path).text, "html.parser").select("form[method=post]")
    }
    assert len(forms) == 10
    for action, fields in forms.items():
        assert fields, action
        assert "came from another site" in browser.post(action).text, action


def test_signing_out_or_revoking_the_token_ends_the_session(shop, operator):
    operator.post("/sign-out", data={"csrf_token": csrf_of(operator.get("/").text)})
    assert operator.get("/operations").status_code == 401

    sign_in(operator, shop.secrets["ada"])
    assert operator.get("/operations").status_code == 200
    shop.request("DELETE", "/api/v1/tokens/ada", "operator")
    assert operator.get("/operations").status_code == 401
    assert "has been revoked" in sign_in(operator, shop.secrets["ada"]).text


@pytest.mark.both_databases
def test_a_copied_cookie_works_on_every_node_until_the_sign_out(catalog, market):
    browser, other_node = catalog.app.test_client(), Catalog(market, catalog.url)
    answer = sign_in(browser, catalog.secrets[catalog.token("ada", "operator")])
    other_node.node.watcher.expire()
    other_node.http.set_cookie(*answer.headers["Set-Cookie"].partition(";")[0].split("=", 1))

    other_node.get("/operations")
    browser.post("/sign-out", data={"csrf_token": csrf_of(browser.get("/operations").text)})
    other_node.get("/operations", status=401)
    other_node.store.close()


def test_signing_out_in_a_second_tab_is_no_error(operator):
    form = {"csrf_token": csrf_of(operator.get("/").text)}
    assert [operator.post("/sign-out", data=form).status_code for _ in range(2)] == [303, 303]


def test_two_catalogs_on_one_host_keep_their_own_cookies(catalog, market, tmp_path, listen):
    second = Catalog(market, f"sqlite:///{tmp_path}/second.db")
    urls = {listen(each.app): each for each in (catalog, second)}
    with httpx.Client() as browser:
        for url, each in urls.items():
            browser.base_url = url
            sign_in(browser, each.secrets[each.token("ada", "operator")])
        assert [browser.get(f"{url}/operations").status_code for url in urls] == [200, 200]
    second.store.close()


def test_a_wrong_token_is_told_why_and_is_not_echoed(catalog):
    catalog.token("brief", "reader", life_s=1)
    catalog.tick(2)
    for token, cause in (("skr_秘密", "not known here"), (catalog.secrets["brief"], "has expired")):
        answer = sign_in(catalog.app.test_client(), token)
        assert (answer.status_code, cause in answer.text, token in answer.text) == (
            401,
            True,
            False,
        )


@pytest.mark.parametrize(
    ("wanted", "given"),
    [
        ("/rollouts?page=1", "/rollouts?page=1"),
        ("https://example.com", "/"),
        ("//example.com", "/"),
        ("/\\example.com", "/"),
        ("/\t/example.com", "/"),
    ],
)
def test_signing_in_returns_only_to_this_site(window, wanted, given):
    answer = sign_in(window.app.test_client(), window.secrets["outsider"], next=wanted)
    assert answer.location == given


def test_a_closed_catalog_shows_a_visitor_only_the_way_in(catalog, market):
    market.write("catalog/catalog.yaml", {"title": "Secret plans", "anonymous": "none"})
    catalog.publish()
    page = read(catalog, "/rollouts", status=401)

    assert text(page, "h1") == "Sign in first"
    assert page.select_one("main a")["href"] == "/sign-in?next=/rollouts"
    for path in ("/", "/sign-in", "/nowhere"):
        html = catalog.get(path, status=None).text
        assert "Secret plans" not in html
        assert market.git("rev-parse", "HEAD")[:10] not in html


def test_behind_a_proxy_every_address_keeps_the_prefix(market, request):
    write_first_versions(market)
    market.commit()
    server = Server(market, "--behind-proxy")
    request.addfinalizer(server.stop)
    server.start()
    write_second_versions(market)
    server.publish()
    token = server.token("ada", "operator", ())
    forwarded = {"Prefix": "/tools/skills", "Proto": "https", "Host": "example.com"}
    headers = {f"X-Forwarded-{name}": value for name, value in forwarded.items()}

    with httpx.Client(base_url=server.url, headers=headers, timeout=30) as proxy:
        # A cookie jar would not send back a cookie meant for the public address.
        def keep_cookie(answer):
            if cookie := answer.headers.get("Set-Cookie"):
                proxy.headers["Cookie"] = cookie.partition(";")[0]

        proxy.event_hooks["response"].append(keep_cookie)
        answer = sign_in(proxy, token, next="/operations")
        pages = {path: proxy.get(path) for path in PAGES}

    assert answer.headers["Location"] == "/tools/skills/operations"
    flags = set(answer.headers["Set-Cookie"].split("; ")[1:])
    assert flags == {"Secure", "HttpOnly", "Path=/tools/skills", "SameSite=Lax"}
    assert pages["/operations"].status_code == 200
    assert "https://example.com/tools/skills" in pages["/skills/query_order"].text
    for path, page in pages.items():
        for tag in BeautifulSoup(page.text, "html.parser").select("[href], [src], [action]"):
            address = tag.get("href") or tag.get("src") or tag["action"]
            assert address.startswith(("/tools/skills/", "?", "#", "https://github.com/")), path
