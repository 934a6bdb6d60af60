import pytest

from skillramp.review.policy import Policy
from skillramp.review.rules.naming import missing_part


@pytest.mark.parametrize(
    "name",
    [
        *("query_order", "order_query", "look_up_order", "order_pizza", "book_meeting_room"),
        *("tokenize_text", "unzip_archive", "reindex_documents", "clean_data", "sales_summary"),
        *("image_compression", "weekly_report", "email_customer", "convert_temp", "list_tools"),
        *("color_map", "center_text"),
    ],
)
def test_an_action_and_an_object_pass(name):
    assert missing_part(name.split("_"), Policy()) is None


@pytest.mark.parametrize(
    "name",
    [
        "query",
        "my_tool",
        "order_data",
        "order_tool",
        "user_color",
        "order_helper",
        "do_stuff",
        "enterprise_customer",
    ],
)
def test_a_name_without_both_fails(name):
    assert missing_part(name.split("_"), Policy())


@pytest.mark.parametrize(
    ("name", "passes"),
    [("query_order", True), ("order_pizza", True), ("order_query", False), ("file_archive", False)],
)
def test_verb_first(name, passes):
    assert (missing_part(name.split("_"), Policy(naming="verb_first")) is None) == passes


def test_the_policy_adds_verbs(author):
    author.skill("frobnicate_widget")
    assert author.errors("naming")
    author.market.write("review/policy.yaml", "actions: [Frobnicate]\n")
    author.market.commit()
    assert author.errors("naming", everything=True) == []


@pytest.mark.parametrize(
    "name", ["tool_001", "query_001", "QueryOrder", "query__order", "查询_订单"]
)
def test_bad_names_fail_only_under_naming(author, name):
    author.skill(name)
    assert author.failed_rules() == {"naming"}


def test_a_name_equals_its_folder_but_for_dashes(author):
    folder = author.skill("query-order")
    (author.market.root / folder).rename(author.market.root / "skills/query_order")
    assert author.errors("naming") == []
    (author.market.root / "skills/query_order").rename(author.market.root / "skills/find_order")
    assert author.errors("naming") == ["the name query-order differs from its folder, find_order"]


def test_the_newcomer_is_blamed_for_a_taken_name_and_inherits_no_history(author):
    author.skill()
    author.market.commit()
    author.skill("query-order", domain="aaa", tier="L1")
    findings = author.report("naming", "version-bump", "hidden-text").findings
    assert [(f.rule, f.severity, f.file) for f in findings] == [
        ("naming", "error", "skills/aaa/query-order/skill.yaml")
    ]
