import gzip
import hashlib
import io
import zipfile

import pytest

from tests.support.catalog import Catalog, call


@pytest.fixture
def tiers(catalog, market):
    market.skill(keywords=["物流"])
    market.skill("refund_order", tier="L2", teams=["support"])
    market.skill("try_idea", tier="L1")
    market.skill("list_orders", status="deprecated", replaced_by="refund_order")
    catalog.publish()
    catalog.token("support", teams=["support"])
    catalog.token("other", teams=["other"])
    return catalog


def index(catalog, by=None, query=""):
    found = catalog.get(f"/api/v1/index{query}", by).json["skills"]
    return {each["name"]: each["active_version"] for each in found}


@pytest.mark.parametrize("caller", ["agent", "support", "operator"])
def test_an_l2_skill_is_for_its_teams_and_operators(tiers, caller):
    assert index(tiers, caller)["refund_order"] == "1.0.0"
    assert tiers.resolve("a", "refund_order", caller)["active_version"] == "1.0.0"


@pytest.mark.parametrize("caller", [None, "other"])
def test_to_others_it_is_as_absent_as_a_skill_that_never_was(tiers, caller):
    for path in ("skills/{}", "skills/{}/1.0.0", "skills/{}/1.0.0/archive", "rollouts/{}"):
        hidden, absent = (
            tiers.get(f"/api/v1/{path.format(name)}", caller, status=404).text.replace(name, "")
            for name in ("refund_order", "no_such")
        )
        assert hidden == absent
    tiers.post("/api/v1/resolve", caller, session="a", skill="refund_order", status=404)
    for path in ("index", "index?q=refund+order", "snapshot", "skills/list_orders"):
        assert "refund_order" not in tiers.get(f"/api/v1/{path}", caller).text


def test_an_l1_skill_is_listed_and_never_offered(tiers):
    assert index(tiers, "agent", "?tier=l1") == {"try_idea": None}
    assert tiers.resolve("a", "try_idea")["active_version"] is None
    assert "try_idea" not in tiers.get("/api/v1/snapshot", "agent").json["skills"]
    tiers.get("/api/v1/skills/try_idea/1.0.0/archive", "agent", status=404)


def test_the_tips_tier_covers_earlier_versions_at_once(tiers, market):
    market.skill(version="1.1.0", tier="L2")
    tiers.publish()
    tiers.get("/api/v1/skills/query_order/1.0.0/archive", status=404)


def test_search(tiers):
    assert list(index(tiers, query="?q=查物流")) == ["query_order"]
    assert index(tiers, query="?q=zebra") == {}
    assert "L1, L2, L3" in tiers.get("/api/v1/index?tier=L9", status=400).json["error"]


def test_the_index_is_compressed_and_answers_304_until_it_changes(tiers, market):
    first = tiers.get("/api/v1/index", headers={"Accept-Encoding": "gzip"})
    assert gzip.decompress(first.data) == tiers.get("/api/v1/index").data
    again = {"If-None-Match": first.headers["ETag"]}
    market.write("skills/shop/query_order/README.md", "Only words for people.")
    tiers.publish()
    tiers.get("/api/v1/index", headers=again, status=304)
    market.skill("draw_chart")
    tiers.publish()
    tiers.get("/api/v1/index", headers=again, status=200)


def test_an_archive_has_its_digest_and_no_tests(tiers, market):
    market.skill(version="1.1.0")
    market.write("skills/shop/query_order/tests/case.json", [])
    tiers.publish()
    archive = tiers.get("/api/v1/skills/query-order/1.1.0/archive").data
    digest = tiers.get("/api/v1/skills/query_order/1.1.0").json["digest"]
    assert digest == f"sha256:{hashlib.sha256(archive).hexdigest()}"
    assert zipfile.ZipFile(io.BytesIO(archive)).namelist() == ["run.py", "skill.yaml"]


def test_anonymous_none_keeps_visitors_out(tiers, market):
    market.write("catalog/catalog.yaml", "anonymous: none")
    tiers.publish()
    tiers.get("/api/v1/index", status=401)
    tiers.get("/healthz")


def test_a_token_that_is_wrong_expired_or_revoked_is_told_which(tiers):
    tiers.token("brief", life_s=60)
    tiers.get("/api/v1/index", "brief")
    tiers.clock.now += 60
    tiers.request("DELETE", "/api/v1/tokens/other", "operator")
    said = [tiers.get("/api/v1/index", by, status=401).json for by in ("typo", "brief", "other")]
    assert [each["error"].removeprefix("this token is ") for each in said] == [
        "not known here",
        "expired",
        "revoked",
    ]


def test_nothing_is_served_before_the_first_sync(catalog):
    for path in ("/healthz", "/api/v1/snapshot"):
        assert "first sync" in catalog.get(path, status=503).json["error"]


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"\xff", b'{"session": 1}', b'{"a":' * 100_000, b'{"skill": "\xff"}'],
    ids=lambda body: repr(body[:20]),
)
def test_a_broken_body_is_a_400(tiers, body):
    assert tiers.request("POST", "/api/v1/resolve", data=body, status=400).json["error"]


def test_limits_of_size_and_rate(tiers, market):
    tiers.post("/api/v1/events", "agent", events=[call("a")] * 1001, status=413)
    tiers.request("POST", "/api/v1/events", "agent", data=bytes(5 << 20), status=413)
    strict = Catalog(market, tiers.url, rate_limit=2)
    strict.secrets = tiers.secrets
    answers = [strict.get("/api/v1/index", by, status=None) for by in ["agent"] * 3 + ["other"]]
    assert [answer.status_code for answer in answers] == [200, 200, 429, 200]
    assert answers[2].headers["Retry-After"] == "60"
    strict.clock.now += 60
    strict.get("/api/v1/index", "agent", status=200)
