import pytest

from skillramp import Client
from skillramp.core.errors import Refused
from skillramp.review.replay import keep_case
from skillramp.review.routing.cases import ROUTING_CASES_FILE, read_routing_cases
from tests.support.catalog import Catalog

ORDER = {
    "keywords": ["order status", "parcel"],
    "idempotent": True,
    "parameters": {"id": {"type": "string", "required": True}},
}
STATE = "def run(params):\n    return {'id': params['id'], 'state': %r}\n"


@pytest.fixture
def recorded(market, listen):
    """An agent has routed two requests, and called a read, a write, a workflow and a login."""
    market.write("catalog/catalog.yaml", {"teams": {"commerce": {}}, "capture": "payloads"})
    market.skill(code=STATE % "paid", **ORDER)
    market.skill("send_refund")
    steps = [{"id": "refund", "skill": "send_refund"}]
    market.skill("close_case", code=None, type="workflow", steps=steps, idempotent=True)
    secret = {"pin": {"type": "string", "sensitive": True}}
    market.skill("check_login", idempotent=True, parameters=secret)
    market.commit()
    market.cli("sync")
    catalog = Catalog(market, f"sqlite:///{market.root}/.skillramp/catalog.db")
    token = catalog.secrets[catalog.token("agent", "agent", ["commerce"])]
    with Client(listen(catalog.app), token) as client:
        session = client.session("one")
        assert session.route("where is my parcel")[0].name == "query_order"
        assert session.route("tell a joke about penguins") == []
        for name, params in [
            ("query_order", {"id": "A1"}),
            ("close_case", {}),
            ("check_login", {"pin": "4711"}),
        ]:
            assert session.call(name, params).error_message is None
    catalog.store.close()
    return market


def test_a_replay_shows_what_changed_and_repeats_no_write(recorded):
    market = recorded
    same = market.json("replay")
    assert (same["requests"], same["calls"], same["differences"]) == (2, 1, [])
    assert same["skipped"] == {
        "send_refund is not idempotent": 1,
        "close_case calls send_refund, which is not idempotent": 1,
        "check_login takes sensitive values, which are not recorded": 1,
    }

    # Calling itself idempotent now does not make the recorded write safe to repeat.
    market.skill("send_refund", idempotent=True)
    market.skill("tell_joke", tier="L1")
    market.skill("track_parcel", keywords=["parcel"], examples=["where is my parcel"])
    market.skill(code=STATE % "sent", **ORDER | {"keywords": ["order status"]})
    changed = market.json("replay", exit_code=1)
    assert changed["skipped"]["send_refund is not idempotent"] == 1
    route, call = changed["differences"]
    assert (route["before"], route["after"]) == ("query_order", "track_parcel")
    assert (call["before"]["data"]["state"], call["after"]["data"]["state"]) == ("paid", "sent")
    assert 'data.state: "paid" -> "sent"' in market.cli("replay", "query_order", exit_code=1).stdout

    market.cli("replay", "--keep", route["id"], "--expect", "nobody", exit_code=1)
    market.cli("replay", "--keep", route["id"])
    (case,) = read_routing_cases((market.root / ROUTING_CASES_FILE).read_bytes())
    assert (case.request, case.skill) == ("where is my parcel", "query_order")
    assert "already a case" in market.cli("replay", "--keep", route["id"], exit_code=1).stderr


def test_without_payloads_it_says_what_to_switch_on(market):
    market.skill()
    market.commit()
    market.cli("sync")
    assert "capture: payloads" in market.cli("replay").stdout


@pytest.mark.parametrize(
    "before",
    [b"", b"# none yet\n[]\n", b"\xef\xbb\xbf# kept\r\n- {request: hi, skill: null}"],
)
@pytest.mark.parametrize("request_", ["订单: #1, {a}", "two\n- lines", "null", "1.10"])
def test_a_kept_request_stays_text(market, before, request_):
    file = market.write(ROUTING_CASES_FILE, before)
    keep_case(market.root, request_, "query_order")
    cases = read_routing_cases(file.read_bytes())
    assert [case.request for case in cases] == ["hi"] * (b"hi" in before) + [request_]
    assert (b"#" in before) == file.read_bytes().startswith(b"#")


def test_a_list_that_cannot_be_appended_to_stays(market):
    file = market.write(ROUTING_CASES_FILE, b"[{request: hi, skill: null}]")
    with pytest.raises(Refused, match="by hand"):
        keep_case(market.root, "hello", None)
    assert file.read_bytes() == b"[{request: hi, skill: null}]"
