"""From Git history to releases."""

import io
import shutil
import subprocess
import zipfile

import pytest

from skillramp.repository.git import Repository
from tests.support.market import FAILS, WORKS, Market

FOLDER = "skills/shop/query_order"


def listed(catalog):
    found = catalog.get("/api/v1/index", "operator").json["skills"]
    return {each["name"]: each["active_version"] for each in found}


def released(catalog, version="1.0.0", file="run.py"):
    archive = catalog.get(f"/api/v1/skills/query_order/{version}/archive").data
    return zipfile.ZipFile(io.BytesIO(archive)).read(file).decode()


def refused(report):
    return {each.path: each.message for each in report.refused}


def commit_versions(market, *versions):
    for version in versions:
        market.skill(version=version)
        market.commit()


@pytest.mark.both_databases
def test_an_empty_database_takes_the_tip_and_says_that_it_guessed(catalog, market):
    market.skill("draw_chart")
    commit_versions(market, "1.0.0", "1.1.0")
    report = catalog.publish()
    assert sorted(report.published) == [
        "draw_chart@1.0.0",
        "query_order@1.0.0",
        "query_order@1.1.0",
    ]
    assert report.guessed == ["query_order"]
    assert listed(catalog) == {"draw_chart": "1.0.0", "query_order": "1.1.0"}
    assert catalog.publish().published == []


def test_or_starts_from_the_plans_stable(catalog, market):
    market.write("rollout/query_order.yaml", "stable: 1.0.0")
    commit_versions(market, "1.0.0", "1.1.0")
    assert catalog.publish().guessed == []
    assert (catalog.status()["stable"], catalog.status()["canary"]) == ("1.0.0", "1.1.0")


def test_of_a_rebase_merge_only_the_end_rolls_out(catalog, market):
    market.skill()
    catalog.publish()
    commit_versions(market, "1.1.0")
    market.skill(version="1.2.0", code=FAILS)
    market.commit("A draft")
    market.skill(version="1.2.0")
    report = catalog.publish()
    assert report.changes == ["query_order 1.2.0 started at 5%: it is the version on the branch"]
    assert (released(catalog, "1.2.0"), report.refused) == (WORKS, [])


def test_a_release_never_changes(catalog, market):
    market.skill()
    catalog.publish()
    market.skill(code=FAILS)
    assert f"{FOLDER}/skill.yaml:2: " in refused(catalog.publish())[FOLDER]
    assert FOLDER in refused(catalog.publish())
    assert released(catalog) == WORKS
    market.skill(version="1.0.1", code=FAILS)
    assert catalog.publish().refused == []


@pytest.mark.both_databases
def test_a_broken_skill_stops_no_other_and_keeps_its_last_release(catalog, market):
    market.skill()
    catalog.publish()
    market.write(f"{FOLDER}/skill.yaml", "name: [")
    market.write(f"{market.skill('send_mail')}/data.bin", bytes(6 << 20))
    (market.root / market.skill("read_link") / "link").symlink_to("run.py")
    market.skill("print_nul", description="Use when \0 turns up.")
    market.skill("draw_chart")
    said = refused(catalog.publish())

    assert listed(catalog).keys() == {"draw_chart", "query_order"}
    assert "NUL character" in said["skills/shop/print_nul"]
    assert "broken YAML" in said[FOLDER]
    assert "too large" in said["skills/shop/send_mail"]
    assert "symlink" in said["skills/shop/read_link"]


def test_a_name_stays_with_its_folder_until_that_goes(catalog, market):
    market.skill()
    catalog.publish()
    other = market.skill("query-order", "2.0.0", domain="aaa")
    assert f"already belongs to {FOLDER}" in refused(catalog.publish())[other]
    catalog.get("/api/v1/skills/query_order/2.0.0", status=404)
    shutil.rmtree(market.root / FOLDER)
    assert catalog.publish().refused == []
    assert catalog.status()["canary"] == "2.0.0"


def test_moving_a_skill_changes_only_its_domain(catalog, market):
    commit_versions(market, "1.0.0")
    catalog.publish()
    market.git("mv", "skills/shop", "skills/commerce")
    report = catalog.publish()
    offers = catalog.get("/api/v1/snapshot").json["skills"]["query_order"]["offers"]
    assert (report.published, report.refused) == ([], [])
    assert offers["1.0.0"]["listing"]["domain"] == "commerce"


def test_a_deleted_skill_is_unlisted_and_its_releases_stay(catalog, market):
    market.skill()
    catalog.publish()
    shutil.rmtree(market.root / FOLDER)
    catalog.publish()
    assert (listed(catalog), released(catalog)) == ({}, WORKS)
    market.skill()
    catalog.publish()
    assert listed(catalog) == {"query_order": "1.0.0"}


def test_a_skill_inside_a_skill_is_part_of_it_until_the_outer_goes(catalog, market):
    market.skill()
    market.write(
        f"{FOLDER}/inner-one/SKILL.md", "---\nname: inner-one\ndescription: Use it.\n---\n"
    )
    catalog.publish()
    assert list(listed(catalog)) == ["query_order"]
    (market.root / FOLDER / "skill.yaml").unlink()
    catalog.publish()
    assert list(listed(catalog)) == ["inner-one"]


def test_a_force_push_loses_no_release_and_is_recorded(catalog, market):
    commit_versions(market, "1.0.0")
    catalog.node.sync()
    market.skill(version="1.1.0")
    market.skill("draw_chart")
    catalog.publish()
    market.git("reset", "-q", "--hard", "HEAD~1")
    market.git("reflog", "expire", "--expire=now", "--all")
    market.git("gc", "-q", "--prune=now")
    market.skill(version="1.1.0", code=FAILS)

    assert "never changes" in refused(catalog.publish())[FOLDER]
    assert (listed(catalog), released(catalog, "1.1.0")) == ({"query_order": "1.0.0"}, WORKS)
    assert "force_push" in catalog.get("/api/v1/audit", "operator").text


def test_a_back_merge_and_fast_forward_is_no_force_push(catalog, market):
    commit_versions(market, "1.0.0")
    market.git("checkout", "-qb", "topic")
    market.skill("draw_chart")
    market.commit()
    market.git("checkout", "-q", "main")
    catalog.node.sync()
    market.skill(version="1.1.0")
    catalog.publish()
    market.git("checkout", "-q", "topic")
    market.git("merge", "-q", "--no-edit", "main")

    assert catalog.node.sync().published == ["draw_chart@1.0.0"]
    assert catalog.status()["state"] == "running"
    assert "force_push" not in catalog.get("/api/v1/audit", "operator").text


def test_served_bytes_are_the_committed_ones(catalog, market):
    market.write(".gitattributes", "*.py export-subst text eol=crlf\n*.txt export-ignore\n")
    market.skill(code="# $Format:%H$\n")
    market.write(f"{FOLDER}/说明 1.txt", "你好")
    catalog.publish()
    assert (released(catalog), released(catalog, file="说明 1.txt")) == ("# $Format:%H$\n", "你好")


def test_only_what_changed_is_read(catalog, market, monkeypatch):
    for name in ("query_order", "draw_chart", "send_mail"):
        market.skill(name)
    catalog.publish()
    loaded, load = [], Repository.package
    monkeypatch.setattr(Repository, "package", lambda *args: loaded.append(args[1]) or load(*args))
    market.skill(version="1.1.0")
    catalog.publish()
    assert loaded == [FOLDER]


def test_settings_that_do_not_load_keep_the_last_good_ones_or_keep_visitors_out(catalog, market):
    for text, status in (("anonymous: nobody", 401), ("", 200), ("anonymous: [", 200)):
        market.write("catalog/catalog.yaml", text)
        assert bool(catalog.publish().refused) == bool(text)
        catalog.get("/api/v1/index", status=status)


def test_a_plan_for_no_skill_is_refused_until_the_skill_arrives(catalog, market):
    market.write("rollout/query_order.yaml", "start: manual")
    assert "no skill named" in refused(catalog.publish())["rollout/query_order.yaml"]
    market.skill()
    assert catalog.publish().refused == []


def test_the_command_exits_1_for_a_refusal_and_ignores_a_hooks_variables(market, tmp_path):
    market.skill()
    market.write("skills/bad_one/skill.yaml", "name: bad_one\nversion: 1.10\ndescription: x\n")
    market.commit()
    hook = {"GIT_DIR": str(Market(tmp_path / "elsewhere").root / ".git")}
    output = market.cli("sync", exit_code=1, env=hook).output
    assert "released query_order@1.0.0" in output
    assert "skills/bad_one/skill.yaml:2" in output
    assert market.git("status", "--porcelain") == ""


def test_a_marketplace_may_lie_below_the_repositorys_top(market):
    commit_versions(market, "1.0.0")
    (market.root / "sub").mkdir()
    market.git("mv", "skills", "catalog", "sub")
    market.commit()
    market.root /= "sub"
    assert market.json("sync")["published"] == ["query_order@1.0.0"]
    commit_versions(market, "1.1.0")
    assert market.json("sync")["published"] == ["query_order@1.1.0"]


def test_a_shallow_clone_no_commits_and_no_repository_are_each_one_message(market, tmp_path):
    assert "no commits" in market.cli("sync", exit_code=2).output
    commit_versions(market, "1.0.0", "1.1.0")
    clone = ["git", "clone", "-q", "--depth=1", market.root.as_uri(), tmp_path / "shallow"]
    subprocess.run(clone, check=True)
    market.root = tmp_path / "shallow"
    assert "git fetch --unshallow" in market.cli("sync", exit_code=2).output
    shutil.rmtree(market.root / ".git")
    assert "not a git repository" in market.cli("sync", exit_code=2).output
