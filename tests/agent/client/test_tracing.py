import asyncio
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.server import eventually

CANARY = "a"  # at 50% of query_order@1.3.0


@pytest.fixture
def spans(monkeypatch):
    """The host's own tracing. A process can set its provider only once, so it is patched in."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


def test_a_call_is_a_span_of_the_hosts_trace_and_its_event_names_that(hub, spans):
    hub.release("1.2.0")
    hub.release("1.3.0")
    session = (client := hub.client()).session(CANARY)
    with trace.get_tracer("host").start_as_current_span("turn"):
        asyncio.run(session.acall("query-order", {"n": "private words"}))
        session.measure(correct=True)
    call, turn = spans()
    assert (call.name, call.parent) == ("execute_tool query_order", turn.context)
    assert dict(call.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.conversation.id": CANARY,
        "gen_ai.tool.name": "query_order",
        "gen_ai.skill.name": "query_order",
        "skillramp.version": "1.3.0",
        "skillramp.arm": "canary",
        "skillramp.status": "success",
    }
    client.flush()
    assert hub.events("trace_id") == [(f"{turn.context.trace_id:032x}",)] * 2


def test_a_step_has_its_own_span_and_a_failure_gives_only_its_code(hub, spans):
    hub.release(code="import skillramp\ndef run(p): raise skillramp.SkillError('private words')")
    steps = [{"id": "a", "skill": "query_order"}]
    hub.release(name="look_up", code=None, type="workflow", steps=steps)
    session = hub.client().session("a")
    session.call("look_up")
    session.call("private words")
    step, workflow, unknown = spans()
    assert (step.name, step.parent) == ("execute_tool query_order", workflow.context)
    assert [each.attributes["error.type"] for each in (step, unknown)] == ["BIZ_ERROR", "NOT_FOUND"]
    assert not any(each.status.is_ok or "private" in each.to_json() for each in spans())


def test_a_cancelled_call_is_reported_as_a_refusal(hub, spans):
    hub.release(code="import time\ndef run(p): time.sleep(p.get('n', 0))", timeout_ms=60_000)
    session = (client := hub.client()).session("a")
    session.call("query_order")
    pool = client._core.runtime.pool
    ((_, worker, _),) = pool._idle
    sent = worker._next_id

    async def converse():
        task = asyncio.create_task(session.acall("query_order", {"n": 60}))
        await asyncio.to_thread(eventually, lambda: worker._next_id > sent)
        task.cancel()

    asyncio.run(converse())
    eventually(lambda: len(spans()) == 2)
    client.flush()
    assert hub.events("error_code") == [(None,), ("CALL_CANCELLED",)]
    (row,) = hub.catalog.get("/api/v1/report", "operator").json["rows"]
    assert (row["calls"], row["errors"], row["refusals"]) == (2, 0, 1)


def test_a_host_without_tracing_imports_none(market):
    market.skill()
    host = (
        "import sys, skillramp\n"
        "with skillramp.Client.local(sys.argv[1]) as client:\n"
        "    assert client.session('a').call('query_order').status == 'success'\n"
        "assert 'opentelemetry' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", host, market.root], check=True)
