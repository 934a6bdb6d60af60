import json
import logging

import pytest

SECRET = 'p@ss "wörd"/1'
LEAKS = """
import json, skillramp, urllib.parse
def run(params):
    key = params.get("key") or params["card"]["pin"]
    text = f"{key} {key!r} {json.dumps(key)} {urllib.parse.quote_plus(key)}"
    print(text)
    if params["how"] == "refuse":
        raise skillramp.SkillError(text, key)
    if params["how"] == "crash":
        raise ValueError(text)
    return {"echo": [text], key: 1}
"""
CONTRACT = {
    "type": "object",
    "properties": {
        "how": {"type": "string"},
        "key": {"type": "string", "sensitive": True, "aliases": ["password"], "maxLength": 20},
        "card": {"$ref": "#/$defs/card"},
    },
    "$defs": {"card": {"properties": {"pin": {"sensitive": True}}}},
}


def capture_payloads(market):
    market.write("catalog/catalog.yaml", {"teams": {"commerce": {}}, "capture": "payloads"})


def as_tool_call(params):
    return {"type": "tool_use", "id": "t", "name": "query_order", "input": params}


@pytest.mark.parametrize("permission", [{}, {"permission": "admin"}])
def test_a_sensitive_value_reaches_no_model_event_or_log(hub, market, tmp_path, caplog, permission):
    caplog.set_level(logging.INFO, "skillramp")
    capture_payloads(market)
    hub.release(code=LEAKS, parameters=CONTRACT, **permission)
    client, told = hub.client(), []
    for given in ({"password": SECRET}, {"card": {"pin": SECRET}}, {"key": SECRET * 2}):
        for how in ("answer", "refuse", "crash"):
            session = client.session(f"s{len(told)}")
            session.route(f"query order with {SECRET * (2 if 'key' in given else 1)}")
            told.append(session.answer(as_tool_call(given | {"how": how})))
    hub.down()
    client.flush()
    spooled = "".join(file.read_text() for file in tmp_path.glob("cache/catalogs/*/events/*"))
    assert spooled.count("[hidden]") >= 18
    for text in (json.dumps(told), spooled, caplog.text):
        assert "p@ss" not in text and "p%40ss" not in text


def test_a_value_that_only_may_be_sensitive_is_not_hidden_from_the_model(hub):
    hub.release(code="def run(p): return '5 USD'", parameters={"key": {"sensitive": True}})
    told = hub.client().session("a").answer(as_tool_call({"currency": "USD"}))
    assert "5 USD" in json.dumps(told)


def test_a_secret_that_looks_like_an_error_code_does_not_change_it(hub):
    hub.release(parameters={"key": {"sensitive": True}, "n": {"required": True}})
    result = hub.client().session("a").call("query_order", {"key": "INPUT"})
    assert result.error_code == "MISSING_INPUT"


@pytest.mark.parametrize("captured", [False, True])
def test_payloads_leave_the_host_only_where_the_catalog_asks(hub, market, tmp_path, captured):
    if captured:
        capture_payloads(market)
    hub.release()
    client = hub.client()
    client.session("a").route("query order for ann")
    client.session("a").call("query_order", {"n": "for ann"})
    hub.down()
    client.flush()
    (file,) = tmp_path.glob("cache/catalogs/*/events/*")
    assert file.read_text().count("for ann") == 3 * captured


def test_the_catalog_takes_whatever_code_a_skill_raises(hub):
    code = "import skillramp\ndef run(p): raise skillramp.SkillError('no', '\\0\\ud800' * 200)"
    hub.release(code=code)
    client = hub.client()
    client.session("a").call("query_order")
    client.flush()
    assert hub.events("outcome", "error_code") == [("error", "?" * 64)]


def test_steps_and_fallbacks_use_the_sessions_version_and_report_their_own_calls(hub):
    hub.release("1.2.0")
    hub.release("1.3.0")
    hub.release(
        name="find_order", code="def run(p): 1 / 0", fallback="query_order", idempotent=True
    )
    steps = [{"id": "one", "skill": "find_order"}]
    hub.release(name="check_order", code=None, type="workflow", steps=steps)
    client = hub.client()
    results = [client.session("a").call("check_order") for _ in range(2)]
    assert results[1].data == {"by": "1.3.0"}
    client.flush()
    assert hub.events("skill", "outcome") == [
        *(("find_order", "error"), ("check_order", "error")),
        *(("find_order", "error"), ("query_order", "fine"), ("check_order", "fine")),
    ]


def test_what_is_reported_after_close_waits_in_the_spool(hub):
    hub.release()
    client = hub.client()
    session = client.session("a")
    client.close()
    session.feedback("query_order", good=True)
    assert hub.client().flush()
    assert hub.events("type") == [("feedback",)]
