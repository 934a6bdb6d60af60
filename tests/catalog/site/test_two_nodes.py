"""Two nodes on one PostgreSQL database show the same pages."""

import pytest

from tests.catalog.site.shop import read, route, stock, text
from tests.support.catalog import Catalog, call


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_what_one_node_is_told_the_other_shows(catalog, market, request):
    first, second = stock(catalog), Catalog(market, catalog.url)
    request.addfinalizer(second.store.close)
    second.secrets, second.clock.now = first.secrets, first.clock.now

    first.report(route("x", request="dance"), call("x", code="BIZ_ERROR"))
    second.report(route("y", request="dance"), call("y", code="BIZ_ERROR"))
    second.steer("pause", reason="on the second node")
    first.node.watcher.expire()

    expected = {
        "/rollouts": "paused",
        "/rollouts/query_order": "on the second node",
        "/insight": "dance × 2",
        "/skills/query_order/calls?error_code=BIZ_ERROR": "BIZ_ERROR × 2",
    }
    for path, words in expected.items():
        shown = [text(read(node, path, "operator")) for node in (first, second)]
        assert shown[0] == shown[1], path
        assert words in shown[0], path
