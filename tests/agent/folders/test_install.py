import json
import shutil

import pytest

from tests.support.project import Project, tree


def release(catalog, *versions, then="promote", **keys):
    for version in versions:
        catalog.market.skill(version=version, **keys)
        catalog.publish()
        if then and catalog.status()["canary"] == version:
            catalog.steer(then)


def yank(catalog, version):
    catalog.post(f"/api/v1/skills/query_order/{version}/yank", "operator", reason="It leaks.")


@pytest.fixture
def installed(catalog, project):
    release(catalog, "1.0.0")
    assert "no part in canaries" in project.install("Query-Order").stdout
    return project


def test_a_lock_restores_the_same_bytes_after_a_promotion(catalog, installed, tmp_path):
    release(catalog, "1.1.0", code="def run(params):\n    return {'new': True}\n")
    assert catalog.status()["stable"] == "1.1.0"
    clone = Project(tmp_path / "clone", installed.env)
    shutil.copy(installed.lock, clone.lock)
    clone.install()
    assert tree(clone.root) == tree(installed.root)
    assert clone.version() == "1.0.0"


def test_update_follows_stable_past_a_canary_and_back_after_a_rollback(catalog, installed):
    first = tree(installed.root)
    catalog.market.write("skills/shop/query_order/extra.txt", "new")
    release(catalog, "1.1.0", then=None)
    assert "unchanged" in installed.install("--update").stdout
    catalog.steer("promote")
    installed.install("query_order")
    assert installed.version() == "1.0.0"
    installed.install("--update")
    assert installed.version() == "1.1.0"
    catalog.steer("rollback")
    assert "1.1.0 was rolled back. Stable is 1.0.0" in installed.install().stderr
    installed.install("--update")
    assert tree(installed.root) == first


@pytest.mark.lowest_versions
def test_ranges(catalog, project):
    release(catalog, "1.0.0", "1.1.0", "1.1.1", "1.2.0", "2.0.0")
    release(catalog, "2.1.0", then=None)
    yank(catalog, "1.2.0")
    wanted = {"^1": "1.1.1", "~1.0": "1.0.0", ">= 1.1, <3": "2.0.0", "==1.1.0": "1.1.0"}
    wanted |= {"1.x": "1.1.1", "v1.0.0": "1.0.0", "LATEST": "2.0.0", "^2": "2.0.0"}
    for text, version in wanted.items():
        project.install(f"query_order@{text}")
        assert (text, project.version()) == (text, version)
    assert "ahead of stable" in project.install("query_order@2.1.0").stderr
    assert "no stable version that matches ^3" in project.refused("query_order@^3")
    project.install("query_order@^1")
    project.install("--update")
    assert project.version() == "1.1.1"


def test_a_yanked_or_deprecated_version_is_restored_with_a_warning(catalog, installed):
    before = tree(installed.root)
    catalog.market.skill("find_order")
    release(catalog, "1.1.0", status="deprecated", replaced_by="find_order")
    yank(catalog, "1.0.0")
    shutil.rmtree(installed.skills)
    warnings = installed.install().stderr
    assert "1.0.0 is yanked: It leaks. (by operator). Stable is 1.1.0." in warnings
    assert "deprecated: use find_order" in warnings
    assert tree(installed.root) == before


def test_a_deleted_skill_is_still_restored(catalog, installed):
    shutil.rmtree(catalog.market.root / "skills")
    catalog.publish()
    shutil.rmtree(installed.skills)
    assert "deleted from the catalog" in installed.install("--update").stderr
    assert installed.version() == "1.0.0"


@pytest.mark.parametrize("file", ["run.py", "notes/mine.md", ".git/HEAD"])
def test_local_edits_are_never_lost(catalog, installed, file):
    edited = installed.skills / "query-order" / file
    edited.parent.mkdir(exist_ok=True)
    edited.write_text("mine")
    catalog.market.skill("find_order")
    release(catalog, "1.1.0")
    for args in (["--update"], ["find_order", "query_order@1.1.0"], ["--remove", "query_order"]):
        assert f".agents/skills/query-order has local edits ({file}" in installed.refused(*args)
    assert "differs" in installed.install("--list").stdout


@pytest.mark.parametrize("kind", ["folder", "link", "file"])
def test_another_sources_folder_is_left_alone(catalog, project, kind):
    release(catalog, "1.0.0")
    theirs, place = project.root / "theirs", project.skills / "query-order"
    theirs.mkdir()
    project.skills.mkdir(parents=True)
    (theirs / "SKILL.md").write_text("---\nname: query-order\nversion: 1.0.0\n---\n")
    source = theirs / "SKILL.md" if kind == "file" else theirs
    place.symlink_to(source) if kind == "link" else source.rename(place)
    assert "from another source" in project.refused("query_order")


def test_a_pulled_lock_replaces_the_release_before_it(catalog, installed, tmp_path):
    release(catalog, "1.1.0")
    colleague = Project(tmp_path / "colleague", installed.env)
    colleague.install("query_order")
    shutil.copy(colleague.lock, installed.lock)
    installed.install()
    assert tree(installed.root) == tree(colleague.root)


def test_list_and_remove_cover_every_folder_and_need_no_catalog(installed):
    installed.install("query_order", "--dir", installed.root / ".claude/skills")
    shutil.rmtree(installed.skills)
    rows = json.loads(installed.install("--list", "--json", SKILLRAMP_URL="").stdout)["skills"]
    assert [(row["folder"], row["state"]) for row in rows] == [
        (".agents/skills/query-order", "missing"),
        (".claude/skills/query-order", "installed"),
    ]
    installed.install("--remove", "query-order", SKILLRAMP_URL="")
    assert list(installed.root.rglob("*.md")) == []
    assert "No skill" in installed.install("--list").stdout
    assert "not in skillramp.lock" in installed.refused("--remove", "query_order")


def test_tiers_apply(catalog, project):
    catalog.market.skill(tier="L2")
    catalog.market.skill("try_idea", tier="L1")
    catalog.market.skill("old_way", status="disabled")
    catalog.publish()
    assert "no skill named" in project.refused("query_order", SKILLRAMP_TOKEN="")
    assert "is L1" in project.refused("query_order", "try_idea")
    assert "disabled" in project.refused("old_way@1.0.0")
    project.install("query_order")
    assert project.version() == "1.0.0"


def test_executables_stay_so_and_a_workflow_names_its_missing_steps(catalog, project):
    market = catalog.market
    market.write(f"{market.skill()}/脚本/go.sh", "#!/bin/sh\n").chmod(0o755)
    market.skill("do_all", code=None, type="workflow", steps=[{"id": "a", "skill": "query_order"}])
    catalog.publish()
    assert "calls query_order, which is not installed" in project.install("do_all").stderr
    project.install("query_order")
    assert (project.skills / "query-order/脚本/go.sh").stat().st_mode & 0o100


def test_without_a_server_it_uses_the_marketplaces_own_state(market, tmp_path):
    assert "SKILLRAMP_URL" in Project(tmp_path / "empty", {}).refused("a_b", exit_code=2)
    market.skill(tier="L2")
    market.commit()
    market.cli("sync")
    assert market.json("install", "query_order")["skills"][0]["state"] == "installed"
