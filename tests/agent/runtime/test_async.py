import asyncio
import fcntl
import json
import threading

import pytest

from skillramp import Client, SkillrampError
from skillramp.core import limits
from tests.support.server import eventually

# It holds a lock for as long as its process lives.
HOLDS = """
    import fcntl, time
    def run(params):
        if params.get("hold"):
            fcntl.flock(held := open("held", "w"), fcntl.LOCK_EX)
            open("began", "w").close()
            while True:
                print("still here") if params["hold"] == "printing" else time.sleep(60)
        return {}
    """
KEYS = {"access": {"files": "write"}, "timeout_ms": 60_000, "parameters": {"hold": "string"}}


async def until(probe):
    await asyncio.to_thread(eventually, probe)


def has_ended(agent):
    with (agent.folder / "held").open() as held:
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


async def cancel_once_begun(agent, work):
    task = asyncio.create_task(work)
    await until((agent.folder / "began").exists)
    assert not has_ended(agent)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await until(lambda: has_ended(agent))
    (agent.folder / "began").unlink()


@pytest.mark.usefixtures("sandbox")
def test_cancelling_a_call_ends_its_worker_and_opens_no_breaker(agent):
    agent.skill(HOLDS, **KEYS)
    session = agent.session()
    asked = {"type": "tool_use", "id": "1", "name": "do_it", "input": {"hold": "printing"}}

    async def converse():
        await cancel_once_begun(agent, session.aanswer(asked))
        for _ in range(5):
            await cancel_once_begun(agent, session.acall("do_it", {"hold": "asleep"}))
        return await session.aanswer(asked | {"input": {}})

    assert json.loads(asyncio.run(converse())["content"][0]["content"])["status"] == "success"


def test_a_cancelled_workflow_takes_no_further_step_and_keeps_its_key(agent):
    agent.skill(HOLDS, "hold_on", **KEYS)
    agent.counted()
    steps = [
        {"id": "a", "skill": "hold_on", "params": {"hold": "asleep"}},
        {"id": "b", "skill": "do_it"},
    ]
    agent.skill(None, "do_both", type="workflow", steps=steps, timeout_ms=60_000)
    session = agent.session()
    asyncio.run(cancel_once_begun(agent, session.acall("do_both", idempotency_key="k")))
    again = session.call("do_both", idempotency_key="k")
    assert (again.error_code, agent.runs()) == ("CALL_CANCELLED", 0)
    assert "The outcome is unknown" in again.error_message


def test_a_call_that_is_cancelled_in_the_line_never_runs(agent, monkeypatch):
    monkeypatch.setattr(limits, "WORKERS_PER_RELEASE", 1)
    agent.counted("while not open('go', 'a').tell(): time.sleep(0.01)", timeout_ms=60_000)
    client = agent.client()
    session, lines = client.session("a"), client._core.runtime.pool._waiting

    async def converse():
        first = asyncio.create_task(session.acall("do_it"))
        await until(agent.runs)
        second = asyncio.create_task(session.acall("do_it"))
        await until(lambda: any(lines.values()))
        second.cancel()
        await asyncio.wait([second])
        (agent.folder / "go").write_text("now")
        return [(await first).status, (await session.acall("do_it")).status]

    assert (asyncio.run(converse()), agent.runs()) == (["success"] * 2, 2)


def test_an_async_confirm_is_asked_in_the_callers_loop_and_is_cancelled_with_it(agent):
    agent.counted()

    async def converse():
        answers, asked, withdrawn = asyncio.Queue(), asyncio.Event(), asyncio.Event()

        async def confirm(name, params):
            asked.set()
            try:
                return await answers.get()
            except asyncio.CancelledError:
                withdrawn.set()
                raise

        session = await agent.client(confirm=confirm).asession("a")
        waiting = asyncio.create_task(session.acall("do_it", idempotency_key="k"))
        await asked.wait()
        waiting.cancel()
        await withdrawn.wait()
        answers.put_nowait(False)
        answers.put_nowait(True)
        return [(await session.acall("do_it", idempotency_key="k")).error_code for _ in range(2)]

    assert (asyncio.run(converse()), agent.runs()) == (["PERMISSION_DENIED", None], 1)


def test_nothing_is_read_in_the_thread_of_the_event_loop(agent, monkeypatch):
    from skillramp.agent.client.sources import WorkingTreeSource

    agent.skill()
    agent.skill(name="other_one")
    threads = {}

    def noted(name, method):
        def run(*arguments):
            threads.setdefault(name, set()).add(threading.current_thread())
            return method(*arguments)

        return run

    slow = ("refresh", "revision_of", "package", "close")
    for name in slow:
        monkeypatch.setattr(WorkingTreeSource, name, noted(name, vars(WorkingTreeSource)[name]))

    async def converse():
        async with Client.local(agent.market.root) as client:
            session = await client.asession("a")
            (tool,) = await session.atools(await session.aroute("do_it", k=1), "anthropic")
            assert (tool["name"], (await session.acall("other_one")).status) == ("do_it", "success")
        assert (await session.acall("do_it")).error_code == "UNAVAILABLE"

    asyncio.run(converse())
    assert threads.keys() == set(slow)
    assert not any(threading.current_thread() in each for each in threads.values())


def test_a_client_that_cannot_start_in_a_loop_raises_when_it_is_used(tmp_path, caplog):
    async def converse():
        client = Client.local(tmp_path)
        await until(lambda: "not a marketplace" in caplog.text)
        for use in (client.__aenter__, lambda: client.asession("a")):
            with pytest.raises(SkillrampError, match="not a marketplace"):
                await use()
        await client.aclose()

    asyncio.run(converse())
