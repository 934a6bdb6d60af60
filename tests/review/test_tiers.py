"""The tier, description and ownership rules."""

import pytest

from skillramp.core.settings import settings_on_disk
from skillramp.repository import codeowners
from tests.review.honest import CASES, FOLDER, L3


@pytest.mark.parametrize(
    ("keys", "lack"),
    [
        ({"keywords": ["one"]}, "L2 needs 2 to 8 keywords"),
        ({"keywords": list("abcdefghi")}, "L2 needs 2 to 8 keywords"),
        ({"tier": "L2", "examples": ["Same", "same ", "SAME"]}, "L2 needs 3 examples"),
        ({"examples": ["One"]}, "L3 needs 10 examples"),
        ({"not_for": None}, "L3 needs `not_for`"),
        ({"counter_examples": ["One"]}, "L3 needs 3 counter-examples"),
        ({"returns": None}, "L3 needs `returns`"),
        ({"timeout_ms": None}, "L3 needs a stated timeout"),
        ({"idempotent": False}, "L3 needs to be safe to repeat"),
    ],
)
def test_claiming_a_tier_lists_what_is_missing(author, keys, lack):
    author.skill(**L3 | keys)
    assert author.errors("tier") == [lack]


def test_a_bare_l1_skill_passes_and_learns_what_l2_needs(author):
    author.market.skill("tool_001", tier="L1", owner=None, description="A tool.")
    report = author.report()
    assert report.passed
    assert {f.rule for f in report.findings} >= {"naming", "description", "tier", "tests"}


ROWS = {"type": "object", "properties": {"results": {"type": "array"}}}


@pytest.mark.parametrize(
    ("keys", "expect", "lack"),
    [
        ({"returns": ROWS}, {"data": {"results": []}}, "an empty result"),
        (
            {"access": {"network": True}},
            {"error_code": "DEPENDENCY_ERROR"},
            "a dependency's failure",
        ),
        ({"permission": "orders"}, {"error_code": "PERMISSION_DENIED"}, "a missing permission"),
    ],
)
def test_l3_needs_the_failure_cases_that_can_occur(author, keys, expect, lack):
    for cases, lacks in [(CASES, True), ([*CASES, {"kind": "boundary", "expect": expect}], False)]:
        author.skill(**L3 | keys, cases=cases)
        assert (f"L3 needs a case for {lack}" in author.errors("tests")) == lacks


@pytest.mark.parametrize(
    ("description", "passes"),
    [
        ("Converts units. Use it whenever a quantity is given.", True),
        ("Use this skill to count the words of a text.", True),
        ("For questions about delivery times.", True),
        ("Helpful for anyone who needs a chart.", True),
        ("Call this before shipping a parcel.", True),
        ("当用户询问订单状态时使用。", True),
        ("适用于需要整理文件夹的场景", True),
        ("Order lookup tool.", False),
        ("A powerful tool for orders.", False),
        ("Queries the order database and returns JSON.", False),
        ("订单查询工具。", False),
    ],
)
def test_a_description_says_when(author, description, passes):
    author.skill(description=description)
    assert (not author.errors("description")) == passes


def test_a_feature_list_and_many_parameters_warn(author):
    description = "Use when asked about orders. Supports search, sorting, export, paging and more."
    author.skill(description=description, parameters=dict.fromkeys("abcdef", "string"))
    assert len(author.warnings("description")) == 2
    assert author.errors("description") == []


def test_owner_and_teams_exist(author):
    author.skill(owner=None, teams=["suport"])
    assert author.errors("ownership") == [
        "L2 needs an owner",
        "'suport' is not a team in catalog/catalog.yaml",
    ]


def test_removing_a_team_that_a_skill_names(author):
    author.skill()
    author.market.commit()
    author.market.write("catalog/catalog.yaml", {"teams": {"support": {}}})
    assert author.failed_rules() == {"ownership"}


def test_codeowners_only_warns(author):
    market = author.market
    market.write("catalog/catalog.yaml", {"teams": {"commerce": {"github": "@acme/commerce"}}})
    author.skill()
    assert author.warnings("ownership") == ["CODEOWNERS is missing"]
    for owners, warnings in [({}, 1), ({FOLDER: "commerce"}, 0)]:
        text = codeowners.render(settings_on_disk(market.root), owners)
        market.write(".github/CODEOWNERS", text)
        assert len(author.warnings("ownership")) == warnings
