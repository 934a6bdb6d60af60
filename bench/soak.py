"""Tracks memory, processes, threads and open files over 100,000 calls, some of them faulty."""

import logging
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from bench.routing_data import table
from skillramp import Client
from tests.support.market import Market
from tests.support.server import Server

CALLS = 100_000
THREADS = 32
CALLS_A_TURN = 50
SESSIONS = 200
FAULT_EVERY = 1000
SAMPLES = 10

CODE = """
import os, subprocess, time

def run(params, context):
    fault = params.get("fault")
    if fault == "exit":
        os._exit(1)
    if fault == "hang":
        time.sleep(60)
    if fault == "child":
        subprocess.Popen(["sleep", "60"], start_new_session=True)
    if fault == "crash":
        raise RuntimeError
    return {"number": params["number"], "version": context.version}
"""
FAULTS = {"exit": "INTERNAL_ERROR", "hang": "TIMEOUT", "child": None, "crash": "INTERNAL_ERROR"}


def converse(client: Client, first: int) -> str:
    session = client.session(f"soak-{first // CALLS_A_TURN % SESSIONS}")
    version = session.active_version("query_order")
    for number in range(first, first + CALLS_A_TURN):
        turn, rest = divmod(number, FAULT_EVERY)
        fault = None if rest else list(FAULTS)[turn % len(FAULTS)]
        result = session.call("query_order", {"number": number, "fault": fault})
        assert result.error_code == FAULTS.get(fault), result
        assert result.error_code or result.data == {"number": number, "version": version}, result
    return version


def sample(calls: int, server: Server) -> list[str]:
    host, catalog = psutil.Process(), psutil.Process(server.process.pid)
    workers = set(host.children(recursive=True)) - {catalog, *catalog.children(recursive=True)}
    counts = (calls, len(workers), host.num_threads(), host.num_fds())
    return [*(f"{count:,}" for count in counts), f"{host.memory_info().rss / 2**20:.1f}"]


def release(market: Market, version: str) -> None:
    parameters = {"number": {"type": "integer"}, "fault": {"type": "string"}}
    market.skill(version=version, code=CODE, parameters=parameters, timeout_ms=2000)


def main() -> None:
    logging.getLogger("skillramp.skill").disabled = True  # the crashes are deliberate
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SKILLRAMP_CACHE"] = f"{folder}/cache"
        market = Market(Path(folder, "market"))
        # No team's reports count as evidence, so both versions stay live whatever the faults do.
        plan = {"steps": [{"percent": 50, "hold": "1d"}], "reporters": ["other"]}
        market.write("rollout/defaults.yaml", plan)
        release(market, "1.0.0")
        market.commit()
        server = Server(market, "--interval", "5").start()
        try:
            release(market, "1.1.0")
            server.publish()
            rows, versions, started = [], set(), time.monotonic()
            with Client(server.url, server.token()) as client, ThreadPoolExecutor(THREADS) as pool:
                for start in range(0, CALLS, step := CALLS // SAMPLES):
                    firsts = range(start, start + step, CALLS_A_TURN)
                    versions.update(pool.map(converse, [client] * len(firsts), firsts))
                    assert client.flush()
                    rows.append(sample(start + step, server))
            rows.append(["closed", *sample(0, server)[1:]])
        finally:
            server.stop()
    assert versions == {"1.0.0", "1.1.0"}
    print(
        f"{THREADS} threads call two versions of a skill, reporting to a real catalog. {SESSIONS}"
        f" sessions take turns, and one call in {FAULT_EVERY:,} exits, hangs, crashes or leaves a"
        f" child. Every result was checked. It took {time.monotonic() - started:.0f} s.\n"
    )
    table(["Calls", "Worker processes", "Threads", "Open files", "Resident MiB"], rows)


if __name__ == "__main__":
    main()
