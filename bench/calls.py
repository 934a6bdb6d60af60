"""Times one skill call, against LangChain's in-process `invoke` and an MCP call over stdio.

It also times many calls that wait, against one. `python -m bench.calls waiting` does only that.
"""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Literal

import psutil

from bench.routing_data import table
from skillramp import Client
from tests.support.market import Market
from tests.support.server import Server

ROUNDS = 9
CALLS = 2000
COLD_CALLS = 9
WAITING_CALLS = 24
WAIT_S = 2
PARAMS = {"order_id": "A1001", "detail": "logistics"}

CODE = """
def run(params):
    return {"order_id": params["order_id"], "state": "shipped", "detail": params["detail"]}
"""
CONTRACT = {
    "parameters": {
        "order_id": {"type": "string", "required": True},
        "detail": {"type": "string", "enum": ["basic", "logistics"], "default": "basic"},
    },
    "returns": {
        "type": "object",
        "required": ["order_id", "state"],
        "properties": {"order_id": {"type": "string"}, "state": {"type": "string"}},
    },
}


def query_order(order_id: str, detail: Literal["basic", "logistics"] = "basic") -> dict[str, str]:
    """Looks up an order."""
    return {"order_id": order_id, "state": "shipped", "detail": detail}


@contextmanager
def catalog() -> Iterator[tuple[Server, str]]:
    """Starts a real server that offers the skill, and creates an agent's token."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SKILLRAMP_CACHE"] = f"{folder}/cache"
        market = Market(Path(folder, "market"))
        market.skill(code=CODE, **CONTRACT)
        market.skill("wait_a_while", code=f"import time\ndef run(p): time.sleep({WAIT_S})")
        market.commit()
        server = Server(market, "--interval", "5").start()
        try:
            yield server, server.token()
        finally:
            server.stop()


async def warm_calls(client: Client) -> dict[str, list[float]]:
    """Seconds a call, for each round. The three take turns, so that noise reaches them alike."""
    import mcp
    from langchain_core.tools import tool

    session, in_process = client.session("warm"), tool(query_order)
    program = mcp.StdioServerParameters(command=sys.executable, args=["-m", "bench.calls", "mcp"])

    async def ours(count: int) -> None:
        for _ in range(count):
            assert session.call("query_order", PARAMS).status == "success"

    async def langchain(count: int) -> None:
        for _ in range(count):
            assert in_process.invoke(PARAMS)["state"] == "shipped"

    async def over_stdio(count: int) -> None:
        for _ in range(count):
            assert not (await peer.call_tool("query_order", PARAMS)).is_error

    ways = {
        "skillramp": (ours, CALLS),
        "LangChain `invoke`": (langchain, CALLS),
        "MCP over stdio": (over_stdio, CALLS // 10),
    }
    rounds: dict[str, list[float]] = {name: [] for name in (*ways, "sending")}
    async with mcp.Client(program) as peer:
        for _ in range(1 + ROUNDS):
            for name, (way, count) in ways.items():
                started = time.perf_counter()
                await way(count)
                rounds[name].append((time.perf_counter() - started) / count)
                if way is ours:
                    started = time.thread_time()
                    assert client.flush()
                    rounds["sending"].append((time.thread_time() - started) / count)
    rounds["skillramp"] = list(
        map(sum, zip(rounds["skillramp"], rounds.pop("sending"), strict=True))
    )
    return {name: times[1:] for name, times in rounds.items()}


def cold_call(url: str, token: str) -> tuple[float, int, int]:
    """Measures a new client's first call, and the resident and private memory of its worker."""
    before = set(psutil.Process().children(recursive=True))
    with Client(url, token, require_sandbox=True) as client:
        session = client.session("cold")
        started = time.perf_counter()
        assert session.call("query_order", PARAMS).status == "success"
        seconds = time.perf_counter() - started
        worker = set(psutil.Process().children(recursive=True)) - before
        memory = [process.memory_full_info() for process in worker]
    return seconds, sum(each.rss for each in memory), sum(each.uss for each in memory)


async def waiting_calls(url: str, token: str, count: int) -> list[float]:
    """Seconds for so many calls at once: first with no worker started, and then again."""
    seconds = []
    async with Client(url, token, require_sandbox=True) as client:
        session = await client.asession("waiting")
        for _ in range(2):
            started = time.perf_counter()
            results = await asyncio.gather(*(session.acall("wait_a_while") for _ in range(count)))
            seconds.append(time.perf_counter() - started)
            assert {each.status for each in results} == {"success"}
    return seconds


def compare_waiting() -> None:
    with catalog() as (server, token):
        one, many = (asyncio.run(waiting_calls(server.url, token, n)) for n in (1, WAITING_CALLS))
    table(
        [f"Calls that wait {WAIT_S} s", "One, s", f"{WAITING_CALLS} at once, s", "Ratio"],
        [
            [workers, f"{alone:.2f}", f"{together:.2f}", f"{together / alone:.2f}"]
            for workers, alone, together in zip(("cold", "warm"), one, many, strict=True)
        ],
    )


def main() -> None:
    with catalog() as (server, token):
        with Client(server.url, token, require_sandbox=True) as client:
            rounds = asyncio.run(warm_calls(client))
        colds = [cold_call(server.url, token) for _ in range(COLD_CALLS)]
    print(
        f"The same function with two checked parameters; the median of {ROUNDS} rounds' means."
        " skillramp runs it in the sandbox, checks `returns`, and reports to a real catalog:"
        " its time includes spooling the events, and the host's CPU time in sending them.\n"
    )
    rows = []
    for name, times in rounds.items():
        ratios = [ours / theirs for ours, theirs in zip(rounds["skillramp"], times, strict=True)]
        spread = f"{min(times) * 1e6:.0f} to {max(times) * 1e6:.0f}"
        rows.append([name, f"{median(times) * 1e6:.0f}", spread, f"{median(ratios):.2f}"])
    table(["Warm call", "µs", "Range", "skillramp / this"], rows)
    seconds, resident, own = map(median, zip(*colds, strict=True))
    table(
        ["Cold call, ms", "A worker's resident MiB", "Of which its own"],
        [[f"{seconds * 1e3:.0f}", f"{resident / 2**20:.1f}", f"{own / 2**20:.1f}"]],
    )
    compare_waiting()


def serve_mcp() -> None:
    from mcp.server import MCPServer

    peer = MCPServer("orders", log_level="WARNING")
    peer.add_tool(query_order)
    peer.run()


if __name__ == "__main__":
    {"mcp": serve_mcp, "waiting": compare_waiting, "": main}["".join(sys.argv[1:])]()
