"""What counts as the change, in real repositories."""

import shutil

import pytest

from tests.review.honest import CODE, FOLDER, Author
from tests.support.market import Market


def test_committed_and_untracked_skills_are_judged_and_ignored_ones_are_not(author):
    market = author.market
    author.skill("find_old")
    market.commit()
    market.git("switch", "-qc", "topic")
    author.skill("find_committed")
    market.commit()
    author.skill("find_untracked")
    author.skill("find_ignored")
    market.write(".gitignore", "find_ignored/\n")
    market.write("skills/shop/find_old/__pycache__/run.pyc", b"litter")
    assert author.report("naming").skills == ("find_committed", "find_untracked")
    assert len(author.report("naming", everything=True).skills) == 3


def test_what_the_base_gained_since_the_fork_is_not_part_of_the_change(author):
    market = author.market
    market.git("branch", "topic")
    author.skill("tool_001")
    market.commit()
    market.git("switch", "-q", "topic")
    report = author.report("naming", "breaking-change", base="main")
    assert (report.skills, report.findings, report.sections) == ((), (), ())


def test_review_writes_nothing_to_the_repository(author):
    def state():
        files = (path for path in author.market.root.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files}

    author.skill()
    before = state()
    author.market.cli("review")
    assert state() == before


def test_line_endings_that_git_converts_are_no_change_and_do_not_spoil_a_revert(author):
    market = author.market
    market.git("config", "core.autocrlf", "true")
    author.skill()
    market.commit()
    market.write(f"{FOLDER}/run.py", CODE.replace("\n", "\r\n"))
    assert author.report("version-bump").skills == ()
    author.skill(version="1.1.0", code=CODE + "# new\n")
    market.commit()
    author.skill(code=CODE.replace("\n", "\r\n"))
    assert author.errors("version-bump") == []


def test_a_marketplace_below_the_top_of_its_repository(author):
    author.market.root /= "team/market"
    author.skill()
    author.market.commit()
    author.skill(code=CODE + "# new\n")
    [finding] = author.report("version-bump").findings
    assert finding.file == f"{FOLDER}/skill.yaml"


def test_with_no_commits_everything_is_new(market):
    Author(market).skill()
    assert "1 skill, against no commits" in market.cli("review").output
    assert "no commits yet" in market.cli("review", "--json").stderr
    assert "no commits" in market.cli("review", "--base", "main", exit_code=2).output


def test_a_shallow_clone_is_refused(author, tmp_path):
    author.market.commit()
    author.market.git("clone", "-q", "--depth=1", author.market.root.as_uri(), tmp_path / "clone")
    author.market.root = tmp_path / "clone"
    assert "shallow clone" in author.market.cli("review", exit_code=2).output


@pytest.mark.parametrize("base", ["nowhere", "--output=x"])
def test_an_unknown_base_is_named(author, base):
    assert base in author.market.cli("review", f"--base={base}", exit_code=2).output


def test_a_folder_outside_git_is_refused(tmp_path):
    market = Market(tmp_path / "plain")
    shutil.rmtree(market.root / ".git")
    assert "needs a Git repository" in market.cli("review", exit_code=2).output


def test_a_git_hooks_variables_do_not_redirect_review(author, tmp_path):
    author.skill("tool_001")
    env = {"GIT_DIR": str(tmp_path / "other"), "GIT_INDEX_FILE": str(tmp_path / "index")}
    assert "error[naming]" in author.market.cli("review", env=env, exit_code=1).output
