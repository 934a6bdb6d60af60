import pytest

from skillramp.core.errors import InvalidFile
from skillramp.review.routing.cases import RoutingCase, read_routing_cases

CLEAN = "- request: 查物流\n  skill: query_order\n- request: 404\n  skill: null\n"


@pytest.mark.parametrize(
    "raw",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("skill", "Skill").replace(" null", "").encode(),
    ],
)
def test_cases_as_people_save_them(raw):
    assert read_routing_cases(raw) == [
        RoutingCase("查物流", "query_order", 1),
        RoutingCase("404", None, 3),
    ]


@pytest.mark.parametrize("raw", [None, b"", b"# only a comment\n", b"[]"])
def test_no_cases(raw):
    assert read_routing_cases(raw) == []


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("- {request: a, skill: b}\n- request: c\n", ":2: this request names no skill"),
        ("- request: a\n  skil: b\n", ":2: unknown key 'skil'"),
        ("- skill: b\n", ":1: [0].request is missing"),
        ("request: a\n", ":1: the file must be a list"),
    ],
)
def test_a_fault_has_its_line(text, told):
    with pytest.raises(InvalidFile) as raised:
        read_routing_cases(text.encode())
    assert f"review/routing_cases.yaml{told}" in str(raised.value)
