from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillramp.core import limits
from skillramp.core.routing.router import Router
from skillramp.core.routing.text import fold
from skillramp.core.skill.manifest import Listing
from tests.support.listings import SHOP, listing

ROUTER = Router(SHOP)
FITTING = [
    ("where is my order B77?", "query_order"),
    ("Hello! Could you please give me the tracking number of the shoes I bought?", "query_order"),
    ("帮我查一下物流到哪了", "query_order"),
    ("please cancel the order I placed on Monday", "cancel_order"),
    ("order A7 申请退款", "refund_order"),
    ("what's the weather like in Lisbon", "check_weather"),
    ("上海今天的天气", "check_weather"),
    ("ＴＩＤＹＩＮＧ folders", "archive_files"),
]
UNRELATED = [
    "Write a poem about the sea",
    "What is the capital of Australia?",
    "Can you tell me when the user is asking?",
    "who are you",
    "给我讲一个笑话",
    "我想听周杰伦的歌",
    "xyzzy plugh",
]


def names(matches):
    return [match.listing.name for match in matches]


@pytest.mark.parametrize("examples", [True, False])
@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_a_small_catalog_finds_what_fits_and_nothing_else(size, examples):
    for request, skill in FITTING:
        chosen = sorted(SHOP, key=lambda each: each.name != skill)[:size]
        router = Router([each if examples else replace(each, examples=()) for each in chosen])
        assert names(router.search(request))[:1] == [skill], request
        assert [text for text in UNRELATED if router.search(text)] == []


@pytest.mark.parametrize("size", [300, 2100])
def test_a_large_catalog_does_too(size):
    others = [
        Listing(f"read_dial{n}", "1.0.0", f"Use when the user asks for dial{n} of plant{n % 50}.")
        for n in range(size)
    ]
    router = Router([*SHOP, *others])
    for request, skill in [*FITTING, ("what does dial217 show", "read_dial217")]:
        assert names(router.search(request))[:1] == [skill], request
    assert [text for text in UNRELATED if router.search(text)] == []
    assert len(router.search("plant7", k=10_000)) == size // 50
    assert len(router.search("read", k=10_000)) == size


def test_a_min_score_of_zero_never_abstains():
    assert len(ROUTER.search("xyzzy", min_score=0)) == 5
    assert len(ROUTER.search("xyzzy", min_score=0, k=100)) == len(SHOP)


def test_a_min_score_cuts_the_list():
    first, second, *_ = ROUTER.search("cancel my order", min_score=0)
    assert ROUTER.search("cancel my order", min_score=(first.score + second.score) / 2) == [first]


@pytest.mark.parametrize("text", ["", " \n", "🙂👍🏽", "?!", "\ud800", "order " * 20_000], ids=len)
def test_an_empty_or_huge_request_finds_nothing(text):
    assert ROUTER.search(text) == ROUTER.search(text, min_score=0, context=["order"]) == []


def test_a_long_request_is_read_at_its_ends():
    request = "lorem ipsum " * 1500 + "now tidy my downloads folder"
    assert len(request) < limits.ROUTE_REQUEST_CHARS
    assert names(ROUTER.search(request, min_score=0))[0] == "archive_files"


def test_catalogs_with_nothing_to_index():
    assert Router([]).search("order", min_score=0) == []
    assert Router([Listing("_", "1.0.0", "🙂")]).search("order") == []
    assert names(Router([Listing("查询", "1.0.0", "查询订单")]).search("订单")) == ["查询"]


@pytest.mark.parametrize("spelled", ["query_order", "query-order", " Query-Order "])
def test_a_name_finds_its_skill_first(spelled):
    rival = listing("query_orders", like="query_order", keywords=["query order"], priority=9)
    router = Router([rival, listing("query_order", status="deprecated")])
    assert names(router.search(spelled)) == ["query_order", "query_orders"]
    assert names(router.search(spelled, exclude=[spelled.strip()])) == ["query_orders"]


def test_a_name_of_filler_words_is_found_too():
    (match,) = Router([*SHOP, Listing("get-help", "1.0.0", "Opens a ticket.")]).search("get_help")
    assert (match.listing.name, match.words) == ("get-help", ("get", "help"))


def test_a_match_names_its_words_as_they_were_typed():
    assert ROUTER.search("the shipping of orders 的物流")[0].words == ("shipping", "orders", "物流")


def test_a_misspelling_still_ranks():
    assert names(ROUTER.search("temprature forcast", min_score=0))[0] == "check_weather"


def test_a_long_number_is_a_word():
    forms = [Listing(f"file_{n}", "1.0.0", f"Fills form {n}.") for n in (1040, 1099)]
    assert names(Router(forms).search("my 1099")) == ["file_1099"]


def test_not_for_is_not_indexed():
    assert Router([listing("query_order", not_for="Volcanoes.")]).search("volcanoes") == []


def test_filters():
    router = Router(
        [
            listing("query_order", domain="shop", tags=["Read-Only"]),
            listing("cancel_order", domain="shop"),
            listing("refund_order", domain="money"),
        ]
    )
    assert names(router.search("order", domain="money")) == ["refund_order"]
    assert names(router.search("order", domain="shop", tag="read-only")) == ["query_order"]
    assert router.search("order", domain="money", tag="read-only", min_score=0) == []


def test_a_session_searches_its_own_version():
    canary = listing("query_order", "2.0.0", keywords=["invoice"])
    router = Router([*SHOP, canary])
    assert [m.listing for m in router.search("invoice", exclude={"query_order@1.0.0"})] == [canary]
    assert router.search("invoice", exclude={"query_order@2.0.0"}) == []
    assert "query_order" not in names(router.search("order", exclude={"query_order"}, min_score=0))


def test_a_canary_leaves_the_scores_of_the_stable_version_alone():
    router = Router([*SHOP, listing("query_order", "2.0.0")])
    with_canary = router.search("tracking number", exclude={"query_order@2.0.0"})[0]
    assert with_canary.score == pytest.approx(ROUTER.search("tracking number")[0].score, rel=0.02)


def test_priority_breaks_only_near_ties():
    def first(request, **priorities):
        listings = [replace(each, priority=priorities.get(each.name, 0)) for each in SHOP]
        return names(Router(listings).search(request))[0]

    assert first("convert an amount", convert_units=1) == "convert_units"
    assert first("convert an amount", convert_currency=1) == "convert_currency"
    assert first("convert an amount", convert_currency=-1) == "convert_units"
    assert first("convert dollars to euros", convert_units=1000) == "convert_currency"


def test_a_deprecated_skill_ranks_lower_and_a_disabled_one_is_gone():
    new = listing("trace_order", like="query_order", examples=[])
    old = listing("query_order", status="deprecated", replaced_by="trace_order")
    found = Router([old, new]).search("order status and tracking number")
    assert [match.listing for match in found] == [new, old]
    assert Router([replace(old, status="disabled")]).search("query_order", min_score=0) == []


def test_earlier_turns_settle_a_vague_request_but_not_a_clear_one():
    earlier = ["Will it rain in Paris tomorrow?"]
    assert ROUTER.search("and in Lisbon?") == []
    assert names(ROUTER.search("and in Lisbon?", context=earlier))[0] == "check_weather"
    assert names(ROUTER.search("cancel my order", context=earlier))[0] == "cancel_order"
    for turn, skill in (("miles to km", "convert_units"), ("dollars to yen", "convert_currency")):
        assert names(ROUTER.search("convert that amount", context=[turn]))[0] == skill


def test_threads_get_the_same_answers():
    requests = [request for request, _ in FITTING] * 30
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(Router(SHOP).search, requests)) == list(map(ROUTER.search, requests))


@given(st.text() | st.sampled_from([text for text, _ in FITTING]), st.permutations(SHOP))
def test_any_request_gives_ordered_scores_whatever_the_catalogs_order(text, shuffled):
    matches = ROUTER.search(text, min_score=0, k=8, context=[text[::-1]])
    scores = [match.score for match in matches]
    assert scores == sorted(scores, reverse=True)
    assert all(0 <= score <= 1 for score in scores)
    assert Router(shuffled).search(text, min_score=0, k=3, context=[text[::-1]]) == matches[:3]


def test_fold():
    assert fold("Ｔidying-FOLDERS!") == fold("tidy folder")
    assert fold("查 order单") == ("查", "order", "单")
