"""Skills that name other skills."""

import shutil

import pytest

from tests.review.honest import FOLDER

RULES = ("manifest", "tier", "breaking-change")


def workflow(author, name, *steps, **keys):
    steps = [{"id": f"step{index}", "skill": step} for index, step in enumerate(steps)]
    return author.skill(name, code=None, type="workflow", steps=steps, **keys)


def test_a_missing_step(author):
    author.skill()
    workflow(author, "report_sales", "query-order", "query_ordr")
    [finding] = author.report(*RULES).findings
    assert (finding.message, finding.help) == (
        "the step query_ordr is not a skill",
        "did you mean query_order?",
    )


@pytest.mark.parametrize(("source", "errors"), [("first", 0), ("frist", 1), ("second", 1)])
def test_a_step_takes_data_only_from_an_earlier_one(author, source, errors):
    author.skill()
    second = {"id": "second", "params": {"order_id": f"{{{{ steps.{source}.state }}}}"}}
    steps = [step | {"skill": "query_order"} for step in ({"id": "first"}, second)]
    output = {"state": "{{ steps.second.state }}"}
    author.skill("report_sales", code=None, type="workflow", steps=steps, output=output)
    assert len(author.errors("manifest")) == errors


def test_a_cycle_through_an_unchanged_workflow(author):
    author.skill()
    workflow(author, "plan_week", "query_order")
    workflow(author, "report_sales", "plan_week")
    author.market.commit()
    workflow(author, "plan_week", "report_sales")
    assert author.errors(*RULES) == [
        "`steps` goes round in a cycle: plan_week -> report_sales -> plan_week"
    ]


@pytest.mark.parametrize(
    ("step", "whole", "left_out"),
    [
        ({}, {"teams": ["support"]}, "support"),
        ({}, {"tier": "L3"}, "every team"),
        ({"tier": "L1"}, {}, "commerce"),
        ({"teams": ["support"]}, {"owner": "support"}, None),
        ({"tier": "L1"}, {"tier": "L1"}, None),
    ],
)
def test_a_step_that_fewer_callers_may_see(author, step, whole, left_out):
    author.skill(**step)
    workflow(author, "report_sales", "query_order", **whole)
    found = [f.message for f in author.report("tier").findings if "may see" in f.message]
    expected = f"{left_out} may see report_sales, but not its step query_order"
    assert found == ([expected] if left_out else [])


def test_narrowing_a_step_fails_for_its_unchanged_workflow(author):
    author.skill(teams=["support"])
    workflow(author, "report_sales", "query_order", teams=["support"])
    author.market.commit()
    author.skill(version="1.0.1")
    assert "support may see report_sales" in author.errors("tier")[0]


@pytest.mark.parametrize("how", ["deleted", "disabled"])
@pytest.mark.parametrize("keys", [{"fallback": "query_order"}, {"requires": ["query-order"]}, {}])
def test_taking_a_skill_away_fails_while_another_names_it(author, how, keys):
    author.skill()
    author.skill("cancel_order", **keys)
    author.market.commit()
    if how == "deleted":
        shutil.rmtree(author.market.root / FOLDER)
    else:
        author.skill(version="1.0.1", status="disabled")
    findings = author.report(*RULES, everything=True).findings
    assert [(f.rule, f.severity) for f in findings] == [("breaking-change", "error")] * len(keys)
