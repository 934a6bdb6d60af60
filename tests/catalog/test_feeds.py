import hashlib
import io
import json
import zipfile

import pytest

from tests.support.project import tree

SKILLS = "/.well-known/agent-skills"
PLUGINS = "/.claude-plugin"


@pytest.fixture
def mixed(catalog):
    """Of all these, only query_order 1.0.0 is public and stable."""
    market = catalog.market
    market.write(f"{market.skill()}/资料/{'长' * 60}.md", "文")
    market.skill("team_secret", tier="L2")
    market.skill("try_idea", tier="L1")
    market.skill("old_way", status="disabled")
    catalog.publish()
    market.skill(version="1.1.0")
    catalog.publish()
    return catalog


def listed(catalog):
    return [each["url"] for each in catalog.get(f"{SKILLS}/index.json").json["skills"]]


@pytest.mark.parametrize("by", [None, "operator"])
def test_only_stable_public_releases_whoever_asks(mixed, by):
    [skill] = mixed.get(f"{SKILLS}/index.json", by).json["skills"]
    archive = mixed.get(f"{SKILLS}/{skill['url']}", by).data
    assert skill["digest"] == f"sha256:{hashlib.sha256(archive).hexdigest()}"
    [plugin] = mixed.get(f"{PLUGINS}/marketplace.json", by).json["plugins"]
    assert (plugin["name"], plugin["version"]) == ("query-order", "1.0.0")
    for file in ("team-secret/1.0.0", "try-idea/1.0.0", "old-way/1.0.0", "query-order/1.1.0"):
        for feed in (SKILLS, PLUGINS):
            mixed.get(f"{feed}/{file}.zip", by, status=404)


def test_a_plugin_holds_its_skill_below_skills(mixed):
    [plugin] = mixed.get(f"{PLUGINS}/marketplace.json").json["plugins"]
    archive = mixed.get(plugin["source"]["url"].removeprefix("https://localhost")).data
    assert hashlib.sha256(archive).hexdigest() == plugin["source"]["sha256"]
    opened = zipfile.ZipFile(io.BytesIO(archive))
    about = json.loads(opened.read(".claude-plugin/plugin.json"))
    assert about == {name: plugin[name] for name in ("name", "version", "description", "author")}
    files = ("SKILL.md", "run.py", "skill.yaml", f"资料/{'长' * 60}.md")
    assert opened.namelist()[1:] == [f"skills/query-order/{name}" for name in files]


def test_it_follows_promotion_rollback_and_a_narrower_tier(mixed):
    mixed.steer("promote")
    assert listed(mixed) == ["query-order/1.1.0.zip"]
    mixed.steer("rollback")
    assert listed(mixed) == ["query-order/1.0.0.zip"]
    mixed.market.skill(version="1.2.0", tier="L2")
    mixed.publish()
    assert listed(mixed) == []
    mixed.get(f"{SKILLS}/query-order/1.0.0.zip", status=404)


def test_a_private_catalog_has_no_feeds(mixed):
    mixed.market.write("catalog/catalog.yaml", {"anonymous": "none"})
    mixed.publish()
    for path in (f"{SKILLS}/index.json", f"{PLUGINS}/query-order/1.0.0.zip"):
        mixed.get(path, status=401)
        mixed.get(path, "operator", status=404)


def test_npm_skills_adds_the_bytes_that_install_does(mixed, url, project, npm_client):
    folder, _ = npm_client("skills", "add", url, "-a", "claude-code", "codex", "-y")
    project.install("query_order")
    assert tree(folder / ".agents/skills") == tree(project.skills)
