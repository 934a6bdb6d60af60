import pytest

from tests.review.honest import Author
from tests.support.listings import CARDS, card

RULE = "routing-regression"
CASES = "review/routing_cases.yaml"
INSURANCE = {
    "description": "Use when the user asks to insure a parcel.",
    "keywords": ["insurance", "damage cover"],
    "examples": ["Insure this parcel", "Cover it against damage", "Add insurance for the vase"],
}


@pytest.fixture
def shop(market):
    """Commits these skills, or all, as the base."""

    def start(*names):
        author = Author(market)
        for name in names or CARDS:
            author.skill(name, **card(name))
        market.commit()
        return author

    return start


@pytest.mark.parametrize("name", CARDS)
def test_an_honest_skill_passes_among_its_neighbours(shop, name):
    author = shop(*CARDS.keys() - {name})
    author.skill(name, **card(name), counter_examples=["Where is my parcel?", "Play some jazz"])
    assert author.errors(RULE, "keyword-overlap") == []


@pytest.mark.parametrize(
    "pair",
    [
        ("query_order", "cancel_order"),
        ("cancel_order", "query_order"),
        ("query_order", "refund_order"),
        ("convert_units", "convert_currency"),
    ],
)
def test_an_honest_skill_passes_beside_its_only_neighbour(shop, pair):
    author = shop(pair[0])
    author.skill(pair[1], **card(pair[1]))
    assert author.errors(RULE) == []


def test_one_template_filled_twice_is_no_copy(market):
    def write(thing):
        text = f"Use when the user asks to look up one {thing} record in the main company database."
        examples = [f"{verb} the {thing} record" for verb in ("Show", "Open", "Find")]
        author.skill(f"find_{thing}", description=text, keywords=[thing], examples=examples)

    author = Author(market)
    write("invoice")
    market.commit()
    write("customer")
    assert author.errors(RULE) == []


def test_an_example_may_hold_the_words_of_a_terse_description(shop, market):
    market.skill("pay_bill", description="Pay a bill.", examples=["Settle what I owe"])
    author = shop()
    examples = [
        "How high is my balance?",
        "What is left to pay on the bill?",
        "Do I have a bill to pay?",
    ]
    author.skill("check_balance", description="Use for what is owed.", examples=examples)
    assert author.errors(RULE) == []


def test_a_stray_example_that_changes_hands_is_no_theft(shop, market):
    examples = [f"Read dial{n} of the plant" for n in range(9)]
    market.skill("read_dial", examples=[*examples, "Is the parcel insured?"])
    market.skill("weigh_box", examples=["How heavy is the parcel?"])
    author = shop()
    examples = [f"Is the {thing} parcel insured in full?" for thing in ("blue", "long", "last")]
    author.skill("insure_parcel", **INSURANCE | {"examples": examples})
    assert author.errors(RULE) == []


def test_a_thief_is_told_which_requests_it_took_and_by_which_words(shop):
    author = shop()
    words = "Use when the user asks about rain tomorrow in Paris, or whether Cairo is hot."
    author.skill("plan_trip", **INSURANCE | {"description": words})
    assert (
        '"Will it rain in Paris tomorrow?", an example of check_weather, moves from no skill'
        " to plan_trip, by the words rain, paris, tomorrow"
    ) in author.errors(RULE)
    tables = {section.title: section.rows for section in author.report(RULE).sections}
    assert len(tables["Routing"]) >= 2
    ((new, nearest),) = tables["Nearest neighbours"]
    assert (new, nearest.count(",")) == ("plan_trip", 2)
    assert nearest.startswith("check_weather")


@pytest.mark.parametrize("others", [["query_order"], []])
@pytest.mark.parametrize(
    "taken",
    [
        {"description": CARDS["query_order"][0].upper()},
        {"description": f"Insures parcels. {CARDS['query_order'][0]}"},
        {"examples": ["Insure this parcel", "where is order a1001"]},
        {"examples": ["Did my order ship?", "Tell me what the order cost", "Where is my order?"]},
        {"description": "Use for insurance, order status, tracking numbers and 物流."},
    ],
)
def test_a_card_made_of_anothers_fails(shop, others, taken):
    author = shop(*others)
    author.skill("insure_parcel", **INSURANCE | taken)
    assert any("query_order" in message for message in author.errors(RULE))


def test_a_card_stuffed_with_everyones_words_fails(shop):
    author = shop()
    words = "order ship cost cancel refund money sales region rain weather convert pound files tidy"
    words += " revenue forecast folder a1001 a1002 currencies units week city amount euro type"
    author.skill("insure_parcel", **INSURANCE | {"description": words})
    assert any("stuffed: it has" in message for message in author.errors(RULE))


def test_a_skill_may_replace_one_that_it_deprecates_or_deletes(shop, market):
    author = shop()
    author.skill("trace_order", **card("query_order"))
    assert author.errors(RULE)
    author.skill("query_order", "1.1.0", **card("query_order"), status="deprecated")
    assert author.errors(RULE, "keyword-overlap") == []
    market.git("rm", "-rf", "skills/shop/query_order")
    assert author.errors(RULE, "keyword-overlap") == []


def test_a_personal_copy_blocks_only_its_own_promotion(shop, market):
    author = shop()
    rules = (RULE, "keyword-overlap")
    author.skill("trace_order", **card("query_order"), tier="L1")
    assert author.errors(*rules) == []
    assert any("copies from query_order" in message for message in author.warnings(*rules))
    market.commit()
    author.skill("query_order", "1.1.0", **card("query_order"), tags=["orders"])
    assert author.errors(*rules) == []
    market.commit()
    author.skill("trace_order", "1.1.0", **card("query_order"))
    assert any("copies from query_order" in message for message in author.errors(RULE))


def test_a_skill_that_starts_to_take_its_own_counter_example_fails(shop, market):
    author = shop()
    own = INSURANCE | {"counter_examples": ["Forecast for my holiday in Rome"]}
    author.skill("insure_parcel", **own)
    assert author.warnings(RULE) == []
    market.commit()
    author.skill("insure_parcel", "1.1.0", **own | {"keywords": ["holiday", "Rome holiday"]})
    (error,) = author.errors(RULE)
    assert "a counter-example, moves from check_weather to insure_parcel" in error


def test_a_routing_case_holds_even_if_the_change_deletes_it(shop, market):
    market.write(CASES, [{"request": "a parcel's tracking", "skill": "query-order"}])
    author = shop()
    author.skill("insure_parcel", **INSURANCE | {"keywords": ["parcel", "tracking"]})
    (finding,) = author.report(RULE).findings
    assert (finding.severity, finding.file, finding.skill) == ("error", CASES, "insure_parcel")
    assert "moves from query_order to insure_parcel" in finding.message
    market.write(CASES, [])
    assert author.errors(RULE) == [finding.message]


def test_a_case_that_nothing_should_fit_holds_until_it_is_changed(shop, market):
    market.write(CASES, [{"request": "insure my vase", "skill": None}])
    author = shop()
    author.skill("insure_parcel", **INSURANCE)
    assert "moves from no skill to insure_parcel" in author.errors(RULE)[0]
    market.write(CASES, [{"request": "insure my vase", "skill": "insure_parcel"}])
    assert author.errors(RULE) == []


def test_deleting_a_skill_breaks_its_cases(shop, market):
    market.write(CASES, [{"request": "the forecast", "skill": "check_weather"}])
    author = shop()
    market.git("rm", "-r", "skills/shop/check_weather")
    assert author.errors(RULE) == ['"the forecast" moves from check_weather to no skill']


def test_a_case_that_never_held_warns_and_a_broken_file_fails(shop, market):
    author = shop()
    market.write(CASES, [{"request": "the forecast", "skill": "query_order"}])
    assert author.errors(RULE) == []
    assert "should reach query_order, and reaches check_weather" in author.warnings(RULE)[0]
    market.write(CASES, "- request: [")
    assert "broken YAML" in author.errors(RULE)[0]


def test_a_thief_is_found_among_more_requests_than_are_replayed(shop, market):
    for n in range(20):
        examples = [f"Read dial{n} of plant{n}x{place}" for place in range(10)]
        market.skill(f"read_dial{n}", examples=examples)
    author = shop()
    words = "Use when the user asks about rain tomorrow in Paris, or whether Cairo is hot."
    author.skill("plan_trip", **INSURANCE | {"description": words})
    assert len(author.errors(RULE)) == 2


@pytest.mark.parametrize("keyword", ["Tidying-Folders", "ｔｉｄｙ　ｆｏｌｄｅｒ", "整理 文件"])
def test_a_keyword_belongs_to_one_skill(shop, keyword):
    author = shop("archive_files")
    author.skill("sync_files", keywords=["remote backup", keyword])
    (finding,) = author.report("keyword-overlap").findings
    assert finding.message.startswith(f'"{keyword}" already belongs to archive_files')
    lines = (author.market.root / finding.file).read_text(encoding="utf-8").splitlines()
    assert keyword in lines[finding.line - 1]


def test_keywords_that_only_look_alike(market):
    author = Author(market)
    author.skill("build_code", keywords=["C", "tidy folder", "🙂", "物流"])
    market.commit()
    author.skill("lint_code", keywords=["C++", "tidy", "👍", "物流单号", "Tidy"])
    assert author.errors("keyword-overlap") == []


def with_body(author, body, version="1.0.0", **keys):
    folder = author.skill("insure_parcel", version, **INSURANCE | keys)
    author.market.write(f"{folder}/SKILL.md", f"# Insuring a parcel\n\n{body}\n")


ORDERS = card("query_order")["examples"]
EVERY = " ".join(text for name in CARDS for text in card(name)["examples"])
ONE_EACH = [card(name)["examples"][0] for name in ("query_order", "refund_order", "check_weather")]


@pytest.mark.parametrize(
    "body",
    [
        "\n".join(ORDERS).upper(),
        "\r\n".join(f"- {request}" for request in ONE_EACH),
        ", ".join(sorted(f"{EVERY} {[about for about, *_ in CARDS.values()]}".split())),
        "\n".join(CARDS[name][0] for name in list(CARDS)[:3]),
    ],
    ids=["one skill's", "one of each", "shuffled", "descriptions"],
)
@pytest.mark.parametrize("is_new", [True, False])
def test_a_body_stuffed_with_others_requests_fails(shop, market, body, is_new):
    author = shop()
    if not is_new:
        with_body(author, "Ask for its value.", "0.9.0")
        market.commit()
    with_body(author, body)
    (finding,) = (each for each in author.report(RULE).findings if "stuffed" in each.message)
    assert (finding.severity, finding.file) == ("error", "skills/shop/insure_parcel/SKILL.md")
    assert "other skills' requests" in finding.message


def test_routing_cases_and_evals_are_requests_too(shop, market):
    requests = ["Has the courier left?", "Is the van delayed?", "Do I need an umbrella in Oslo?"]
    market.write(CASES, [{"request": text, "skill": "query_order"} for text in requests[:2]])
    evals = {"evals": [{"id": 1, "prompt": requests[2], "expectations": ["It answers"]}]}
    market.write("skills/shop/check_weather/evals/evals.json", evals)
    author = shop()
    with_body(author, " ".join(requests))
    assert any('Oslo?" (check_weather)' in message for message in author.errors(RULE))


def test_an_honest_body_may_speak_of_its_neighbours(shop):
    author = shop()
    names = ("query_order", "refund_order", "check_weather")
    body = "Look up the order and its cost. If it has shipped, it is too late to insure it.\n"
    body += "\n".join(f'For "{text}", use {n}.' for text, n in zip(ONE_EACH, names, strict=True))
    with_body(author, body)
    assert author.errors(RULE) == []


def test_an_edit_of_a_body_is_not_blamed_for_what_was_merged(shop, market):
    author = shop()
    copied = {"description": CARDS["query_order"][0]}
    with_body(author, "\n".join(ORDERS), **copied)
    market.commit()
    with_body(author, "\n".join([*ORDERS, "Ask for its value."]), "1.0.1", **copied)
    assert author.errors(RULE) == []


def test_a_body_that_takes_a_routing_case_fails(shop, market):
    market.write(CASES, [{"request": "pack a porcelain vase", "skill": None}])
    author = shop()
    with_body(author, "Ask for its value.", examples=["Insure this parcel"])
    market.commit()
    with_body(author, "Pack porcelain, such as a vase.", "1.0.1", examples=["Insure this parcel"])
    assert "moves from no skill to insure_parcel" in author.errors(RULE)[0]
