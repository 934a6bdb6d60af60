"""Changes that take a skill away from its callers, and who owns a new one."""

import pytest

from tests.review.honest import CODE, FOLDER, L3, Author
from tests.support.market import Market

RULE = "breaking-change"


def change(author, old, new):
    author.skill(**old)
    author.market.commit()
    author.skill(**{"version": "1.1.0"} | new)


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ({}, {"permission": "orders:read"}, "permission"),
        ({"permission": "orders:read"}, {}, None),
        ({}, {"requires": ["sign_in"]}, "requires"),
        ({"requires": ["sign_in", "pick_shop"]}, {"requires": ["sign-in"]}, None),
        ({"teams": ["support"]}, {}, "teams"),
        ({}, {"owner": "support"}, "owner"),
        ({"teams": ["support"]}, {"owner": "support", "teams": ["commerce"]}, None),
        ({"teams": ["support"]}, L3, None),
        (L3, L3 | {"tier": "L2", "version": "2.0.0"}, "tier"),
        (L3, L3 | {"tier": "L1"}, "tier"),
        (L3 | {"status": "deprecated"}, L3 | {"tier": "L2"}, None),
    ],
)
def test_a_caller_that_is_shut_out(author, old, new, breaks):
    change(author, old, new)
    assert [message.split()[0] for message in author.errors(RULE)] == [breaks] * bool(breaks)


@pytest.mark.parametrize(("keys", "errors"), [(L3, 1), (L3 | {"status": "deprecated"}, 0), ({}, 0)])
def test_an_l3_skill_is_deprecated_before_it_is_deleted(author, keys, errors):
    author.skill(**keys)
    author.market.commit()
    author.market.git("rm", "-rq", FOLDER)
    author.skill("play_jazz", code="def run(params):\n    return 'la'\n")
    report = author.report(RULE)
    assert ["is deleted" in each.message for each in report.findings] == [True] * errors


@pytest.mark.parametrize(("keys", "severity"), [(L3, "error"), ({}, "warning")])
def test_a_rename_is_seen(author, keys, severity):
    author.skill(**keys)
    author.market.commit()
    author.market.git("mv", FOLDER, "skills/shop/find_order")
    author.skill("find_order", code=CODE + "# moved\n", **keys)
    [finding] = author.report(RULE).findings
    assert finding.severity == severity
    assert finding.message.startswith("query_order is renamed to find_order")


@pytest.mark.parametrize("status", ["deprecated", "disabled"])
@pytest.mark.parametrize("replacement", [{"tier": "L1"}, {"status": "disabled"}])
def test_a_replacement_must_be_offered(author, status, replacement):
    author.skill("find_order", **replacement)
    change(author, {}, {"status": status, "replaced_by": "find_order"})
    [message] = author.errors("manifest")
    assert message.startswith("the replacement find_order is")


def test_a_replacement_may_not_move_to_l1_later(author):
    author.skill("find_order", status="deprecated", replaced_by="query_order")
    change(author, {}, {"tier": "L1"})
    assert author.errors("manifest")


def test_promotion_to_l3_says_what_becomes_public(author):
    change(author, {}, L3)
    assert (
        "L2 versions stay with their teams"
        in author.market.cli("review", "--format", "markdown").stdout
    )


@pytest.mark.parametrize("key", ["fallback", "replaced_by"])
def test_a_public_skill_names_no_teams_skill(author, key):
    author.skill("find_order")
    change(author, {}, L3 | {key: "find_order"})
    assert "every team may see query_order, but not its" in str(author.errors("tier"))


def test_how_to_fix_stable_under_a_canary(author):
    change(author, {}, {"code": CODE + "# risky\n"})
    author.market.commit()
    author.skill(version="1.0.1", code=CODE + "# fix\n")
    [finding] = author.report("version-bump").findings
    assert "1.1.1 or higher. To fix stable while 1.1.0 is in canary" in finding.help


def test_a_new_skill_needs_its_owner_in_codeowners(author):
    market = author.market
    teams = {"commerce": {"github": "@acme/commerce"}, "operators": {"github": "@acme/ops"}}
    market.write("catalog/catalog.yaml", {"teams": teams})
    market.cli("init", "--codeowners")
    market.commit()
    author.skill()
    assert author.errors("ownership") == [
        "CODEOWNERS has no line that gives query_order to commerce"
    ]
    market.write(".github/CODEOWNERS", "")
    assert author.errors("ownership")
    market.write(".github/CODEOWNERS", "* @acme/ops\r\n/skills/shop/ @Acme/Commerce @lee\r\n")
    assert not author.errors("ownership")
    market.cli("init", "--codeowners")
    assert not author.report("ownership").findings


def test_annotations_have_paths_from_the_top_of_the_repository(market):
    market.commit()
    inner = Market(market.root / "tools/market")
    (inner.root / ".git").rename(market.root.parent / "unused.git")
    Author(inner).skill(description="A tool.", cases=None)
    output = inner.cli("review", "--format", "github", exit_code=1).stdout
    assert f"::error file=tools/market/{FOLDER}/skill.yaml," in output
    output = inner.cli("review", "--format", "gitlab", exit_code=1).stdout
    assert f'"path": "tools/market/{FOLDER}/skill.yaml"' in output
