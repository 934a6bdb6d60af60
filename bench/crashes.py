"""Kills the server at random moments of sync, event writes and decisions, then checks its data.

python -m bench.crashes [KILLS]
"""

import sys
import tempfile
from pathlib import Path

from tests.support.crashes import Crashes
from tests.support.market import Market
from tests.support.postgres import Postgres

if __name__ == "__main__":
    kills = int(sys.argv[1]) if sys.argv[1:] else 100
    with tempfile.TemporaryDirectory() as folder, Postgres(durable=True) as postgres:
        databases = {"SQLite": f"sqlite:///{folder}/db", "PostgreSQL": postgres.new_database()}
        for kind, database in databases.items():
            crashes = Crashes(Market(Path(folder, kind)), database)
            found = crashes.run(kills) | {"batches sent again": crashes.sent_again}
            counts = ", ".join(f"{count:,} {name}" for name, count in found.items())
            print(f"{kind}, {kills} kills: {counts}; none lost, doubled or half-published")
