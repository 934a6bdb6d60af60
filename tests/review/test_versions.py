"""The version-bump, breaking-change and changelog rules."""

import shutil

import pytest

from skillramp.core.skill.changelog import changelog_entry
from skillramp.core.skill.package import load_package
from skillramp.core.skill.tiers import BUMP
from tests.review.honest import CODE, FOLDER, L3, ORDER_ID

RULES = ("version-bump", "breaking-change", "changelog")
STRICTER = {"order_id": ORDER_ID | {"maxLength": 9}}


@pytest.fixture
def released(author):
    author.skill()
    author.market.commit()
    return author


def test_a_change_without_a_bump_fails_only_under_its_rule(released):
    released.skill(code=CODE + "# new\n")
    assert released.failed_rules() == {"version-bump"}


def test_tests_the_readme_and_a_move_need_no_bump(released):
    market = released.market
    market.write(f"{FOLDER}/tests/notes.txt", "new")
    market.write(f"{FOLDER}/README.md", "## 1.0.0\nReworded.\n")
    (market.root / "skills/shop").rename(market.root / "skills/sales")
    assert released.errors(*RULES) == []


def test_the_readme_of_a_skill_md_is_content(author):
    author.market.write("skills/write-tests/SKILL.md", "---\ndescription: Use when asked.\n---\n")
    author.market.commit()
    author.market.write("skills/write-tests/README.md", "Read me first.")
    [finding] = author.report("version-bump").findings
    assert (finding.severity, finding.help) == (
        "error",
        f"run {BUMP}, or set `metadata.version` to 0.1.1 or higher",
    )


def test_a_revert_is_exempt_and_its_version_stays_taken(released):
    released.skill(version="2.0.0", parameters={"order_id": ORDER_ID, "detail": "string"})
    released.market.commit()
    released.market.git("revert", "--no-commit", "HEAD")
    released.market.write(f"{FOLDER}/README.md", "No changelog.")
    assert released.errors(*RULES) == []
    released.market.commit()
    released.skill(version="1.1.0")
    assert released.errors(*RULES) == ["1.1.0 is not above 2.0.0, which is already released"]


def test_a_deleted_skill_keeps_its_history(released):
    shutil.rmtree(released.market.root / FOLDER)
    released.market.commit()
    released.skill(domain="sales", code=CODE + "# new\n")
    assert released.errors(*RULES) == ["1.0.0 is already released, and run.py changed since"]


def test_a_version_that_the_base_took_since_the_fork(released):
    released.market.git("branch", "topic")
    released.skill(version="1.1.0")
    released.market.commit()
    released.market.git("switch", "-q", "topic")
    released.skill(version="1.1.0", code=CODE + "# mine\n")
    assert released.errors("version-bump", base="main")


@pytest.mark.parametrize(
    ("old", "new", "version", "severities"),
    [
        ("L2", "L2", "1.1.0", ["error"]),
        ("L2", "L2", "2.0.0", []),
        ("L3", "L3", "2.0.0", ["error"]),
        ("L3", "L2", "2.0.0", ["error", "error"]),  # the parameter, and the tier itself
        ("L1", "L3", "1.1.0", ["warning"]),
    ],
)
def test_a_breaking_change_by_tier(author, old, new, version, severities):
    author.skill(**L3 | {"tier": old})
    author.market.commit()
    author.skill(version=version, **L3 | {"tier": new, "parameters": STRICTER})
    assert [f.severity for f in author.report("breaking-change").findings] == severities


def entry(readme, manifest=""):
    head = "name: a\nversion: 1.2.0\ndescription: b\n"
    files = {"skill.yaml": (head + manifest).encode(), "README.md": readme.encode()}
    return changelog_entry(load_package("skills/a", files))


@pytest.mark.parametrize(
    "readme",
    [
        "## 1.2.0\nFaster.",
        "\ufeff### v1.2.0 (2025-01-31)\r\n\r\n- Faster.\r\n",
        "## [1.2.0] - 2025-01-31\n### Added\n- A filter.\n## [1.1.0]\n",
        "## 版本1.2.0\n新增物流查询。",
        "## 1.2.0: faster lookups",
        "Version 1.2.0\n-------------\nFaster.",
        "## Changelog\n- **v1.2**: Faster.\n- 1.1.0: First.",
        "| Version | Change |\n| --- | --- |\n| 1.2.0 | Faster |",
    ],
)
def test_changelog_styles(readme):
    assert entry(readme)


@pytest.mark.parametrize(
    "readme",
    [
        "## 1.1.0\nFirst.",
        "## 11.2.0\nLater.\n## 1.2.0-rc.1\nNearly.\n## 1.2.01\nNo.",
        "## v1.2.0 - 2025-01-31\n\n## 1.1.0\nFirst.",
        "## 1.2.0\n<!-- say what changed -->",
        "It needs pillow 1.2.0.\n```\n# 1.2.0\ncode\n```",
    ],
)
def test_what_is_no_changelog(readme):
    assert not entry(readme)


def test_a_changelog_list():
    assert entry("", "changelog: [{version: 1.2.0, changes: Faster}]")
    assert not entry("", "changelog: ['1.1.0: First']")


def test_a_changelog_list_without_versions_must_grow(author):
    for version, entries, errors in [("1.0.0", 1, 0), ("1.1.0", 1, 1), ("1.2.0", 2, 0)]:
        author.skill(version=version, changelog=["A change"] * entries)
        (author.market.root / FOLDER / "README.md").unlink()
        assert len(author.errors("changelog")) == errors
        author.market.commit()
