"""Times choosing a session's version, against a flag evaluation in GrowthBook's Python SDK.

python -m bench.assign

Both split users in half by a hash. It also measures how long a rollback takes to reach a running
client, with default settings on both sides.
"""

import os
import random
import tempfile
import time
import timeit
from pathlib import Path

from growthbook import GrowthBook

from skillramp import Client
from tests.support.catalog import QUICK_PLAN
from tests.support.market import Market
from tests.support.server import Server, eventually

USERS, ROLLBACKS = 200, 10
FLAG = {
    "defaultValue": "1.0.0",
    "rules": [{"force": "1.1.0", "coverage": 0.5, "hashAttribute": "id"}],
}


def microseconds(evaluate_all):
    assert set(evaluate_all()) == {"1.0.0", "1.1.0"}
    return min(timeit.repeat(evaluate_all, number=20, repeat=15)) / 20 / USERS * 1e6


def compare(client):
    ids = [f"user-{number}" for number in range(USERS)]
    sessions = [client.session(id) for id in ids]
    books = [GrowthBook(attributes={"id": id}, features={"query_order": FLAG}) for id in ids]
    ours = microseconds(lambda: [each.active_version("query_order") for each in sessions])
    theirs = microseconds(lambda: [each.get_feature_value("query_order", "") for each in books])
    print(f"skillramp {ours:.1f} µs, GrowthBook {theirs:.1f} µs, ratio {ours / theirs:.2f}")


def rollback_seconds(market, client, number):
    sessions = (client.session(f"{number}-{each}") for each in range(1000))
    session = next(each for each in sessions if each.active_version("query_order") == "1.1.0")
    time.sleep(random.uniform(0, 5))
    began = time.monotonic()
    market.cli("rollout", "rollback", "query_order")
    eventually(lambda: session.active_version("query_order") == "1.0.0")
    took = time.monotonic() - began
    market.cli("rollout", "start", "query_order", "--reason", "again")
    time.sleep(0.1)
    return took


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SKILLRAMP_CACHE"] = f"{folder}/cache"
        market = Market(Path(folder, "market"))
        market.write("rollout/defaults.yaml", QUICK_PLAN)
        server = Server(market, "--interval", "5")
        for version in ("1.0.0", "1.1.0"):
            market.skill(version=version)
            server.publish()
        try:
            with Client(server.start().url, server.token()) as client:
                compare(client)
                took = sorted(rollback_seconds(market, client, n) for n in range(ROLLBACKS))
        finally:
            server.stop()
    print(f"{ROLLBACKS} rollbacks reached the client after {took[0]:.1f} to {took[-1]:.1f} s")
