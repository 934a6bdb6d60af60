"""Every adapter does the same, in its framework and with that framework's scripted model."""

import ast
import asyncio
import json
from contextlib import suppress

import pytest

from skillramp import Client
from skillramp.core import limits
from tests.support.catalog import QUICK_PLAN
from tests.support.engineer import write_instructions
from tests.support.frameworks import HOSTS, TOKENS
from tests.support.market import FAILS
from tests.support.project import documented
from tests.support.server import eventually

JUDGED = {"judge": {"checks": [{"contains": "## Breaking"}]}}
OWN_TOOLS = {"broken_tool", "ask_first"}
READ = "read_skill", {"name": "write-notes"}
ECHO = "def run(params): return params"


def follows_the_skills():
    """Looks up an order, and answers with the last line of the instructions."""
    yield "query_order", {}
    text = json.loads((yield READ))["data"]["text"]
    yield text.splitlines()[-1]


def calls(*steps, replies=None, answer="Done."):
    for step in steps:
        reply = yield step
        if replies is not None:
            replies.append(json.loads(reply))
    yield answer


def ask(host, script, conversation="chat", **options):
    return asyncio.run(host.ask(conversation, script, **options))


@pytest.mark.parametrize("framework", HOSTS)
def test_the_manuals_glue_rolls_back_a_bad_script_and_a_bad_skill_md(framework, market, server):
    market.write("rollout/defaults.yaml", QUICK_PLAN)
    market.write("rollout/write-notes.yaml", JUDGED)
    market.skill()
    write_instructions(market, body="## Breaking")
    market.commit()
    token = server.start().token()
    market.skill(version="1.1.0", code=FAILS)
    write_instructions(market, version="1.1.0", body="## Other")
    server.publish()
    eventually(lambda: server.status("write-notes")["state"] == "running")

    glue = documented("python", f"skillramp.frameworks.{framework} ")
    ours = [line for line in glue.splitlines() if line and not line.startswith("from ")]
    assert len(ours) + glue.count("from skillramp") <= 5
    program = compile(glue, "agents.md", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)

    def states():
        return [server.status(name)["state"] for name in ("query_order", "write-notes")]

    with Client(server.url, token) as client:
        host = HOSTS[framework](client)

        async def converse(number):
            host.begin(follows_the_skills())
            names = {"client": client, "model": host.model(), "conversation": f"chat-{number}"}
            await eval(program, names)

        for batch in range(8):
            for number in range(batch * 20, batch * 20 + 20):
                asyncio.run(converse(number))
            assert client.flush()
            with suppress(AssertionError):
                if eventually(lambda: states() == ["rolled_back"] * 2, 1):
                    break
        eventually(lambda: states() == ["rolled_back"] * 2)
        assert "correct" in server.status("write-notes")["reason"]
        client.refresh()
        assert {ask(host, follows_the_skills(), f"chat-{n}") for n in range(6)} == {"## Breaking"}


@pytest.fixture
def judged(hub):
    hub.catalog.market.write("rollout/write-notes.yaml", JUDGED)
    write_instructions(hub.catalog.market)
    hub.release()
    return hub


def reported(hub, client):
    """Returns each skill's uses, and the values of each of its measures."""
    assert client.flush()
    found = {}
    for session, kind, skill, detail in hub.events("session", "type", "skill", "detail"):
        assert session == "chat"
        values = json.loads(detail)["values"] if kind == "measure" else {kind: 1}
        for name, value in values.items():
            found.setdefault(skill.replace("-", "_"), {}).setdefault(name, []).append(value)
    return found


def test_uses_tokens_tool_errors_and_checks_are_reported(make_host, judged):
    host = make_host(client := judged.client())
    steps = READ, ("broken_tool", {}), ("query_order", {}), READ, ("read_skill", {"name": "x"})
    ask(host, calls(*steps, answer="## Breaking"))
    ask(host, calls(answer="This turn used no skill."))
    assert reported(judged, client) == {
        "write_notes": {
            "call": [1],
            "tokens": [TOKENS] * 5,
            "tool_errors": [0, 1, 0, 0, 1],
            "correct": [True],
        },
        "query_order": {"call": [1], "tokens": [TOKENS] * 3, "tool_errors": [0, 0, 1]},
    }


def test_a_streamed_run_and_one_that_paused_for_approval_are_judged(make_host, judged):
    host = make_host(client := judged.client())
    assert ask(host, calls(READ, ("query_order", {})), streamed=True) == "Done."
    ask(host, calls(READ, ("ask_first", {}), ("query_order", {}), answer="## Breaking"))
    found = reported(judged, client)
    assert (found["write_notes"]["correct"], found["query_order"]["call"]) == (
        [False, True],
        [1, 1],
    )


def test_a_run_that_raises_still_reports_what_it_cost(make_host, judged):
    def never_ends():
        for _ in range(3):
            yield READ
        raise TimeoutError

    with pytest.raises(TimeoutError):
        ask(make_host(client := judged.client()), never_ends())
    found = reported(judged, client)["write_notes"]
    assert (found["tokens"], "correct" in found) == ([TOKENS] * 2, False)


def test_replicas_go_on_with_each_others_conversation(make_host, market):
    order = {"order_id": {"type": "string", "required": True, "remember": True}}
    market.skill(code=ECHO, parameters=order | {"config": "string"})
    market.skill("refund", code=ECHO, parameters=order, requires=["query_order"], permission="pay")
    options, replies = {"states": {}, "grants": lambda user: user["may"]}, []
    params = {"order_id": "A1", "config": "x"}
    with Client.local(market.root) as one, Client.local(market.root) as other:
        first, second = make_host(one, **options), make_host(other, **options)
        ask(first, calls(("query_order", params), replies=replies), context={"may": []})
        for may in ([], ["pay"]):
            ask(second, calls(("refund", {}), replies=replies), context={"may": may})
    assert [each["data"] or each["error_code"] for each in replies] == [
        params,
        "PERMISSION_DENIED",
        {"order_id": "A1"},
    ]
    assert not second.offered["refund"].get("required")


def test_which_skills_are_offered(make_host, market, monkeypatch):
    for name in ("query_order", "broken_tool", "画图"):
        market.skill(name)
    market.skill("refund", description="Pays money back.", requires=["query_order"], tags=["pay"])
    write_instructions(market)
    write_instructions(market, "deploy", front="disable-model-invocation: true\n")

    def offered(host, *steps, **options):
        ask(host, calls(*steps), **options)
        return host.offered.keys() - OWN_TOOLS

    with Client.local(market.root) as client:
        assert offered(make_host(client, skills=["tag:pay"])) == {"refund", "query_order"}
        host = make_host(client)
        (chinese,) = offered(host) - {"refund", "query_order", "read_skill"}
        assert host.offered["read_skill"]["properties"]["name"]["enum"] == ["write-notes"]
        offered(host, (chinese, {}))
        monkeypatch.setattr(limits, "OFFERED_SKILLS", 1)
        assert offered(host, request="pay my money back") == {chinese, "refund", "query_order"}
        assert offered(host, conversation="other", request="zzz") == set()


def test_cancelling_a_run_ends_its_skill(make_host, market, tmp_path):
    code = "import time\ndef run(p):\n    open('began', 'w').close()\n    time.sleep(60)"
    market.skill(code=code, access={"files": "write"}, timeout_ms=60_000)

    async def converse(client):
        task = asyncio.create_task(make_host(client).ask("chat", calls(("query_order", {}))))
        await asyncio.to_thread(eventually, (tmp_path / "began").exists)
        task.cancel()
        await asyncio.wait([task])

    with Client.local(market.root, folders=[tmp_path]) as client:
        asyncio.run(converse(client))
        eventually(lambda: not any(client._core.runtime.pool._in_use.values()))


def test_the_openai_runner_keeps_the_hosts_hooks_and_settings(judged):
    from agents import RunConfig, RunHooks

    seen = []

    class Hooks(RunHooks):
        async def on_tool_end(self, context, agent, tool, result):
            seen.append(result if tool.name == "broken_tool" else tool.name)

        async def on_agent_end(self, context, agent, output):
            seen.append(output)

    host = HOSTS["openai_agents"](client := judged.client())
    host.begin(calls(READ, ("broken_tool", {})))
    config = RunConfig(group_id="chat", tool_error_formatter=lambda error: "Try later.")
    said = [{"role": "user", "content": [{"type": "input_text", "text": "Hello"}]}]
    host.runner.run_sync(host.agent, said, hooks=Hooks(), run_config=config)
    assert seen == ["read_skill", "Try later.", "Done."]
    assert reported(judged, client)["write_notes"]["tool_errors"] == [0, 1]
    assert {tool.name for tool in host.agent.tools} == OWN_TOOLS
