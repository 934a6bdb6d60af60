"""Measures events a second in batches of 100, against bare batched inserts into the same database.

python -m bench.events

The product's side is the whole route, from the request's bytes to the commit, without a socket. The
bare side hands the same rows for the same table to the driver's `executemany`, a commit a batch.
Each session makes three calls, and one skill in ten has a live canary. In the worst case every call
is a new session's, and of a skill with a canary.
"""

import json
import random
import resource
import statistics
import tempfile
import time
from pathlib import Path

from bench import world
from tests.support.catalog import Catalog
from tests.support.postgres import Postgres

SKILLS, BATCH, BATCHES, ROUNDS = 100, 100, 30, 7
COLUMNS = "token, id, at, type, session, skill, version, outcome, duration_ms, detail"


def product(catalog, batches):
    bodies = [json.dumps({"events": batch}) for batch in batches]
    began = time.perf_counter()
    for body in bodies:
        answer = catalog.request("POST", "/api/v1/events", "agent", data=body)
        assert answer.json["accepted"] == BATCH
    return BATCH * len(batches) / (time.perf_counter() - began)


def bare(catalog, batches):
    marks = ", ".join(["?" if catalog.store.is_sqlite else "%s"] * len(COLUMNS.split()))
    statement = f"INSERT INTO events ({COLUMNS}) VALUES ({marks})"
    now, detail = catalog.clock(), '{"status":"success","route":null}'
    rows = [
        [
            ("bare", e["id"], now, "call", e["session"], e["skill"], "1.0.0", "fine", 1.5, detail)
            for e in batch
        ]
        for batch in batches
    ]
    began = time.perf_counter()
    for some in rows:
        with catalog.store.write() as connection:
            connection.connection.cursor().executemany(statement, some)
    return BATCH * len(batches) / (time.perf_counter() - began)


def measure(kind, catalog):
    catalog.node.sync()
    for number in range(0, SKILLS, 10):
        world.write_skill(catalog.market, number, "1.1.0")
    catalog.publish()
    names, rng = [world.name_of(number) for number in range(SKILLS)], random.Random(0)
    for mix, called, calls_each in (("ordinary", names, 3), ("worst", names[::10], 1)):
        rounds = []
        for _ in range(ROUNDS):
            batches = [world.calls(called, BATCH, rng, calls_each) for _ in range(BATCHES)]
            rounds.append((product(catalog, batches), bare(catalog, batches)))
        ours, theirs = (statistics.median(each) for each in zip(*rounds, strict=True))
        print(f"| {kind} | {mix} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    print("| Database | Traffic | skillramp | Bare inserts | Ratio |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder, Postgres(durable=True) as postgres:
        databases = {"SQLite": f"sqlite:///{folder}/db", "PostgreSQL": postgres.new_database()}
        for kind, database in databases.items():
            measure(kind, Catalog(world.marketplace(Path(folder, kind), SKILLS), database))
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
