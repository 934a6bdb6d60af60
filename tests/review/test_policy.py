from datetime import date

import pytest

from skillramp.core.errors import InvalidFile
from skillramp.review.policy import POLICY_FILE, Policy, Waiver, read_policy
from tests.review.honest import FOLDER, TODAY


def allow(author, expires=TODAY, skill="tool-001"):
    entry = {"rule": "naming", "skill": skill, "reason": "Callers know it.", "expires": expires}
    author.market.write(POLICY_FILE, {"exceptions": [entry]})


def test_a_policy_as_people_type_it():
    text = (
        "\ufeffNaming: Verb_First\r\ncoverage: {l3: 95%}\r\nexceptions:\r\n"
        "- {rule: Naming, skill: a, reason: 旧名字, expires: 2030-01-31}\r\n"
    )
    waiver = Waiver("naming", "a", "旧名字", date(2030, 1, 31))
    assert read_policy(text.encode()) == Policy("verb_first", (), {"L2": 80, "L3": 95}, (waiver,))


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("rule: naming, expires: 2030-01-31", "reason is missing"),
        ("rule: naming, reason: Old", "expires is missing"),
        ("rule: naming, reason: Old, expires: 2030-02-31", "not a day"),
        ("rule: version-bump, reason: Old, expires: 2030-01-31", "must be one of"),
    ],
)
def test_an_exception_has_a_rule_a_reason_and_an_expiry(entry, cause):
    with pytest.raises(InvalidFile, match=f":2: .*{cause}"):
        read_policy(f"exceptions:\n- {{skill: a, {entry}}}".encode())


def test_a_change_cannot_excuse_itself(author):
    author.skill("tool_001")
    allow(author)
    assert author.errors("naming")
    assert "not in force yet" in author.warnings("naming")[0]


def test_a_merged_exception_applies_without_a_rebase_and_to_one_skill(author):
    author.market.git("branch", "topic")
    allow(author)
    author.market.commit()
    author.market.git("switch", "-q", "topic")
    author.skill("tool_001")
    author.skill("tool_002")
    report = author.report("naming")
    assert [finding.skill for finding in report.findings] == ["tool_002"]
    assert [waiver.skill for waiver in report.waivers] == ["tool-001"]


def test_an_expired_exception_no_longer_applies(author):
    allow(author, date(2030, 6, 14))
    author.market.commit()
    author.skill("tool_001")
    assert author.errors("naming")
    assert "expired on 2030-06-14" in author.warnings("naming")[0]


def test_an_exception_that_nothing_needs_is_stale(author):
    allow(author, skill="query_order")
    author.market.commit()
    assert "names no skill" in author.warnings("naming")[0]
    author.skill()
    assert "no longer needed" in author.warnings("naming")[0]


def test_a_broken_policy_on_the_base_can_be_mended(author):
    author.market.write(POLICY_FILE, "naming: [")
    author.market.commit()
    author.market.write(f"{FOLDER}/SKILL.md", "---\ndescription: Use when asked.\n---\n")
    assert "broken YAML" in author.warnings("manifest")[0]
    author.market.write(POLICY_FILE, "naming: verb_first")
    assert author.report("manifest").findings == ()
