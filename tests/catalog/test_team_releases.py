"""What was released for a team stays the team's when its skill, or one that names it, is L3."""

import io
import zipfile

import pytest

from skillramp.core.skill.archive import digest_of
from tests.catalog.site.shop import read, text
from tests.support.catalog import call
from tests.support.project import tree
from tests.support.watch import DAY, merge, sessions, until_a_step

FEED = "/.well-known/agent-skills"
PRIVATE = "only for commerce"


@pytest.fixture
def opened(catalog, market):
    """1.0.0 is L2 and stable, for commerce and support. 1.1.0 is L3 and a canary."""
    market.skill(tier="L2", teams=["support"], description=PRIVATE, code=f"# {PRIVATE}\n")
    catalog.publish()
    merge(catalog, "1.1.0")
    for team in ("support", "other"):
        catalog.token(team, "agent", [team])
    return catalog


def given(catalog, by, prefix):
    return {catalog.resolve(f"{prefix}{n}", by=by)["active_version"] for n in range(12)}


def public_version(catalog, prefix):
    """Returns what other teams get, after checking that nothing shows them the L2 release."""
    skill = "/skills/query_order"
    for by in (None, "other"):
        for path in ("/", skill, f"{skill}/compare", "/api/v1/snapshot", f"/api/v1{skill}"):
            assert PRIVATE not in catalog.get(path, by).text, path
        for path in (f"/api/v1{skill}/1.0.0/archive", f"{skill}/files?version=1.0.0"):
            catalog.get(path, by, status=404)
    (version,) = given(catalog, "other", prefix)
    follows = catalog.post("/api/v1/check-in", "other", follow=["query_order"]).json
    assert follows["resolved"] == {"query_order": ["query_order"] if version else []}
    in_feed = [each["url"] for each in catalog.get(f"{FEED}/index.json").json["skills"]]
    assert in_feed == ([f"query-order/{version}.zip"] if version else [])
    return version


@pytest.mark.both_databases
def test_other_teams_get_it_once_it_is_stable_and_keep_it_in_a_recheck(opened):
    assert public_version(opened, "canary") is None
    assert "still a team's own" in text(read(opened, "/skills/query_order"), ".note")
    assert given(opened, "support", "canary") == {"1.0.0", "1.1.0"}
    opened.get("/api/v1/skills/query_order/1.0.0/archive", "support")

    sessions(opened, 70)
    assert "promoted" in opened.tick(3 * DAY)[0]
    assert public_version(opened, "promoted") == "1.1.0"
    assert "re-checked" in until_a_step(opened, ["1.1.0"])
    assert public_version(opened, "recheck") == "1.1.0"
    opened.report(*(call(f"recheck{n}", version="1.1.0") for n in range(12)), by="other")
    status = opened.status()
    assert (status["left_out"], status["arms"]["canary"]["sessions"]) == ({"other_team": 12}, 0)

    opened.steer("set", percent=0)
    assert public_version(opened, "stopped") is None
    opened.steer("rollback")
    for running in ("canary", "promoted", "recheck"):
        assert public_version(opened, running) is None


def test_a_pin_does_not_publish_it(opened, market):
    opened.steer("promote")
    assert public_version(opened, "s") == "1.1.0"
    market.write("rollout/query_order.yaml", {"active_version": "1.0.0"})
    opened.publish()
    assert public_version(opened, "s") is None
    assert given(opened, "support", "s") == {"1.0.0"}


@pytest.mark.parametrize(
    "keys",
    [
        "fallback: team_secret\n",
        'status: deprecated\n"Replaced-By": "team_secret"  # since May\n',
        "fallback: # if it fails\n  >-\n  team_secret\n",
    ],
)
def test_a_public_skill_does_not_name_a_teams_skill(catalog, market, tmp_path, keys):
    def shown(by):
        skill = "/skills/query_order"
        paths = [skill, f"{skill}/files", f"{skill}/raw", f"{skill}/compare", "/api/v1/snapshot"]
        paths += [f"/api/v1{skill}", f"/api/v1{skill}/1.1.0"]
        return {path for path in paths if "team_secret" in catalog.get(path, by).text}

    def in_feed():
        [entry] = [
            e for e in catalog.get(f"{FEED}/index.json").json["skills"] if "query" in e["url"]
        ]
        archive = catalog.get(f"{FEED}/{entry['url']}").data
        assert entry["digest"] == digest_of(archive)
        return b"team_secret" in zipfile.ZipFile(io.BytesIO(archive)).read("skill.yaml")

    market.skill("team_secret")
    merge(catalog, "1.0.0", steps=[])
    manifest = market.root / market.skill(version="1.1.0") / "skill.yaml"
    manifest.write_text(manifest.read_text() + keys)
    catalog.publish()
    assert in_feed()
    market.skill("team_secret", "1.1.0", tier="L2")
    catalog.publish()
    assert (shown(None), len(shown("agent")), in_feed()) == (set(), 7, False)
    market.cli("export", tmp_path / "site")
    assert "team_secret" not in repr(tree(tmp_path / "site"))
