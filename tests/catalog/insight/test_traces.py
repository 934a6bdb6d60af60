"""A record links to the trace that its event named."""

import pytest

from skillramp.core.errors import InvalidFile
from skillramp.core.settings import read_settings
from tests.support.catalog import call

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
TEMPLATE = "https://traces.example.com/find?id={trace_id}&view={}"


@pytest.mark.both_databases
def test_only_the_owner_gets_the_link_to_a_trace(catalog, market):
    market.skill()
    market.write("catalog/catalog.yaml", {"teams": {"commerce": {}}, "trace_url": TEMPLATE})
    catalog.publish()
    catalog.report(call("s1"), call("s2", trace_id=TRACE))

    found = catalog.get("/api/v1/records?skill=query_order", "agent").json["records"]
    assert [(each["private"]["trace_id"], each["private"]["trace_url"]) for each in found] == [
        (TRACE, f"https://traces.example.com/find?id={TRACE}&view={{}}"),
        (None, None),
    ]
    assert f'href="https://traces.example.com/find?id={TRACE}&amp;' in (
        catalog.get("/skills/query_order/calls", "agent").text
    )
    for path in ("/api/v1/records?skill=query_order", "/skills/query_order/calls"):
        assert TRACE not in catalog.get(path).text


def test_an_event_whose_trace_id_is_no_id_is_rejected(catalog, market):
    market.skill()
    catalog.publish()
    wrong = ["", "..", "a/b", "a b", f"{TRACE}\n", "a" * 129, 7]
    receipt = catalog.report(*(call("s", trace_id=each) for each in [*wrong, "1-67891233-abc"]))
    assert receipt["accepted"] == 1
    assert ["trace_id" in each["reason"] for each in receipt["rejected"]] == [True] * len(wrong)


@pytest.mark.parametrize(
    "template", ["javascript:open('{trace_id}')", "https://example.com/", "https://{trace_id}/x"]
)
def test_a_template_is_a_web_address_with_a_place_for_the_id(template):
    with pytest.raises(InvalidFile, match=r"catalog.yaml:1.*trace_id"):
        read_settings(f'trace_url: "{template}"'.encode())
