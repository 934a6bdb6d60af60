"""Times one token's new sessions while another token floods the node, against a quiet node.

python -m bench.flood

The flood ignores every request to wait. The timed caller pauses at random between its requests, so
that it meets the node in each state as often as the node is in it.
"""

import json
import multiprocessing
import random
import tempfile
import time
import uuid
from collections import Counter
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from statistics import median, quantiles
from threading import Thread

from bench import world
from tests.support.postgres import Postgres
from tests.support.server import Server

SECONDS = 3
# The connections, and the events in a batch. With no events, the flood is of new sessions.
FLOODS = ((8, 1000), (32, 1000), (8, 30), (8, 0))


def post(connection, token, route, body):
    connection.request("POST", f"/api/v1/{route}", body, {"Authorization": f"Bearer {token}"})
    with connection.getresponse() as response:
        response.read()
        return response.status


def send_flood(port, token, connections, events, stop, results):
    calls = world.calls([world.name_of(0)], events, random.Random(0), 3)
    calls = [each | {name: "#" + each[name] for name in ("id", "session")} for each in calls]
    body = json.dumps({"events": calls} if events else {"session": "#"})
    route, statuses = "events" if events else "sessions", []

    def send(name):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            for number in count():
                if stop.is_set():
                    return
                fresh = body.replace("#", f"{name}-{number}-").encode()
                statuses.append(post(connection, token, route, fresh))

    threads = [Thread(target=send, args=[uuid.uuid4().hex[:8]]) for _ in range(connections)]
    started = time.monotonic()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    results.put((Counter(statuses), time.monotonic() - started))


@contextmanager
def flooding(*arguments):
    """Yields a queue that gets the flood's statuses, and its seconds, when the block ends."""
    stop, results = multiprocessing.Event(), multiprocessing.Queue()
    process = multiprocessing.Process(target=send_flood, args=[*arguments, stop, results])
    process.start()
    try:
        time.sleep(0.5)
        yield results
    finally:
        stop.set()
        process.join()


def time_sessions(port, token, seconds):
    times, end = [], time.monotonic() + seconds
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        while time.monotonic() < end or len(times) < 2:
            time.sleep(random.uniform(0, 0.02))
            body, started = json.dumps({"session": uuid.uuid4().hex}), time.perf_counter()
            assert post(connection, token, "sessions", body.encode()) == 200
            times.append((time.perf_counter() - started) * 1000)
    return times


def measure(kind, server):
    loud, other = server.token("loud"), server.token("other")
    for connections, events in FLOODS:
        quiet = median(time_sessions(server.port, other, 1))
        with flooding(server.port, loud, connections, events) as results:
            times = time_sessions(server.port, other, SECONDS)
        statuses, seconds = results.get()
        assert statuses.keys() <= {200, 429}, statuses
        flood = f"batches of {events:,}" if events else "new sessions"
        print(
            f"| {kind} | {flood}, on {connections} connections | {quiet:.1f} | {median(times):.1f} "
            f"| {median(times) / quiet:.1f} | {quantiles(times, n=20, method='inclusive')[-1]:.0f} "
            f"| {statuses[200] * (events or 1) / seconds:,.0f} |"
        )


if __name__ == "__main__":
    print("| Database | Flood | Quiet, ms | Flooded, ms | Ratio | p95, ms | Stored a second |")
    print("| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as folder, Postgres(durable=True) as postgres:
        market = world.marketplace(Path(folder, "market"), 3)
        databases = {"SQLite": f"sqlite:///{folder}/db", "PostgreSQL": postgres.new_database()}
        for kind, database in databases.items():
            server = Server(market, "--interval", "5", env={"SKILLRAMP_DB": database}).start()
            try:
                measure(kind, server)
            finally:
                server.stop()
