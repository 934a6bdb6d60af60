"""A small catalog with something on every page, and ways to read those pages."""

from bs4 import BeautifulSoup

from tests.support.catalog import call, feedback

CHINESE = {"Accept-Language": "zh-CN,zh;q=0.9"}
ORDER_ID = {"type": "string", "required": True, "description": "The order number."}
README = """\
# Orders

Looks up **one** order. 查询一个订单。

| Field | Meaning |
| --- | --- |
| state | Where it is |

```python
total = 1.5  # "in euros"
```

## 1.0.0

The first release.
"""

# Every page, in each of its main states.
PAGES = (
    "/",
    "/?q=order&tier=L3",
    "/?tier=L9",
    "/skills/query_order",
    "/skills/find_order",
    "/skills/query_order/files",
    "/skills/query_order/compare",
    "/skills/query_order/calls",
    "/skills/query_order/feedback",
    "/sets",
    "/rollouts",
    "/rollouts/query_order",
    "/rollouts/query_order/plan",
    "/insight",
    "/teams",
    "/teams/commerce",
    "/contribute",
    "/operations",
    "/sign-in",
    "/skills/missing",
)


def write_first_versions(market):
    teams = {"commerce": {"github": "@example/commerce"}, "support": {}, "财务": {}}
    market.write("catalog/catalog.yaml", {"teams": teams, "capture": "payloads"})
    market.git("remote", "add", "origin", "git@github.com:example/skills.git")
    write_query_order(market, "1.0.0")
    retired = market.skill("find_order", status="deprecated", replaced_by="query_order")
    market.write(f"{retired}/README.md", "## 1.0.0\n\nIt cannot see split orders.\n")
    market.skill("refund_order", tier="L2", tags=["money"])
    market.skill("count_words", tier="L1", domain="text", owner="support")
    market.skill("query_invoice", owner="财务", description="查询发票的开具状态。", domain="财务")


def write_query_order(market, version, **parameters):
    folder = market.skill(
        version=version,
        code=f"def run(params):\n    return {{'state': 'sent', 'by': '{version}'}}\n",
        examples=["Has my parcel shipped yet?"],
        not_for="Totals over many orders.",
        keywords=["order status", "物流"],
        tags=["money"],
        parameters={"order_id": ORDER_ID, **parameters},
    )
    market.write(f"{folder}/README.md", README)
    case = {"kind": "normal", "params": {"order_id": "A1"}, "expect": {"data": {"state": "sent"}}}
    market.write(f"{folder}/tests/case.json", [case])


def write_second_versions(market):
    write_query_order(market, "1.1.0", region={"type": "string", "required": True})
    market.write("rollout/query_order.yaml", {"steps": [{"percent": 50, "hold": "1h30m"}]})


def route(session, *names, request=None):
    offered = [{"name": name, "version": "1.0.0", "score": 0.75} for name in names]
    about = {"session": session, "offered": offered, "request": request}
    return {"id": f"route-{session}", "type": "route"} | about


def traffic():
    return [
        *(call(f"s{n}", duration_ms=10) for n in range(40)),
        call("late", code="TIMEOUT", duration_ms=3000),
        call("old", "find_order"),
        route("unmatched", request="sing a song"),
        route("asked", "find_order", "query_order", request="where is A7?"),
        call("asked", duration_ms=10, params={"order_id": "A7"}, data={"state": "lost"}),
        feedback("asked", False),
    ]


def stock(catalog):
    """query_order 1.1.0 is a canary at 50%, and sync has refused one folder."""
    write_first_versions(catalog.market)
    catalog.clock.now -= 7 * 86400  # so that they are no longer new
    catalog.publish()
    catalog.clock.now += 7 * 86400
    write_second_versions(catalog.market)
    catalog.market.write("skills/shop/broken/skill.yaml", "name: broken\n")
    catalog.publish()
    assert catalog.report(*traffic())["rejected"] == []
    catalog.tick(60)
    catalog.token("operator", "operator")
    catalog.token("outsider", "reader", ["support"])
    return catalog


def read(catalog, path, by=None, **options):
    answer = catalog.get(path, by, **options)
    assert answer.status_code != 500, path
    return BeautifulSoup(answer.text, "html.parser")


def texts(page, selector):
    return [" ".join(each.get_text().split()) for each in page.select(selector)]


def text(page, selector="main"):
    return texts(page, selector)[0]


def listed(page):
    return texts(page, ".skills .name > a:first-child")
