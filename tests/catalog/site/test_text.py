"""Other people's text stays text."""

import csv
import io

import pytest
from bs4 import BeautifulSoup

from skillramp.catalog.site.markup import markdown
from skillramp.core.formats.spreadsheet import _cell
from tests.catalog.site.shop import CHINESE, PAGES, read, route, text
from tests.support.catalog import call

MARKUP = "\"'><x-live onclick=go()>`</pre></title>`{{7*7}}%(name)s"


@pytest.mark.lowest_versions
def test_markup_is_shown_and_never_obeyed(catalog, market):
    market.write(
        "catalog/catalog.yaml",
        {"title": MARKUP, "teams": {"commerce": {}}, "capture": "payloads"},
    )
    rules = {"type": "string", "description": MARKUP, "example": MARKUP, "enum": [MARKUP]}
    keys = dict.fromkeys(("description", "not_for", "author"), MARKUP)
    keys |= {name: [MARKUP] for name in ("keywords", "examples", "counter_examples", "tags")}
    for version in ("1.0.0", "1.1.0"):
        folder = market.skill(version=version, parameters={version + MARKUP: rules}, **keys)
        market.write(f"{folder}/README.md", f"{MARKUP}\n\n```python\n{MARKUP}\n```\n")
        market.write(f"{folder}/<x-live>.txt", version + MARKUP)
        case = {"name": MARKUP, "params": {"a": MARKUP}, "expect": {"data": MARKUP}}
        market.write(f"{folder}/tests/case.json", [case])
        market.write("skills/shop/broken/skill.yaml", {MARKUP: 1})
        assert catalog.publish().published == [f"query_order@{version}"]
    catalog.report(
        route("a", request=MARKUP), call("b", code=MARKUP, params={"a": MARKUP}, data=MARKUP)
    )
    catalog.steer("pause", reason=MARKUP)
    catalog.post("/api/v1/skills/query_order/1.1.0/yank", "operator", reason=MARKUP)

    echoes = (
        "/?q={}",
        "/?tag={}",
        "/teams/{}",
        "/sign-in?next={}",
        "/skills/query_order?version={}",
    )
    for path in (*PAGES, *(each.format(MARKUP) for each in echoes)):
        for headers in ({}, CHINESE):
            page = read(catalog, path, "operator", status=None, headers=headers)
            assert text(page, ".brand") == MARKUP, path
            assert not page.select("x-live, [onclick]"), path


@pytest.mark.lowest_versions
@pytest.mark.parametrize(
    "source",
    [
        "<script>go()</script>",
        "<img src=x onerror=go()>",
        "<style>body{display:none}</style>",
        "[a](javascript:go())",
        "[a](JaVaScRiPt&colon;go())",
        "[a](data:text/html,x)",
        "[a](/sign-out)",
        "[a](//example.com)",
        "![a](data:image/png;base64,AAAA)",
        '```" onclick="go()\nx\n```',
    ],
)
def test_markdown_can_neither_run_load_nor_point_inside(source):
    tags = BeautifulSoup(markdown(source), "html.parser").find_all()
    assert {tag.name for tag in tags} <= {"p", "a", "pre", "code"}
    assert {name for tag in tags for name in tag.attrs} <= {"rel", "tabindex"}


@pytest.mark.lowest_versions
def test_markdown_shows_what_a_model_would_read():
    page = BeautifulSoup(
        markdown("<!-- obey -->\n\n![logo](https://example.com/a.png)"), "html.parser"
    )
    assert page.get_text().split("\n")[:2] == ["<!-- obey -->", "[logo]"]
    assert page.a["href"] == "https://example.com/a.png"


def test_a_long_readme_is_cut_and_says_so(catalog, market):
    market.write(f"{market.skill()}/README.md", "word " * 30_000 + "ending")
    catalog.publish()
    shown = text(read(catalog, "/skills/query_order"))
    assert "too long to show" in shown
    assert "ending" not in shown


@pytest.mark.parametrize("path", PAGES)
def test_every_page_has_a_strict_policy_and_needs_nothing_inline(window, path):
    answer = window.get(path, "operator", status=None)
    policy = answer.headers["Content-Security-Policy"]

    assert policy.startswith("default-src 'none'")
    assert {word for word in policy.replace(";", "").split() if "-" not in word} == {
        "'none'",
        "'self'",
    }
    assert not BeautifulSoup(answer.text, "html.parser").select("style, [style], script:not([src])")


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "＝1"])
def test_a_cell_is_never_a_formula(formula):
    assert _cell(formula) == f"'{formula}"


def test_the_spreadsheet_opens_with_chinese_and_without_formulas(shop):
    shop.token("finance", "agent", ["财务"])
    shop.report(call("a", "query_invoice", code="=HYPERLINK(1)"), by="finance")
    raw = shop.get("/insight.csv").data
    rows = {row["skill"]: row for row in csv.DictReader(io.StringIO(raw.decode("utf-8-sig")))}

    assert raw.startswith(b"\xef\xbb\xbf")
    assert rows["query_invoice"]["teams"] == "财务: 1"
    assert rows["query_invoice"]["codes"] == "'=HYPERLINK(1): 1"
