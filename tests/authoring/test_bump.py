"""`skillramp bump`, on skills as people write them."""

import pytest

from tests.review.honest import L3, ORDER_ID, Author

FOLDER = "skills/notes"
RULES = ("version-bump", "changelog", "breaking-change")
FRONT = "---\nname: notes\ndescription: Use when: notes are needed\n"


@pytest.fixture
def author(market):
    return Author(market)


def edited(market, files):
    """Releases these files, then changes the skill's text."""
    for path, text in ({"SKILL.md": f"{FRONT}---\nText\n"} | files).items():
        market.write(f"{FOLDER}/{path}", text)
    market.commit()
    market.write(f"{FOLDER}/more.md", "More")


def read(market, path, folder=FOLDER):
    return (market.root / folder / path).read_bytes().decode()


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        (
            "skill.yaml",
            "\ufeff# version: 1.0.0\r\nexamples: [Why?, b]\r\nVersion: '1.0.0'  # keep\r\n  # me",
            "\ufeff# version: 1.0.0\r\nexamples: [Why?, b]\r\nVersion: '1.0.1'  # keep\r\n  # me",
        ),
        ("skill.yml", '{"version":\n "1.0.0-rc.1"}', '{"version":\n "1.0.0"}'),
        (
            "skill.yaml",
            "examples: [Why?]\r\n# last\r\n",
            "examples: [Why?]\r\n# last\r\nversion: 0.1.1\r\n",
        ),
        (
            "SKILL.md",
            f"{FRONT}version: v1.2\nmetadata: {{version: 1.2.0}}\n---\nversion: 1.2.0\n",
            f"{FRONT}version: v1.2.1\nmetadata: {{version: 1.2.1}}\n---\nversion: 1.2.0\n",
        ),
        (
            "SKILL.md",
            f"\ufeff{FRONT}---\nText".replace("\n", "\r\n"),
            f'\ufeff{FRONT}metadata:\n  version: "0.1.1"\n---\nText'.replace("\n", "\r\n"),
        ),
        (
            "SKILL.md",
            f"{FRONT}metadata:\n    by: me\n---\n",
            f'{FRONT}metadata:\n    version: "0.1.1"\n    by: me\n---\n',
        ),
    ],
)
def test_only_the_version_changes(author, market, path, before, after):
    edited(market, {path: before})
    market.cli("bump", "-m", "Says more")
    assert read(market, path) == after
    assert author.report(*RULES).findings == ()


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        (
            "README.md",
            "# notes\r\n## Python 3.11\r\n```\r\n# 0.1.0\r\n```\r\n### 0.1.0\r\nFirst.\r\n",
            "# notes\r\n## Python 3.11\r\n```\r\n# 0.1.0\r\n```\r\n"
            "### 0.1.1\r\n\r\n- Says more\r\n\r\n### 0.1.0\r\nFirst.\r\n",
        ),
        (
            "README.md",
            "* 0.0.9: Draft\n* 0.1.0: First\n\n## Use\n",
            "* 0.0.9: Draft\n* 0.1.0: First\n* 0.1.1: Says more\n\n## Use\n",
        ),
        ("changelog.md", "# Changes", "# Changes\n\n## 0.1.1\n\n- Says more\n"),
    ],
)
def test_the_entry_joins_the_others_once(author, market, path, before, after):
    edited(market, {path: before})
    market.cli("bump", "-m", "Says\nmore")
    assert "already done" in market.cli("bump", "-m", "Says more").stdout
    assert read(market, path) == after
    assert author.report(*RULES).findings == ()


def test_later_runs_raise_the_same_unreleased_version_as_the_contract_needs(author, market):
    folder = author.skill()
    market.commit()
    market.git("switch", "-qc", "change")

    def change(old, new, message):
        market.write(f"{folder}/skill.yaml", read(market, "skill.yaml", folder).replace(old, new))
        said = market.cli("bump", "-m", message).stdout
        assert author.errors(*RULES) == []
        market.commit()
        return said

    assert "1.0.0 -> 1.0.1:" in change("what it cost", "its cost", "One")
    added = "parameters:\n  region: {type: string}\n"
    assert "1.0.0 -> 1.1.0, because parameters.region" in change("parameters:\n", added, "Two")
    assert "1.0.0 -> 2.0.0, because parameters.order_id" in change("order_id:", "number:", "Two")
    assert read(market, "README.md", folder) == (
        "# query_order\n\n## 2.0.0\n\n- One\n- Two\n\n## 1.0.0\n\nFor support.\n"
    )


def test_a_version_that_the_base_has_released_meanwhile_is_passed(author, market):
    edited(market, {})
    market.git("switch", "-qc", "mine")
    market.cli("bump", "-m", "Mine")
    market.commit()
    market.git("switch", "-q", "main")
    market.write(f"{FOLDER}/theirs.md", "Theirs")
    market.cli("bump", "-m", "Theirs")
    market.commit()
    market.git("switch", "-q", "mine")
    assert "0.1.0 -> 0.2.0" in market.cli("bump", "--minor", "-m", "Mine").stdout
    assert read(market, "CHANGELOG.md") == "# Changelog\n\n## 0.2.0\n\n- Mine\n"


def test_each_skill_gets_what_it_needs_and_a_broken_l3_contract_is_refused(author, market):
    for name in ("same", "tested", "unnamed"):
        author.skill(name)
    author.skill("company", **L3)
    market.commit()
    assert "No skill needs" in market.cli("bump", "-m", "Text").stdout
    author.skill("company", **L3 | {"parameters": {"number": ORDER_ID}})
    author.skill("tested", cases=[])
    author.skill("unnamed", title="Other")
    market.skill("fresh", "0.3.0")
    market.write("skills/broken/skill.yaml", "name: [")
    said = market.cli("bump", "Fresh", "tested", "--major", "-m", "Text").stdout
    assert said.splitlines() == [
        "fresh 0.3.0 (new): wrote CHANGELOG.md",
        "tested needs no new version, compared with main.",
    ]
    result = market.cli("bump", "-m", "Text", exit_code=1)
    assert "publish a new skill" in result.stderr and "broken/skill.yaml:1" in result.stderr
    assert "unnamed 1.0.0 -> 1.0.1" in result.stdout
    assert "version: 1.0.0" in read(market, "skill.yaml", "skills/shop/company")
    assert "did you mean fresh" in market.cli("bump", "frsh", "-m", "Text", exit_code=1).stderr
    market.cli("bump", "-m", " 1.0 ", exit_code=2)
    market.cli("bump", "-m", "Text", "--minor", "--major", exit_code=2)


def test_reviews_help_names_it(author, market):
    edited(market, {})
    findings = author.report(*RULES).findings
    assert {each.rule for each in findings if "skillramp bump -m" in each.help} == set(RULES[:2])
