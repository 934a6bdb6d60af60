import pytest


def test_a_new_skill_runs_and_review_lists_what_it_lacks(market):
    market.commit()
    assert market.json("new", "text/count_words")["folder"] == "skills/text/count_words"
    result = market.json("run", "count_words", "--params", '{"text": "a b c"}')
    assert (result["status"], result["data"]) == ("success", {"words": 3})
    assert market.json("run", "count_words", "--params", "{}")["status"] == "success"
    review = market.json("review")
    assert review["passed"]
    lacks = " ".join(finding["message"] for finding in review["findings"])
    assert all(word in lacks for word in ("keywords", "examples", "owner", "boundary")), lacks


@pytest.mark.parametrize("name", ["../up", "/root", "a/b/c", "Query Order", "a_", "", "a" * 65])
def test_a_bad_name_writes_nothing(market, name):
    assert "is not NAME or DOMAIN/NAME" in market.cli("new", name, exit_code=1).stderr
    assert not (market.root / "skills").exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("query-order", "already belongs to skills/shop/query_order"),
        ("shop", "already exists"),
        ("count_words/inner_one", "inside another skill"),
    ],
)
def test_nothing_is_overwritten(market, name, cause):
    market.skill()
    market.cli("new", "count_words")
    market.commit()
    assert cause in market.cli("new", name, exit_code=1).stderr
    assert market.git("status", "--porcelain") == ""
