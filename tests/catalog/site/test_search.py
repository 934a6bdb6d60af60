"""The list, a skill's page, its versions, and the teams."""

import ast

import pytest

from skillramp.core import limits
from tests.catalog.site.shop import PAGES, listed, read, text, texts, write_query_order


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("", ["find_order", "query_invoice", "query_order", "refund_order", "count_words"]),
        ("q=parcel shipped", ["query_order"]),
        ("q=发票", ["query_invoice"]),
        ("q=nt_wor", ["count_words"]),
        ("tier=l2", ["refund_order"]),
        ("domain=财务", ["query_invoice"]),
        ("team=Support", ["count_words"]),
        ("tag=money&tier=L3", ["query_order"]),
        ("status=deprecated&q=order", ["find_order"]),
    ],
)
def test_search_and_filters(window, query, names):
    assert listed(read(window, f"/?{query}", "operator")) == names


@pytest.mark.parametrize(
    "typed", ["find_order", " Find-Order ", "find order", "ｆｉｎｄ＿ｏｒｄｅｒ"]
)
def test_a_name_finds_its_skill_first_however_it_is_typed(window, typed):
    assert listed(read(window, "/", query_string={"q": typed}))[0] == "find_order"


def test_a_search_is_cut_after_its_filters_and_says_so(window, monkeypatch):
    monkeypatch.setattr(limits, "SEARCH_RESULTS", 1)
    page = read(window, "/?q=query order&status=deprecated")
    assert (listed(page), text(page, "h2")) == (["find_order"], "The best 1 matches")


@pytest.mark.parametrize(
    ("typed", "names"), [("开车去机场", []), ("发工资", []), ("票", ["query_invoice"])]
)
def test_a_shared_chinese_character_is_no_match_unless_it_is_typed_alone(window, typed, names):
    assert listed(read(window, "/", query_string={"q": typed})) == names


@pytest.mark.parametrize(
    "query", ["domain=财务", "team=Support", "tag=money&tier=L3", "status=deprecated&q=order"]
)
def test_the_json_link_gives_the_skills_of_the_page(window, query):
    page = read(window, f"/?{query}")
    found = window.get(page.select_one("link[rel=alternate]")["href"]).json["skills"]
    assert [each["name"] for each in found] == listed(page) != []


def test_a_row_shows_the_canary_the_owner_and_the_health(window):
    row = text(read(window, "/?q=parcel"), ".skills li")
    for fact in ("1.0.0", "L3", "canary 1.1.0 at 50%", "commerce", "2.4% errors", "42 calls"):
        assert fact in row


def test_paging_keeps_the_filters_and_loses_no_skill(catalog, market):
    names = [f"check_item_{number:02}" for number in range(30)]
    for name in names:
        market.skill(name)
    market.skill("count_words", tier="L1")
    catalog.publish()
    first = read(catalog, "/?tier=L3")
    second = read(catalog, "/" + first.select_one("a[rel=next]")["href"])

    assert listed(first) + listed(second) == names
    assert not second.select("a[rel=next]")


@pytest.mark.parametrize(
    ("path", "status", "advice"),
    [
        ("/?tier=L9", 400, "Tier has no choice “L9”"),
        ("/?page=9", 404, "The last is page 1"),
        ("/?page=-1", 400, "takes a whole number"),
        ("/?page=" + "9" * 5000, 400, "takes a whole number"),
        ("/?q=" + "a" * 2001, 400, "at most 2000 characters"),
        ("/?q=zebra", 200, "Try other words"),
        ("/skills/query_order?version=9.9.9", 404, "The newest are 1.1.0, 1.0.0"),
        ("/skills/query_order/compare?from=x", 404, "The newest are 1.1.0, 1.0.0"),
        ("/skills/find_order/compare", 200, "This skill has one release"),
        ("/skills/query_order/calls?outcome=x", 400, "It takes: fine, refusal"),
        ("/skills/query_order/calls?before=nan", 400, "takes a time"),
        ("/insight?days=0", 400, "takes a whole number"),
        ("/teams/nobody", 404, "no team named “nobody”"),
        ("/nowhere", 404, "Check the address"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_wrong_address_gets_a_helpful_page(window, path, status, advice):
    assert advice in text(read(window, path, status=status))


def test_an_empty_catalog_says_what_to_do_next(catalog):
    assert "first sync" in text(read(catalog, "/", status=503))
    assert "Sync has refused nothing" in text(read(catalog, "/operations", "operator"))
    catalog.publish()
    advice = {"/": "Contribute a skill", "/rollouts": "Merge a new", "/insight": "agent token"}
    for path, words in advice.items():
        assert words in text(read(catalog, path), ".empty")
    assert not read(catalog, "/insight").select(".finding")


@pytest.mark.parametrize("path", PAGES)
def test_every_page_shows_the_synced_commit_and_its_age(window, path):
    footer = text(read(window, path, "operator", status=None), "footer")
    assert window.market.git("rev-parse", "HEAD")[:10] in footer
    assert "synced 1 minute ago" in footer


def test_every_link_leads_somewhere(window):
    addresses = {
        path.partition("?")[0] + href if href.startswith("?") else href
        for path in PAGES
        for tag in read(window, path, "operator", status=None).select("[href], [src]")
        if (href := (tag.get("href") or tag["src"]).partition("#")[0]).startswith(("/", "?"))
    }
    assert len(addresses) > 40
    for address in addresses:
        window.get(address, "operator").close()


def test_a_skills_page(window):
    page = read(window, "/skills/Query-Order")
    snippet, sample, result = (each.get_text() for each in page.select(".stack .code pre")[:3])

    assert text(page, "h1") == "query_order 1.0.0"
    assert ast.parse(snippet)
    assert "{'order_id': 'A1'}" in snippet
    assert '"order_id": "A1"' in sample
    assert '"state": "sent"' in result
    assert texts(page, ".scroll td")[:3] == ["order_idrequired", "string", "The order number."]
    assert text(page, ".prose strong") == "one"
    assert "✓a changelog entry for 1.0.0" in texts(page, ".checks li")
    assert "○10 examples" in texts(page, ".checks li")
    assert text(page, ".versions .changes") == "breaking parameters.region is new and required"


def test_an_experimental_skill_is_listed_and_its_files_need_a_token(catalog, market):
    skill = "---\nname: tidy-notes\ndescription: Tidies notes.\n---\nStep {} is private.\n"
    for version, step in (("0.1.0", "one"), ("0.2.0", "two")):
        market.write("skills/tidy-notes/SKILL.md", skill.format(step))
        market.write("skills/tidy-notes/skill.yaml", {"version": version})
        catalog.publish()
    for path in ("/skills/tidy-notes", "/skills/tidy-notes/compare"):
        assert "is private" not in catalog.get(path).text
        assert "Step two is private" in catalog.get(path, "agent").text


def test_any_two_versions_compare(shop, market):
    write_query_order(market, "2.0.0")
    market.write("skills/shop/query_order/logo.png", b"\x89PNG\0")
    shop.publish()
    page = read(shop, "/skills/query_order/compare?from=1.0.0&to=2.0.0")

    assert "The contract is unchanged" in text(page)
    assert texts(page, ".diff h2") == ["logo.png added", "run.py changed", "skill.yaml changed"]
    assert "It is binary" in text(page, ".diff")
    assert texts(page, "tr.removed td:last-child")[1] == "- version: 1.0.0"
    assert texts(page, "tr.added td:last-child")[1] == "+ version: 2.0.0"


def test_a_retired_skill_names_its_replacement_and_its_callers(shop, market):
    banner = read(shop, "/skills/find_order").select_one(".note.warn")
    assert banner.a["href"] == "/skills/query_order"
    assert texts(banner, "p") == [
        "It cannot see split orders.",
        "Still called in the last 30 days by commerce (1).",
    ]

    folder = market.skill("find_order", "1.0.1", status="disabled", replaced_by="query_order")
    market.write(f"{folder}/README.md", "## 1.0.1\n\n- **Gone**\n- See [this](https://a.example)")
    shop.publish()
    page = read(shop, "/skills/find_order")
    assert texts(page, ".note.bad li") == ["Gone", "See this"]
    assert "disabled: no agent is offered it. Use query_order instead." in text(page, ".note.bad")
    assert "session.call" not in text(page)
    assert listed(read(shop, "/?q=find_order"))[0] == "find_order"


def test_operators_alone_see_what_sync_refused(shop, market):
    market.skill("find_order", description="Changed without a new version.")
    shop.publish()
    for path, words in {"/": "skills/shop/broken", "/skills/find_order": "Sync refused"}.items():
        assert words in text(read(shop, path, "operator"))
        assert words not in text(read(shop, path, "agent"))
    assert "description is missing" in text(read(shop, "/operations", "operator"))


def test_team_pages(window):
    assert texts(read(window, "/teams"), "td.n") == ["2", "0", "1", "0", "1", "0"]
    assert listed(read(window, "/teams/财务")) == ["query_invoice"]
    assert "refund_order" in listed(read(window, "/teams/commerce", "agent"))


def test_a_contributor_is_led_to_a_pull_request(window):
    link = read(window, "/contribute").select_one("a.primary")
    assert link["href"] == "https://github.com/example/skills/compare"
