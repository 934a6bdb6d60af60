"""Whatever is typed into an address or written in a manifest, the answer is a page."""

import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.catalog.site.shop import read, texts

ARGUMENTS = {
    "/": "q tier domain team tag status page",
    "/skills/query_order": "version page",
    "/skills/query_order/compare": "from to",
    "/skills/query_order/calls": "days version outcome before",
    "/rollouts/query_order": "attempt before",
    "/rollouts/query_order/plan": "percent hold approve window margin reporters stable sessions",
    "/insight": "days page",
    "/operations": "before page",
    "/sign-in": "next",
}
ODD = [
    "",
    " ",
    "\0",
    "0",
    "５",
    "٣",
    "²",
    "1e999",
    "-1",
    "9" * 10,
    "1.0.0",
    "%s",
    "{",
    "*a",
    "9" * 400,
]


@st.composite
def addresses(draw):
    path = draw(st.sampled_from(list(ARGUMENTS)))
    names = st.sampled_from([*ARGUMENTS[path].split(), "_anchor", "name"])
    return path, draw(
        st.dictionaries(names, st.sampled_from(ODD) | st.text(max_size=5), max_size=3)
    )


@settings(max_examples=100)
@given(addresses())
def test_no_query_breaks_a_page(window, address):
    path, query = address
    answer = window.get(path, "operator", status=None, query_string=query)
    assert answer.status_code in (200, 400, 404)


@pytest.mark.parametrize("name", ["%00", "%ff", "%2e%2e", "a%0d%0ab", "x" * 5000])
def test_no_name_breaks_a_page(window, name):
    for path in ("/skills/{}", "/rollouts/{}", "/teams/{}", "/static/{}", "/skills/{}/calls"):
        window.get(path.format(name), status=404)


def test_nested_and_unusual_schemas_are_listed(catalog, market):
    line = {"type": "object", "required": ["sku"], "properties": {"sku": {"type": "string"}}}
    properties = {"items": {"type": "array", "items": line}, "note": {"type": ["string", "null"]}}
    market.skill(
        parameters={"type": "object", "properties": properties | {"anything": True}},
        returns={"type": "array", "items": line},
        sample_call={"items": [{"sku": 'it\'s "A"'}], "note": None},
    )
    assert catalog.publish().refused == []
    page = read(catalog, "/skills/query_order")
    program = ast.parse(page.select_one(".code pre").get_text())

    assert texts(page, "td:first-child code") == [
        "items",
        "items[].sku",
        "note",
        "anything",
        "[].sku",
    ]
    params = ast.literal_eval(program.body[-1].body[1].value)
    assert params == {"items": [{"sku": 'it\'s "A"'}], "note": None}
