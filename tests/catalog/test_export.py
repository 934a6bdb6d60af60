import hashlib
import json
from urllib.parse import unquote, urlsplit

import pytest
import skills_ref
import yaml
from bs4 import BeautifulSoup
from playwright.sync_api import expect, sync_playwright
from werkzeug.exceptions import NotFound
from werkzeug.middleware.shared_data import SharedDataMiddleware

from tests.support.engineer import write_instructions
from tests.support.programs import require
from tests.support.project import tree
from tests.support.watch import merge, promote, until_a_step

URL = "https://acme.example/skills"


@pytest.fixture
def site(market, tmp_path):
    """Where to export a market with a skill of each tier."""
    market.skill(keywords=["parcel"])
    market.skill("查询物流", description="<script>alert(1)</script>")
    market.skill("team_secret", tier="L2")
    market.skill("try_idea", tier="L1", code="UNREVIEWED = 1\n")
    market.commit()
    return tmp_path / "out/site"


def page(file):
    return BeautifulSoup(file.read_bytes(), "html.parser")


def test_it_holds_what_a_visitor_may_see_and_nothing_that_needs_a_server(market, site):
    market.git("remote", "add", "origin", "https://me:hunter2@github.com/acme/skills.git")
    market.skill("not_committed")
    done = market.cli("export", site, "--url", URL)
    assert "follows Git" in done.stdout
    assert "even one that is a canary, rolled back or yanked" in done.stderr
    assert not (market.root / ".skillramp").exists()
    everything = repr(tree(site))
    for absent in ("team_secret", "team-secret", "UNREVIEWED", "hunter2", "not_committed"):
        assert absent not in everything
    pages = list(site.rglob("*.html"))
    assert {file.parent.name for file in pages} == {"site", "query_order", "查询物流", "try_idea"}
    for file in pages:
        shown = page(file)
        assert ("跟随 Git" if "zh" in file.name else "follows Git") in shown.text
        assert not shown.select("form, script:not([src])")
        for untrue in ("localhost", "Sign in", "skillramp install", " days", "just now"):
            assert untrue not in shown.text
        for tag in shown.select("[href], [src]"):
            link = urlsplit(tag.get("href") or tag["src"])
            assert link.scheme or (file.parent / unquote(link.path)).exists(), tag
    assert f"skills add {URL} -s query-order" in page(site / "skills/query_order/index.html").text


def test_plugins_are_archives_with_an_address_and_folders_without(market, site):
    def source():
        return json.loads((site / ".claude-plugin/marketplace.json").read_text())["plugins"][0][
            "source"
        ]

    market.cli("export", site)
    assert skills_ref.validate(site / source() / "skills/query-order") == []
    market.cli("export", site, "--url", f"{URL}/")
    archive = site / source()["url"].removeprefix(f"{URL}/")
    assert hashlib.sha256(archive.read_bytes()).hexdigest() == source()["sha256"]
    assert not (site / "plugins").exists()


def test_it_follows_git_and_replaces_only_its_own_files(market, site):
    market.cli("export", site)
    (site / "CNAME").write_text("skills.example")
    market.skill(version="1.1.0")
    market.skill("查询物流", "1.1.0", tier="L2")
    market.commit()
    assert market.json("export", site)["skills"] == ["query_order@1.1.0"]
    assert "查询物流" not in repr(tree(site))
    assert (site / "CNAME").exists()
    market.write("rollout/query_order.yaml", {"stable": "1.0.0"})
    market.commit()
    assert market.json("export", site)["skills"] == ["query_order@1.0.0"]
    assert "trial" not in page(site / "skills/query_order/index.html").text


def exported(market, site, **env):
    """Returns the version of query_order that the pages and both feeds have, if any."""
    names = json.loads(market.cli("export", site, "--json", env=env).stdout)["skills"]
    versions = [name.partition("@")[2] for name in names if name.startswith("query_order@")]
    assert [file.stem for file in site.glob(".well-known/*/query-order/*.zip")] == versions
    plugins = site.glob("plugins/query-order/.claude-plugin/plugin.json")
    assert [json.loads(file.read_text())["version"] for file in plugins] == versions
    shown = page(site / "skills/query_order/index.html")
    assert "that were stable when it was made" in shown.footer.text
    assert versions == [each.text for each in shown.select("h1 .version") if shown.aside.pre]
    return versions[0] if versions else None


def test_with_a_database_it_has_what_is_stable(market, site):
    def release(version):
        market.skill(version=version)
        market.commit()
        market.cli("sync")

    release("1.0.0")
    release("1.1.0")
    assert exported(market, site) == "1.0.0"
    market.cli("rollout", "rollback", "query_order")
    assert exported(market, site) == "1.0.0"
    release("1.2.0")
    market.cli("rollout", "promote", "query_order", "--reason=urgent")
    assert exported(market, site) == "1.2.0"

    market.write("rollout/query_order.yaml", {"active_version": "1.0.0"})
    release("1.2.0")
    assert exported(market, site) == "1.0.0"
    market.cli("yank", "query_order", "1.0.0", "--reason=it leaks")
    assert exported(market, site) == "1.2.0"
    assert "it leaks" in page(site / "skills/query_order/index.html").select_one(".versions").text
    market.cli("yank", "query_order", "1.2.0", "--reason=so does this")
    assert exported(market, site) is None


def test_it_asks_a_catalog_and_fails_rather_than_guess(catalog, market, url, tmp_path):
    site = tmp_path / "site"
    promote(catalog)
    assert exported(market, site, SKILLRAMP_URL=url) == "1.1.0"
    assert "re-checked" in until_a_step(catalog, ["1.1.0"])
    assert exported(market, site, SKILLRAMP_URL=url) == "1.0.0"

    market.skill("not_synced")
    market.commit()
    done = market.cli("export", site, env={"SKILLRAMP_URL": url})
    assert "has not published not_synced" in done.stderr
    assert "with 1 public skill in" in done.stdout

    merge(catalog, "1.2.0", steps=[])
    market.git("reset", "--hard", "HEAD~1")
    before = tree(site)
    failed = market.cli("export", site, env={"SKILLRAMP_URL": url}, exit_code=1)
    assert "stable query_order 1.2.0 is not in this checkout" in failed.stderr
    market.cli("export", site, env={"SKILLRAMP_URL": f"{url}/elsewhere"}, exit_code=2)
    assert tree(site) == before


def test_refusals_write_nothing(market, site):
    before = tree(market.root)
    assert "not from an earlier export" in market.cli("export", ".", exit_code=1).stderr
    assert "is a file" in market.cli("export", ".gitignore", exit_code=1).stderr
    assert tree(market.root) == before
    for url in ("http://acme.example", "https://me:hunter2@acme.example", "acme.example"):
        assert "hunter2" not in market.cli("export", site, "--url", url, exit_code=2).stderr
    for text, said in (("anonymous: none", "`anonymous: read`"), ("title: [", "catalog.yaml:")):
        market.write("catalog/catalog.yaml", text)
        market.commit()
        assert said in market.cli("export", site, exit_code=1).stderr
    assert not site.parent.exists()


def test_npm_skills_adds_from_it_below_a_path(market, site, listen, npm_client):
    market.cli("export", site)
    url = listen(SharedDataMiddleware(NotFound(), {"/acme": str(site)}))
    folder, _ = npm_client("skills", "add", f"{url}/acme", "-s", "query-order", "-a", "codex", "-y")
    added = tree(folder / ".agents/skills")
    assert added == tree(site / "plugins/query-order/skills")


def test_one_page_lists_every_skill_and_a_browser_searches_it(market, site, listen):
    for number in range(25):
        market.skill(f"count_{number}")
    write_instructions(market, "count_0", body="Melt, run or pivot a currency. 数据透视表")
    write_instructions(market, "count_1", body="A zebra crossing.", tier="L1")
    market.commit()
    market.cli("export", site)
    url = listen(SharedDataMiddleware(NotFound(), {"/acme": str(site)}))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"))
        tab = browser.new_page()
        tab.goto((site / "index.html").as_uri())
        rows = tab.locator(".skills > li:visible")
        expect(rows).to_have_count(28)
        tab.get_by_role("searchbox").fill("zebra")
        expect(tab.get_by_text("No skill fits")).to_be_visible()
        for text, name in {
            "parcel": "query_order",  # only a keyword
            "track my parcels": "query_order",
            "where is my parc": "query_order",
            "I am running some melted, pivoting currencies": "count_0",
            "帮我做透视表": "count_0",
        }.items():
            tab.get_by_role("searchbox").fill(text)
            expect(rows.get_by_role("link").first).to_have_text(name)
            expect(rows).to_have_count(1)
        tab.get_by_role("searchbox").fill("count 17")
        expect(rows.first).to_contain_text("count_17")
        tab.get_by_role("searchbox").fill("")
        expect(rows).to_have_count(28)
        tab.get_by_role("searchbox").fill("QUERY-order")
        expect(rows).to_have_count(1)
        rows.get_by_role("link").first.click()
        expect(tab.locator("h1")).to_contain_text("query_order")

        tab.goto(f"{url}/acme/index.html")
        tab.get_by_role("link", name="中文").click()
        tab.get_by_role("link", name="query_order").click()
        expect(tab.locator("aside h2").first).to_have_text("安装")
        expect(tab.locator("aside pre")).to_have_text(f"npx skills add {url}/acme -s query-order")


def test_the_pages_workflow_is_written_only_when_asked_and_ships_stable(catalog, url, market, site):
    catalog.node.sync()
    merge(catalog, "1.1.0")
    engine, file = f"https://example.com/s.git@{'a' * 40}", ".github/workflows/pages.yml"
    assert file not in market.json("init", "--engine", engine)["written"]
    assert market.json("init", "--pages", "--engine", engine)["written"] == [file]
    workflow = yaml.safe_load((market.root / file).read_text())
    assert workflow["env"]["ENGINE"] == f"git+{engine}"
    *_, exporting, uploading = workflow["jobs"]["export"]["steps"]
    command = exporting["run"].replace("$RUNNER_TEMP", str(site.parent)).replace("$ADDRESS", URL)
    assert exporting["env"]["SKILLRAMP_URL"] == "${{ vars.SKILLRAMP_URL }}"
    market.cli(*command.replace('"', "").split()[1:], env={"SKILLRAMP_URL": url})
    uploaded = site.parent / uploading["with"]["path"].removeprefix("${{ runner.temp }}/")
    assert "query-order/1.0.0.zip" in (uploaded / ".well-known/agent-skills/index.json").read_text()
