import asyncio
import base64
import json
import os
import re
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import mcp
import pytest

from skillramp import Client
from skillramp.agent.mcp import create_server
from tests.support.catalog import QUICK_PLAN, Clock
from tests.support.market import FAILS
from tests.support.programs import require
from tests.support.project import documented

FOUR = ["find_skills", "read_skill", "call_skill", "give_feedback"]
ECHO = (
    "def run(params, context):\n    print('noise')\n    return {**params, 's': context.session}\n"
)
ORDER_ID = {"order_id": {"type": "string", "required": True}}
CALL = {"name": "query_order", "params": {"order_id": "A1"}}


@pytest.fixture
def shop(catalog):
    market = catalog.market
    market.write("rollout/defaults.yaml", QUICK_PLAN)
    market.skill(code=ECHO, parameters=ORDER_ID, tier="L2")
    market.skill("pay_salary", tier="L2", owner="other", domain="people")
    market.write("skills/text/guide/SKILL.md", "---\nname: guide\ndescription: d\n---\nBe brief.")
    market.write("skills/text/guide/skill.yaml", {"tier": "L3"})
    market.write("skills/text/guide/terms.md", "术语")
    catalog.publish()
    return catalog


@pytest.fixture
def env(url, token):
    return {"SKILLRAMP_URL": url, "SKILLRAMP_TOKEN": token}


@pytest.fixture
def host(shop, url, token):
    """Runs `talk(host)` against a server in this process."""
    with Client(url, token) as client:

        def run(talk, name="a-host", **options):
            client.refresh()
            about = mcp.types.Implementation(name=name, version="1")
            return connect(create_server(client, **options), talk, client_info=about)

        yield run


@pytest.fixture
def over_http(shop, env):
    command = [sys.executable, "-m", "skillramp", "mcp", "--port", "0"]
    env = env | {"CLAUDE_CODE_SESSION_ID": "the-shell-that-started-it"}
    with subprocess.Popen(command, env=os.environ | env, stderr=subprocess.PIPE, text=True) as ran:
        yield ran, re.search(r"http://\S+", ran.stderr.readline())[0]
        ran.terminate()


def connect(server, talk, **options):
    async def run():
        async with mcp.Client(server, **options) as host:
            return await talk(host)

    return asyncio.run(run())


async def ask(host, tool, meta=None, /, **arguments):
    result = await host.call_tool(tool, arguments, meta=meta)
    assert json.loads(result.content[0].text) == result.structured_content
    assert result.is_error == (result.structured_content.get("status") == "failed")
    return result.structured_content


async def session_of(host, meta=None):
    return (await ask(host, "call_skill", meta, **CALL))["data"]["s"]


async def tool_names(host):
    return [tool.name for tool in (await host.list_tools()).tools]


@pytest.mark.lowest_versions
def test_stdio_finds_reads_calls_and_rates_a_skill_on_the_marketplaces_own_state(market):
    market.write("catalog/catalog.yaml", {"teams": {"commerce": {}}, "capture": "payloads"})
    market.skill(code=ECHO, parameters=ORDER_ID, tier="L2", permission="orders")
    market.commit()
    market.cli("sync")

    async def talk(host):
        assert await tool_names(host) == FOUR
        [card] = (await ask(host, "find_skills", request="query my order"))["skills"]
        read = await ask(host, "read_skill", name=card["name"])
        assert read["parameters"]["required"] == ["order_id"]
        assert await session_of(host) == "chat-7"
        assert await ask(host, "give_feedback", name="query-order", good=False) == {
            "recorded": True
        }

    args = ["-m", "skillramp", "-C", str(market.root), "mcp", "--session=chat-7", "--grant=orders"]
    server = mcp.StdioServerParameters(command=sys.executable, args=args, env={**os.environ})
    connect(mcp.stdio_client(server), talk)
    [row] = market.json("report")["rows"]
    assert (row["offered"], row["calls"], row["bad"]) == (1, 1, 1)
    replayed = market.json("replay")
    assert (replayed["requests"], replayed["differences"]) == (1, [])


def test_a_faulty_canary_that_is_called_only_through_mcp_is_rolled_back(shop, over_http):
    process, address = over_http
    shop.market.skill(version="1.1.0", code=FAILS, parameters=ORDER_ID, tier="L2")
    shop.publish()

    async def talk(host):
        # After five errors the canary's circuit breaker opens, which counts as a failure too.
        seen = []
        while ("1.1.0", "UNAVAILABLE") not in seen:
            result = await ask(host, "call_skill", {"skillramp/session": f"s{len(seen)}"}, **CALL)
            seen.append((result["version"], result["error_code"]))
            assert len(seen) < 100
        assert seen.count(("1.1.0", "INTERNAL_ERROR")) == 5

    connect(address, talk)
    process.send_signal(signal.SIGTERM)  # what it has yet to send must still arrive
    assert process.wait(30) == 0
    shop.tick()
    assert shop.status()["state"] == "rolled_back"
    assert shop.status()["arms"]["canary"]["failed"] == 6


@pytest.mark.lowest_versions
def test_over_http_a_connection_is_a_session_unless_the_caller_names_one(over_http):
    async def talk(host):
        assert await session_of(host, {"skillramp/session": "会话"}) == "会话"
        return {await session_of(host), await session_of(host)}

    _, address = over_http
    found = [connect(address, talk, mode=mode) for mode in ("auto", "auto", "legacy", "2026-07-28")]
    assert [len(each) for each in found] == [1] * 4
    assert len(set.union(*found)) == 4

    headers = {"Skillramp-Session": "named", "Accept": "application/json, text/event-stream"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}

    def post(method, params, **more):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return httpx.post(address, json=body, headers=headers | more)

    assert post("initialize", hello, Origin="https://other.example").status_code == 403
    headers["Mcp-Session-Id"] = post("initialize", hello).headers["Mcp-Session-Id"]
    answer = post("tools/call", {"name": "call_skill", "arguments": CALL}).json()
    assert answer["result"]["structuredContent"]["data"]["s"] == "named"


def test_the_inspector_finds_and_calls_a_skill(over_http, npm_client):
    def inspect(tool, *arguments):
        options = ("--method", "tools/call", "--tool-name", tool, "--tool-arg", *arguments)
        _, printed = npm_client("mcp-inspector", "--cli", over_http[1], *options)
        return json.loads(printed)["structuredContent"]

    [card] = inspect("find_skills", "request=query my order")["skills"]
    result = inspect("call_skill", f"name={card['name']}", 'params={"order_id": "A1"}')
    assert (result["status"], result["data"]["order_id"]) == ("success", "A1")


def test_the_manuals_typescript_host_works_with_a_sidecar(shop, over_http, npm_client, tmp_path):
    process, address = over_http
    example = documented("ts", "skillramp/session").replace("http://127.0.0.1:8701/mcp", address)
    (tmp_path / "host.ts").write_text(example)
    (tmp_path / "node_modules").symlink_to(Path(require("rolldown")).parents[1])
    # Node 20 cannot run TypeScript, so the types are stripped first.
    only_types = "--external=@modelcontextprotocol/client"
    npm_client("rolldown", tmp_path / "host.ts", only_types, "--file", tmp_path / "host.mjs")
    _, printed = npm_client("node", tmp_path / "host.mjs")
    assert printed == 'success {"order_id":"A1001","s":"conversation-42"}\n'
    process.terminate()
    process.wait(30)
    with shop.store.read() as connection:
        stored = connection.exec_driver_sql("SELECT type, session FROM events ORDER BY at").all()
    assert stored == [(each, "conversation-42") for each in ("route", "call", "feedback")]


def test_a_connection_without_an_id_gets_the_promoted_version_after_a_pause(shop, url, token):
    clock, named = Clock(), {"skillramp/session": "named"}

    async def version(host, after_s, meta=None):
        clock.now += after_s
        return (await ask(host, "call_skill", meta, **CALL))["version"]

    async def talk(host):
        assert [await version(host, 0), await version(host, 0, named)] == ["1.0.0"] * 2
        shop.market.skill(version="1.1.0", code=ECHO, parameters=ORDER_ID, tier="L2")
        shop.publish()
        shop.steer("promote")
        client.refresh()
        assert [await version(host, 1800), await version(host, 1800)] == ["1.0.0"] * 2
        clock.now += 1801
        await ask(host, "give_feedback", name="query_order", good=False)
        assert [await version(host, 0), await version(host, 0, named)] == ["1.1.0", "1.0.0"]

    with Client(url, token) as client:
        connect(create_server(client, clock=clock), talk)
    with shop.store.read() as connection:
        query = "SELECT version FROM events WHERE type = 'feedback'"
        assert connection.exec_driver_sql(query).all() == [("1.0.0",)]


def test_a_host_may_give_a_call_an_idempotency_key(host):
    async def talk(host):
        keyed = [{"skillramp/session": each, "skillramp/idempotency-key": "k"} for each in "ab"]
        assert [await session_of(host, meta) for meta in keyed] == ["a", "a"]
        with pytest.raises(mcp.MCPError, match="must be text"):
            await session_of(host, {"skillramp/idempotency-key": {}})

    host(talk)


@pytest.mark.parametrize(("options", "claimed"), [([], 1), (["--local-keys"], 0)])
def test_a_sidecar_claims_a_writes_key_unless_it_is_alone(shop, env, options, claimed):
    shop.market.skill("refund_order", tier="L2", idempotent=False)
    shop.publish()

    async def talk(host):
        meta = {"skillramp/idempotency-key": "k"}
        return await ask(host, "call_skill", meta, name="refund_order", params={})

    args = ["-m", "skillramp", "mcp", *options]
    server = mcp.StdioServerParameters(command=sys.executable, args=args, env=os.environ | env)
    assert connect(mcp.stdio_client(server), talk)["status"] == "success"
    with shop.store.read() as connection:
        assert len(connection.exec_driver_sql("SELECT * FROM idempotency_keys").all()) == claimed


def test_a_domains_skills_are_tools_of_their_own(shop, host):
    shop.market.skill("查询物流")
    shop.market.skill("call_skill")
    shop.publish()

    async def talk(host):
        *four, order, chinese = (await host.list_tools()).tools
        assert [tool.name for tool in (*four, order)] == [*FOUR, "query_order"]
        assert order.input_schema["required"] == ["order_id"]
        assert (await ask(host, "query_order", order_id="A1"))["data"]["order_id"] == "A1"
        assert (await ask(host, chinese.name))["data"] == {"ok": True}
        assert (await ask(host, "guide"))["error_code"] == "NOT_FOUND"

    host(talk, domains=["Shop", "people"])


def test_instructions_and_their_files_are_read(host):
    async def talk(host):
        read = await ask(host, "read_skill", name="guide")
        assert (read["instructions"], read["files"]) == ("Be brief.", ["terms.md"])
        file = await ask(host, "call_skill", name="guide", params='{"file": "terms.md"}')
        assert file["data"]["text"] == "术语"

    host(talk)


def test_a_skills_files_are_attached_and_its_secrets_hidden(shop, host):
    code = (
        "def run(params):\n"
        "    names = ['a.png', 'b.csv', 'c.bin']\n"
        "    for name in names:\n"
        "        with open(name, 'w') as file:\n"
        "            file.write(name)\n"
        "    return {'files': names, 'echo': params['pin']}\n"
    )
    shop.market.skill("make_files", code=code, parameters={"pin": {"sensitive": True}})
    shop.publish()
    arguments = {"name": "make_files", "params": {"pin": "very-secret"}}
    result = host(lambda h: h.call_tool("call_skill", arguments))
    assert result.structured_content["files"] == {"b.csv": "b.csv"}
    in_codex = host(lambda h: h.call_tool("call_skill", arguments), name="codex-mcp-client")
    assert (in_codex.content, in_codex.structured_content) == (result.content, None)
    text, image, table, other = result.content
    assert "very-secret" not in text.text
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", b"a.png")
    assert (table.resource.text, base64.b64decode(other.resource.blob)) == ("b.csv", b"c.bin")


def test_a_models_mistakes_come_back_as_results(host):
    mistakes = [
        ("find_skills", {}, "INVALID_INPUT", "lacks request"),
        ("give_feedback", {"name": "guide", "good": "no"}, "INVALID_INPUT", "boolean"),
        ("call_skill", {"name": "query_order", "order_id": "A1"}, "INVALID_INPUT", "and params"),
        ("call_skill", {"name": "query_order", "params": [1]}, "INVALID_INPUT", "object"),
        ("call_skill", {"name": "query_order"}, "MISSING_INPUT", "order_id"),
        ("read_skill", {"name": "query_ordr"}, "NOT_FOUND", "Did you mean query_order?"),
        ("read_skill", {"name": "pay_salary"}, "NOT_FOUND", "no skill named"),
        ("call_skill", {"name": "pay_salary"}, "NOT_FOUND", "no skill named"),
        ("give_feedback", {"name": "pay_salary", "good": True}, "NOT_FOUND", "no skill named"),
    ]

    async def talk(host):
        for tool, arguments, code, said in mistakes:
            result = await ask(host, tool, **arguments)
            assert (result["error_code"], said in result["error_message"]) == (code, True), result
        assert await ask(host, "find_skills", request="pay salary") == {"skills": []}
        with pytest.raises(mcp.MCPError, match="a session's id"):
            await session_of(host, {"skillramp/session": 7})

    host(talk)


def test_a_catalog_that_never_answered_is_not_an_empty_one(market, listen):
    def down(environ, start_response):
        start_response("502 Bad Gateway", [])
        return []

    with Client(listen(down)) as client:
        found = connect(create_server(client), lambda h: ask(h, "find_skills", request="order"))
    assert (found["error_code"], "502" in found["error_message"]) == ("UNAVAILABLE", True)


def test_what_cannot_start_says_why(shop, env, monkeypatch):
    def said(*args, **more):
        return shop.market.cli("mcp", *args, exit_code=2, env=env | more).stderr

    assert "The domains are: shop, text" in said("--domain", "people")
    assert "a session's id" in said("--session", "")
    assert "is not a folder" in said("--folder", "nowhere")
    assert "refused the token" in said(SKILLRAMP_TOKEN="wrong")
    assert "SKILLRAMP_URL" in said(SKILLRAMP_URL="")
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert "pip install" in said()


def test_the_settings_in_the_docs_parse_and_agree():
    claude = json.loads(documented("json", "mcpServers"))["mcpServers"]["skillramp"]
    codex = tomllib.loads(documented("toml", "mcp_servers"))["mcp_servers"]["skillramp"]
    assert [codex["command"], *codex["args"]] == [claude["command"], *claude["args"]]
    assert [*codex["env"], *codex["env_vars"]] == list(claude["env"])


def test_a_conversation_keeps_the_id_that_its_host_gave_it(host, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "from-claude")

    async def talk(host):
        return [await session_of(host), await session_of(host, {"threadId": "from-codex"})]

    assert host(talk) == ["from-claude", "from-codex"]
    assert host(talk, session_id="named") == ["named", "named"]
    monkeypatch.delenv("CLAUDE_CODE_SESSION_ID")
    listing, calling = host(talk, domains=["shop"])
    assert listing == calling


def test_a_placeholder_that_the_host_left_is_not_taken_for_a_token(shop, env):
    unfilled = env | {"SKILLRAMP_TOKEN": "${SKILLRAMP_TOKEN}"}
    said = shop.market.cli("mcp", "--domain", "people", exit_code=2, env=unfilled).stderr
    assert "SKILLRAMP_TOKEN is ignored" in said
    assert "The domains are: text" in said
