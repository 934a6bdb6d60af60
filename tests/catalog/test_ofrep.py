import json
import os
import subprocess
import zipfile
from collections import Counter

import pytest
from openfeature import api
from openfeature.evaluation_context import EvaluationContext

from skillramp import Client
from tests.support.catalog import QUICK_PLAN
from tests.support.programs import require
from tests.support.project import documented

FLAGS = "/ofrep/v1/evaluate/flags"


@pytest.fixture
def canary(catalog):
    market = catalog.market
    market.write("rollout/defaults.yaml", QUICK_PLAN)
    market.skill()
    market.skill("team_secret", tier="L2")
    market.skill("try_idea", tier="L1")
    catalog.publish()
    market.skill(version="1.1.0")
    catalog.publish()
    return catalog


@pytest.fixture
def flags(canary, url, token):
    """OpenFeature's own client, set up by the lines in the docs."""
    names = {"url": url, "token": token}
    exec(documented("python", "OFREPProvider"), names)
    assert names["version"] == canary.resolve("conversation-42")["active_version"]
    yield names["flags"]
    api.shutdown()


def evaluate(catalog, session, key="/query_order", by="agent", status=200, **context):
    context = {"targetingKey": session, **context}
    return catalog.post(FLAGS + key, by, status=status, context=context).json


def test_the_provider_and_the_client_agree_on_1000_sessions(canary, flags, url):
    sessions = [f"会话-{number}" for number in range(1000)]
    details = [flags.get_string_details("query_order", "?", EvaluationContext(s)) for s in sessions]
    # Another token, so that each side stores its sessions by itself.
    with Client(url, canary.secrets[canary.token("other")]) as client:
        ours = [client.session(each).active_version("query_order") for each in sessions]
    assert [each.value for each in details] == ours
    arms = Counter((each.variant, each.value, each.reason) for each in details)
    assert arms.keys() == {("stable", "1.0.0", "SPLIT"), ("canary", "1.1.0", "SPLIT")}
    assert min(arms.values()) > 450
    missing = flags.get_string_details("no_such", "fallback", EvaluationContext("a"))
    assert (missing.value, missing.error_code) == ("fallback", "FLAG_NOT_FOUND")


def test_a_session_keeps_its_version_until_a_rollback(canary):
    sessions = [f"s{number}" for number in range(20)]
    first = [evaluate(canary, each) for each in sessions]
    canary.steer("set", percent=99)
    assert [evaluate(canary, each) for each in sessions] == first
    revision = first[0]["metadata"]["revision"]
    assert [evaluate(canary, each, by=None, revision=revision) for each in sessions] == first
    canary.steer("rollback")
    assert {evaluate(canary, each)["value"] for each in sessions} == {"1.0.0"}


def test_bulk_lists_what_is_on_offer_to_the_caller_with_an_etag(canary):
    body = {"context": {"targetingKey": "a", "email": "ignored"}}
    assert [each["key"] for each in evaluate(canary, "a", "", None)["flags"]] == ["query_order"]
    answer = canary.post(FLAGS, "agent", **body)
    singles = [evaluate(canary, "a", key) for key in ("/query_order", "/team_secret")]
    assert answer.json["flags"] == singles
    again = {"json": body, "headers": {"If-None-Match": answer.headers["ETag"]}}
    canary.request("POST", FLAGS, "agent", status=304, **again)
    canary.steer("rollback")
    canary.request("POST", FLAGS, "agent", status=200, **again)


def test_each_way_to_be_wrong_has_its_code(canary):
    for key in ("team_secret", "try_idea", "no_such"):
        failure = evaluate(canary, "a", f"/{key}", None, 404)
        assert (failure["key"], failure["errorCode"]) == (key, "FLAG_NOT_FOUND")
    bodies = {
        "{": "PARSE_ERROR",
        "[]": "PARSE_ERROR",
        '{"context": {}}': "TARGETING_KEY_MISSING",
        '{"context": 1}': "INVALID_CONTEXT",
        '{"context": {"targetingKey": 7}}': "INVALID_CONTEXT",
        json.dumps({"context": {"targetingKey": "x" * 9999}}): "INVALID_CONTEXT",
    }
    for path in (FLAGS, f"{FLAGS}/query_order"):
        for body, code in bodies.items():
            assert canary.request("POST", path, data=body, status=400).json["errorCode"] == code


def test_the_curl_recipe_takes_part_in_a_canary(canary, url, token, tmp_path):
    require("curl")
    canary.steer("set", percent=99)
    env = os.environ | {"SKILLRAMP_URL": url, "SKILLRAMP_TOKEN": token}
    script = ["sh", "-ec", documented("sh", "targetingKey")]
    printed = subprocess.check_output(script, env=env, cwd=tmp_path, text=True)
    assert '"value":"1.1.0"' in printed
    assert "run.py" in zipfile.ZipFile(tmp_path / "query_order.zip").namelist()
    canary.tick()
    assert canary.status()["arms"]["canary"].items() >= {"sessions": 1, "failed": 1}.items()


def test_only_named_origins_may_call_it_from_a_browser(catalog, market):
    settings = {"anonymous": "none", "allowed_origins": ["https://App.example.com/"]}
    market.write("catalog/catalog.yaml", settings)
    market.skill()
    catalog.publish()

    def allowed(method, path, origin, by=None, status=200):
        body = {"context": {"targetingKey": "s"}}
        headers = {"Origin": origin}
        answer = catalog.request(method, path, by, status=status, headers=headers, json=body)
        assert "Access-Control-Allow-Credentials" not in answer.headers
        return answer.headers.get("Access-Control-Allow-Origin")

    flags, ours = "/ofrep/v1/evaluate/flags", "https://app.example.com"
    for origin, expected in ((ours, ours), (f"{ours}.example.org", None), ("null", None)):
        assert allowed("OPTIONS", flags, origin) == expected
        assert allowed("POST", flags, origin, "agent") == expected
        assert allowed("POST", f"{flags}/query_order", origin, status=401) == expected
    assert allowed("GET", "/api/v1/index", ours, "agent") is None
