"""Signing in through an OpenID provider, and the tokens that people make for themselves."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from bs4 import BeautifulSoup
from werkzeug import Response

from skillramp.core import limits
from tests.catalog.site.shop import text
from tests.catalog.site.test_sign_in import csrf_of
from tests.support.catalog import QUICK_PLAN, call
from tests.support.identity_provider import OpenIDCode
from tests.support.server import free_port


@pytest.fixture
def company(catalog, market, provider):
    market.write("catalog/catalog.yaml", provider.settings())
    market.skill("refund_order", tier="L2")
    market.skill("close_ticket", tier="L2", owner="support")
    catalog.publish()
    return catalog


def configure(catalog, settings):
    catalog.market.write("catalog/catalog.yaml", settings)
    assert catalog.publish().refused == []


def shown(answer, selector):
    return text(BeautifulSoup(answer.text, "html.parser"), selector)


def post(browser, path, **fields):
    return browser.post(path, data={"csrf_token": csrf_of(browser.get("/sign-in").text)} | fields)


def create_token(browser, **fields):
    usual = {"label": "laptop", "role": "agent", "days": "30", "teams": ["commerce"]}
    return post(browser, "/tokens", **usual | fields)


def new_token(browser, **fields):
    return shown(create_token(browser, **fields), "#new-token code")


def skills_of(answer):
    return [skill["name"] for skill in answer.json["skills"]]


@pytest.mark.lowest_versions
def test_groups_decide_what_a_person_sees_and_does(company, provider):
    engineer = provider.sign_in(company, provider.user("ada", "eng-commerce", "choir"))
    auditor = provider.sign_in(company, provider.user("eve", "security"))
    operator = provider.sign_in(company, provider.user("oli", "platform", "security"))
    yank = "/skills/refund_order/1.0.0/yank"

    assert skills_of(engineer.get("/api/v1/index")) == ["refund_order"]
    assert skills_of(auditor.get("/api/v1/index")) == ["close_ticket", "refund_order"]
    assert "none of your groups allows this" in engineer.get("/operations").text
    assert auditor.get("/operations").status_code == 200
    assert post(auditor, yank, reason="no").status_code == 403
    assert post(operator, yank, reason="leaks").status_code == 303
    assert auditor.get("/api/v1/audit").json["entries"][0]["actor"] == "oli@example.com"


def test_a_person_returns_to_the_page_they_wanted_on_this_site(company, provider):
    for wanted, given in (("/teams?page=1", "/teams?page=1"), ("//example.com", "/")):
        browser = company.app.test_client()
        back = provider.authorize(browser, provider.user("ada", "eng-commerce"), wanted)
        assert browser.get(back).location == given


def test_a_callback_works_once_and_only_in_the_browser_that_began_it(company, provider):
    browser, other = company.app.test_client(), company.app.test_client()
    back = provider.authorize(browser, provider.user("ada", "eng-commerce"))

    for who, url in ((other, back), (browser, back.replace("state=", "state=x"))):
        answer = who.get(url)
        assert (answer.status_code, "out of date" in shown(answer, "[role=alert]")) == (401, True)
        assert who.get("/tokens").status_code == 401
    assert [browser.get(back).status_code for _ in range(2)] == [303, 401]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"exp": 1_000_000_000}, "expired_token"),
        ({"aud": ["another-client"]}, "invalid_claim"),
        ({"iss": "https://id.example.com"}, "invalid_claim"),
    ],
)
def test_an_id_token_that_is_not_for_us_now_is_refused(
    company, provider, monkeypatch, change, code
):
    usual = OpenIDCode.get_client_claims
    monkeypatch.setattr(OpenIDCode, "get_client_claims", lambda *args: usual(*args) | change)
    browser = company.app.test_client()
    answer = browser.get(provider.authorize(browser, provider.user("ada", "platform")))

    assert (answer.status_code, code in shown(answer, "[role=alert]")) == (401, True)
    assert browser.get("/tokens").status_code == 401


def test_a_person_in_no_group_or_who_declines_is_told_so(company, provider):
    browser = company.app.test_client()
    answer = browser.get(provider.authorize(browser, provider.user("guest", "choir")))
    assert answer.status_code == 403
    assert "guest@example.com, but none of your groups" in shown(answer, "[role=alert]")

    answer = browser.get(provider.authorize(browser, "guest", action="deny"))
    assert "access_denied" in shown(answer, "[role=alert]")
    assert browser.get("/tokens").status_code == 401


def test_a_provider_that_is_down_leaves_tokens_working(company, provider):
    configure(company, provider.settings(issuer=f"http://127.0.0.1:{free_port()}"))
    assert "identity provider did not answer" in company.get("/sign-in/provider", status=503).text
    company.get("/operations", "operator")


def test_a_provider_that_hangs_holds_only_three_threads(company, provider, listen):
    arrived, release = threading.Semaphore(0), threading.Event()

    def hang(environ, start_response):
        arrived.release()
        release.wait(30)
        return Response('{"issuer": "https://id.example.com"}')(environ, start_response)

    def begin():
        return shown(company.app.test_client().get("/sign-in/provider"), "[role=alert]")

    configure(company, provider.settings(issuer=listen(hang)))
    with ThreadPoolExecutor(3) as pool:
        waiting = [pool.submit(begin) for _ in range(3)]
        assert all(arrived.acquire(timeout=30) for _ in waiting)
        refusal = begin()
        release.set()
    assert "still waiting" in refusal
    assert all("mismatching_issuer" in each.result() for each in waiting)


def test_claims_as_other_providers_write_them(company, provider):
    configure(company, provider.settings(issuer=f"{provider.url}/", groups_claim="roles"))
    claims = {"roles": "helpdesk", "email_verified": False, "preferred_username": "研发/小王"}
    browser = provider.sign_in(company, provider.user("wang", **claims))
    assert shown(browser.get("/"), ".who span") == "研发_小王"
    assert skills_of(browser.get("/api/v1/index")) == ["close_ticket"]


def test_a_sign_in_ends_after_twelve_hours_or_with_its_settings(company, provider):
    browser = provider.sign_in(company, provider.user("oli", "platform"))
    configure(company, provider.settings(operators=[]))
    assert browser.get("/operations").status_code == 401
    configure(company, provider.settings())
    assert browser.get("/operations").status_code == 200
    company.tick(12 * 3600)
    assert browser.get("/operations").status_code == 401


def test_a_person_makes_uses_and_revokes_a_token(company, provider):
    ada = provider.sign_in(company, provider.user("ada", "eng-commerce", "helpdesk"))
    bo = provider.sign_in(company, provider.user("bo", "eng-commerce"))
    token, name = new_token(ada), "ada@example.com:laptop"

    assert "no use recorded" in ada.get("/tokens").text
    assert skills_of(company.get("/api/v1/index", token)) == ["refund_order"]
    assert "just now" in shown(ada.get("/tokens"), "table")
    assert token not in ada.get("/tokens").text
    company.get("/tokens", token, status=403)  # a token cannot renew itself

    assert name not in bo.get("/tokens").text
    assert post(bo, "/tokens/revoke", name=name).status_code == 404
    assert post(ada, "/tokens/revoke", name=name).status_code == 303
    company.get("/api/v1/index", token, status=401)
    entries = company.get("/api/v1/audit", "operator").json["entries"]
    assert [e["actor"] for e in entries if name in e["text"]] == ["ada@example.com"] * 2

    token = new_token(ada, days="1")
    company.tick(86400)
    assert company.get("/api/v1/index", token, status=401).json["error"] == "this token is expired"


def test_a_token_gets_no_more_than_its_owner_has(company, provider):
    ada = provider.sign_in(company, provider.user("ada", "eng-commerce"))
    for fields, status, cause in (
        ({"teams": ["commerce", "support"]}, 409, "that your groups give you"),
        ({"role": "operator"}, 409, "that your groups give you"),
        *(({"days": days}, 400, "from 1 to 90") for days in ("91", "0", "", "nan", "1.5")),
        *(({"label": label}, 400, "1 to 32") for label in ("", "a/b", "x" * 33)),
    ):
        answer = create_token(ada, **fields)
        assert (answer.status_code, cause in shown(answer, "[role=alert]")) == (status, True)
    assert company.node.watcher.current().tokens == {}

    made = [
        create_token(ada, label=f"笔记本 {n}").status_code
        for n in range(limits.PERSONAL_TOKENS + 1)
    ]
    assert made == [200] * limits.PERSONAL_TOKENS + [409]


@pytest.mark.both_databases
def test_leaving_a_group_narrows_tokens_and_other_browsers_at_the_next_sign_in(company, provider):
    first = provider.sign_in(company, provider.user("ada", "eng-commerce", "helpdesk", "platform"))
    agent = new_token(first, teams=["commerce", "support"])
    operator = new_token(first, label="ops", role="operator")
    company.get("/api/v1/audit", operator)

    provider.sign_in(company, provider.user("ada", "helpdesk"))
    assert skills_of(company.get("/api/v1/index", agent)) == ["close_ticket"]
    assert "suspended" in company.get("/api/v1/audit", operator, status=401).json["error"]
    assert first.get("/operations").status_code == 403

    browser = company.app.test_client()
    assert browser.get(provider.authorize(browser, provider.user("ada"))).status_code == 403
    company.get("/api/v1/index", agent, status=401)


@pytest.mark.parametrize(("token_evidence", "counted"), [(False, 0), (True, 10)])
def test_the_settings_say_whether_reports_are_evidence(company, provider, token_evidence, counted):
    company.market.write("rollout/defaults.yaml", QUICK_PLAN)
    company.market.skill("refund_order", "1.1.0", tier="L2")
    configure(company, provider.settings(token_evidence=token_evidence))
    token = new_token(provider.sign_in(company, provider.user("ada", "eng-commerce")))

    company.report(*(call(f"s{n}", "refund_order") for n in range(10)), by=token)
    arms = company.status("refund_order")["arms"]
    assert arms["stable"]["sessions"] + arms["canary"]["sessions"] == counted
    assert sum(row["calls"] for row in company.get("/api/v1/report", token).json["rows"]) == 10


def test_visitors_are_kept_out_unless_the_settings_admit_them(company, provider):
    paths = ("/", "/insight", "/rollouts", "/teams", "/metrics", "/api/v1/index")
    visitor = company.app.test_client()
    assert {visitor.get(path).status_code for path in paths} == {401}
    configure(company, provider.settings() | {"anonymous": "read"})
    assert {visitor.get(path).status_code for path in paths} == {200}


def test_a_double_click_shows_the_one_token_that_it_made(company, provider):
    browser = provider.sign_in(company, provider.user("ada", "eng-commerce"))
    first, second = new_token(browser), new_token(browser)
    assert first == second
    assert create_token(browser, days="31").status_code == 409
    assert create_token(provider.sign_in(company, "ada")).status_code == 409
    company.clock.now += 60
    assert create_token(browser).status_code == 409
    post(browser, "/tokens/revoke", name="ada@example.com:laptop")
    assert new_token(browser) not in ("", first)


@pytest.mark.parametrize(
    ("claim", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["platform"]}}),
        ("resource_access.a.b.roles", {"resource_access": {"a.b": {"roles": ["platform"]}}}),
        ("https://example.com/groups", {"https://example.com/groups": ["platform"]}),
        (["hd", "email"], {"hd": "example.com", "email": "boss@example.com"}),
    ],
)
def test_groups_may_be_in_any_claim(company, provider, claim, claims):
    operators = ["platform", "boss@example.com"]
    configure(company, provider.settings(groups_claim=claim, operators=operators))
    browser = provider.sign_in(company, provider.user("ada", **claims))
    assert browser.get("/operations").status_code == 200


def test_a_refusal_names_its_cause_and_unknown_groups_change_no_token(company, provider):
    def refusal(**claims):
        browser = company.app.test_client()
        answer = browser.get(provider.authorize(browser, provider.user("ada", **claims)))
        return shown(answer, "[role=alert]")

    secret = new_token(provider.sign_in(company, provider.user("ada", "eng-commerce")))
    assert "too many groups" in refusal(groups=None, _claim_names={"groups": "src1"})
    company.get("/api/v1/index", headers={"Authorization": f"Bearer {secret}"})
    assert "sent no claim groups" in refusal(groups=None)
    configure(company, provider.settings(groups_claim="email", operators=["ada@example.com"]))
    assert "sent no claim email" in refusal(email_verified=False)
