"""Kills the server, or agents' hosts, at random moments, and then checks the catalog's data.

python -m bench.crashes server [KILLS]
python -m bench.crashes hosts [KILLS]

The server is busy with sync, events and decisions. The hosts run two at a time on one cache, make
calls from two threads each, and get SIGKILL or SIGTERM.
"""

import os
import sqlite3
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from skillramp import Client
from tests.support import killed_hosts
from tests.support.crashes import Crashes
from tests.support.market import Market
from tests.support.postgres import Postgres
from tests.support.server import Server


def kill_hosts(folder, kills):
    os.environ["SKILLRAMP_CACHE"] = f"{folder}/cache"
    market = Market(Path(folder, "market"))
    market.skill()
    market.commit()
    server = Server(market, env={"SKILLRAMP_DB": f"sqlite:///{folder}/db"}).start()
    try:
        token = server.token()
        with ThreadPoolExecutor(2) as pool:
            kill = partial(killed_hosts.kill_one, server.url, token)
            finished = [each for host in pool.map(kill, map(str, range(kills))) for each in host]
        with Client(server.url, token) as client:
            assert client.flush()
    finally:
        server.stop()
    with closing(sqlite3.connect(f"{folder}/db")) as database:
        stored = database.execute("SELECT session, error_code FROM events").fetchall()
    cut_short = killed_hosts.check(finished, stored)
    print(
        f"{kills} kills: {len(finished):,} finished calls, none lost or doubled; "
        f"{cut_short} calls were reported as cut short"
    )


def kill_server(folder, kills):
    with Postgres(durable=True) as postgres:
        databases = {"SQLite": f"sqlite:///{folder}/db", "PostgreSQL": postgres.new_database()}
        for kind, database in databases.items():
            crashes = Crashes(Market(Path(folder, kind)), database)
            found = crashes.run(kills) | {"batches sent again": crashes.sent_again}
            counts = ", ".join(f"{count:,} {name}" for name, count in found.items())
            print(f"{kind}, {kills} kills: {counts}; none lost, doubled or half-published")


if __name__ == "__main__":
    kill = {"server": kill_server, "hosts": kill_hosts}[sys.argv[1] if sys.argv[1:] else "server"]
    with tempfile.TemporaryDirectory() as temporary:
        kill(temporary, int(sys.argv[2]) if sys.argv[2:] else 100)
