"""Every route, as every kind of caller. A new route fails here until its rule is stated below."""

import re

import pytest

from tests.support.catalog import Catalog, call, feedback
from tests.support.market import Market

# Stated here a second time, so that loosening a route's rule takes two edits.
RULES = {
    "everyone": """
        api.healthz api.openapi api.push site.static site.sign_in_form site.sign_in site.sign_out
        site.go_to_provider site.return_from_provider site.device api.start_login api.poll_login
    """,
    "readers": """
        api.index api.snapshot api.terms api.card api.release api.archive api.session api.resolve
        api.evaluate_flag api.evaluate_flags api.open_rollouts api.rollout_status api.session_batch
        api.report api.list_records api.metrics api.check_in api.list_installations
        api.skill_feed api.feed_archive api.marketplace api.plugin_archive
        site.skills site.skill site.compare site.calls site.teams site.team site.contribute
        site.files site.raw_file site.sets api.list_sets
        site.rollouts site.rollout site.report site.spreadsheet
        api.list_feedback api.list_worst_sessions api.list_failures api.withdraw_failures
        site.feedback
    """,
    "agents": "api.share_failure api.events api.record_installations api.claim_key api.end_key",
    "people": "site.own_tokens site.create_own_token site.revoke_own_token site.decide_login",
    "auditors": """
        api.audit api.export_audit_csv api.export_audit_json api.list_tokens
        site.overview site.all_tokens site.plan
    """,
    "operators": """
        api.steer api.rollback api.yank api.sync api.create_token api.revoke_token
        api.promote api.set_percent site.steer site.yank
        api.freeze api.unfreeze site.freeze site.unfreeze
    """,
}
RULE_OF = {endpoint: rule for rule, endpoints in RULES.items() for endpoint in endpoints.split()}

# By a token's name: its role and teams. `commerce` owns every skill.
CALLERS = {
    None: ("anonymous", []),
    "outside_reader": ("reader", ["other"]),
    "outside_agent": ("agent", ["other"]),
    "reader": ("reader", ["commerce"]),
    "agent": ("agent", ["commerce"]),
    "auditor": ("auditor", []),
    "operator": ("operator", []),
}
OUTSIDERS = (None, "outside_reader", "outside_agent")
ROLES = {
    "everyone": {"anonymous", "reader", "agent", "auditor", "operator"},
    "readers": {"anonymous", "reader", "agent", "auditor", "operator"},
    "agents": {"agent"},
    "people": set(),  # no token is a person: see site/test_single_sign_on.py
    "auditors": {"auditor", "operator"},
    "operators": {"operator"},
}

FEEDS = ("api.skill_feed", "api.feed_archive", "api.marketplace", "api.plugin_archive")
FOR_OWNERS = ("api.list_worst_sessions", "api.list_failures", "site.feedback")
PUBLIC, HIDDEN, ABSENT = "lookup", "refundall", "refundany"
# Where `ask` is let in and gets no 200, as it sends no signature, no form and no order that fits.
ADMITTED = {
    "api.push": 403,
    "api.withdraw_failures": 404,
    "site.sign_out": 303,
    **dict.fromkeys(("site.yank", "site.unfreeze"), 303),
    **dict.fromkeys(("api.freeze", "site.freeze"), 400),
    "site.device": 303,
    "api.start_login": 404,
    **dict.fromkeys(("site.go_to_provider", "site.return_from_provider", "api.revoke_token"), 404),
    **dict.fromkeys(("api.create_token", "api.promote", "api.set_percent"), 400),
    **dict.fromkeys(("api.claim_key", "api.end_key"), 400),
    **dict.fromkeys(("api.steer", "api.rollback", "api.yank", "site.steer"), 409),
}


def opened(folder, anonymous="read"):
    market = Market(folder / "market")
    teams = {"commerce": {}, "other": {}}
    settings = {"teams": teams, "anonymous": anonymous, "capture": "payloads"}
    market.write("catalog/catalog.yaml", settings | {"sets": {"all": [PUBLIC, HIDDEN]}})
    market.skill(PUBLIC)
    catalog = Catalog(market, f"sqlite:///{folder}/db")
    catalog.publish()
    for name, (role, teams) in CALLERS.items():
        if name:
            catalog.token(name, role, teams)
    catalog.report(call("s", PUBLIC))
    return catalog


def add_hidden_skill(catalog):
    """With a rollout that has ended, one that runs, and every kind of event."""
    for version in ("1.0.0", "1.1.0", "1.2.0"):
        catalog.market.skill(HIDDEN, version, tier="L2", domain="vault", tags=["clandestine"])
        catalog.publish()
    offered = [{"name": HIDDEN, "version": "1.0.0", "score": 1}]
    route = {"id": "r", "type": "route", "session": "h", "offered": offered, "request": "hush"}
    events = (route, call("h", HIDDEN, code="TIMEOUT"), feedback("h", False, HIDDEN))
    assert catalog.report(*events)["accepted"] == 3
    catalog.tick()


@pytest.fixture(scope="module", params=["read", "none"])
def walked(request, tmp_path_factory):
    catalog = opened(tmp_path_factory.mktemp("access"), request.param)
    add_hidden_skill(catalog)
    catalog.is_closed = request.param == "none"
    yield catalog
    catalog.store.close()


def ask(catalog, endpoint, caller, skill=PUBLIC):
    """A well-formed request about `skill`. An order is one that the state refuses."""
    (rule,) = catalog.app.url_map.iter_rules(endpoint)
    (method,) = rule.methods - {"HEAD", "OPTIONS"}
    parts = {
        "name": skill,
        "key": skill,
        "version": "1.0.0",
        "file": "site.css",
        "action": "approve",
    }
    parts |= {"site.team": {"name": "commerce"}, "site.yank": {"action": "unyank"}}.get(
        endpoint, {}
    )
    path = catalog.app.url_map.bind("").build(endpoint, {n: parts[n] for n in rule.arguments})
    context = {"context": {"targetingKey": "s"}}
    body = {
        "api.terms": {"digests": []},
        "api.session": {"session": "s"},
        "api.session_batch": {"revisions": {"s": ""}},
        "api.resolve": {"session": "s", "skill": skill},
        "api.events": {"events": [call("s", skill, id="again")]},
        "api.evaluate_flag": context,
        "api.evaluate_flags": context,
        "api.poll_login": {"device_code": "none"},
        "api.yank": {"undo": True},
        "api.share_failure": {"session": "s", "version": "1.0.0", "prompt": "Hi", "reason": "Rude"},
        "api.withdraw_failures": {"id": "none"},
        "api.check_in": {"session": "s", "follow": [skill]},
        "api.record_installations": {
            "folder": "f",
            "skills": [{"name": skill, "version": "1.0.0"}],
        },
    }.get(endpoint, {})
    query = {
        "api.list_records": {"skill": skill},
        "api.audit": {"skill": skill},
        "api.list_installations": {"skill": skill},
    }.get(endpoint, {})
    with catalog.request(
        method, path, caller, status=None, json=body, query_string=query
    ) as answer:
        return answer.status_code, answer.data.decode("latin-1")


def test_every_route_has_the_rule_stated_here(walked):
    views = walked.app.view_functions
    assert {name: getattr(view, "audience", None) for name, view in views.items()} == RULE_OF


def test_a_route_without_a_rule_answers_nobody(catalog):
    catalog.app.add_url_rule("/forgotten", view_func=lambda: "open")
    catalog.get("/forgotten", "operator", status=403)


@pytest.mark.parametrize("caller", CALLERS)
def test_each_route_admits_whom_its_rule_names(walked, caller):
    role = CALLERS[caller][0]
    for endpoint, rule in RULE_OF.items():
        status, _ = ask(walked, endpoint, caller)
        shut_out = walked.is_closed and role == "anonymous" and rule != "everyone"
        if shut_out or role not in ROLES[rule]:
            assert status == (403 if caller else 401), endpoint
        elif endpoint == "site.sign_in":  # the form lacks a token, and a visitor's also its cookie
            assert status == (401 if caller else 400)
        elif endpoint in FOR_OWNERS and caller in OUTSIDERS:
            assert status == 403, endpoint
        elif endpoint in FEEDS and walked.is_closed:
            assert status == 404, endpoint
        else:
            assert status == ADMITTED.get(endpoint, 200), endpoint


@pytest.mark.parametrize("caller", OUTSIDERS)
def test_a_hidden_skill_is_answered_like_one_that_never_existed(walked, caller):
    for endpoint in RULE_OF:
        status, hidden = ask(walked, endpoint, caller, HIDDEN)
        expected, absent = ask(walked, endpoint, caller, ABSENT)
        assert status == expected, endpoint
        assert steady(hidden.replace(HIDDEN, ABSENT)) == steady(absent), endpoint


@pytest.mark.parametrize("caller", ["reader", "agent", "auditor", "operator"])
def test_its_own_team_auditors_and_operators_see_it(walked, caller):
    lists = ("site.skills", "site.rollouts", "site.report", "site.spreadsheet", "site.team")
    lists += ("api.index", "api.snapshot", "api.open_rollouts", "api.report", "api.metrics")
    for endpoint in (*lists, "site.skill", "site.rollout", "site.calls", "api.card"):
        status, answer = ask(walked, endpoint, caller, HIDDEN)
        assert (status, HIDDEN in answer) == (200, True), endpoint
    for endpoint in FEEDS:
        status, answer = ask(walked, endpoint, caller, HIDDEN)
        if walked.is_closed or "archive" in endpoint:
            assert status == 404, endpoint
        else:
            assert (status, PUBLIC in answer, HIDDEN in answer) == (200, True, False), endpoint


def test_an_auditor_reads_every_record_and_no_payload_even_with_the_owners_team(walked):
    walked.token("auditor of commerce", "auditor", ["commerce"])
    for path in ("/api/v1/records", "/api/v1/records?type=route"):
        everything = walked.get(path, "operator").json["records"]
        for caller in ("auditor", "auditor of commerce"):
            found = walked.get(path, caller).json["records"]
            assert [each["id"] for each in found] == [each["id"] for each in everything]
    assert "hush" in walked.get("/api/v1/records?type=route", "operator").text
    for endpoint in RULE_OF:
        assert "hush" not in ask(walked, endpoint, "auditor of commerce", HIDDEN)[1], endpoint
    assert "hush" not in walked.get("/api/v1/records?type=route", "auditor of commerce").text


def test_a_hidden_skill_changes_no_page_count_or_metric_for_others(tmp_path):
    catalog = opened(tmp_path)
    searches = [f"{path}?q={word}" for path in ("/", "/api/v1/index") for word in ("refund", "ask")]
    filters = ["/?tag=clandestine", "/?domain=vault", "/?tier=L2", "/api/v1/records?type=route"]

    def everything():
        answers = {}
        for caller in OUTSIDERS:
            for endpoint in sorted(RULE_OF.keys() - {"api.events", "api.record_installations"}):
                answers[caller, endpoint] = steady(ask(catalog, endpoint, caller)[1])
            for path in (*searches, *filters):
                answers[caller, path] = steady(catalog.get(path, caller, status=None).text)
        return answers

    before = everything()
    add_hidden_skill(catalog)
    for asked, answer in everything().items():
        assert answer == before[asked], asked
    catalog.store.close()


def steady(answer):
    """Without what moves for everyone: the commit, revisions, a form's token, the load."""
    moving = r'<span id="synced".*|csrf_token" .*|\nprocess_.*|"revisions":{.*?}'
    moving += r'|"(revision|fingerprint)":"\w+"'
    return re.sub(moving, "", answer)
