"""Measures what a client downloads after one `rollout set`, in a small and a large catalog.

python -m bench.snapshot [SKILLS...]

The bytes are those of the response bodies, compressed as they were sent. A client that does not
name the revision that it holds gets the whole snapshot, which is the figure to compare with.
"""

import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from bench import world
from skillramp import Client
from tests.support.catalog import Catalog
from tests.support.wsgi import Listener


def measure(folder, skills):
    market = world.marketplace(folder / "market", skills)
    catalog = Catalog(market, f"sqlite:///{folder}/db")
    catalog.node.sync()
    world.write_skill(market, 0, "1.1.0")
    catalog.publish()
    catalog.tick()
    name, token, sent = world.name_of(0), catalog.token("host", "agent", ["commerce"]), []

    def counting(environ, start_response):
        sent.append(b"".join(catalog.app(environ, start_response)))
        return [sent[-1]]

    with (
        closing(Listener(counting)) as server,
        Client(server.url, catalog.secrets[token]) as client,
    ):
        catalog.steer("set", name, percent=99)
        sent.clear()
        assert client.refresh()
        changes = sum(map(len, sent))
        assert client.session("a").active_version(name) == "1.1.0"
    whole = len(catalog.get("/api/v1/snapshot", token, headers={"Accept-Encoding": "gzip"}).data)
    print(f"{skills:,} skills: {changes:,} bytes, against {whole:,} ({changes / whole:.4f})")


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (100, 1000)):
        with tempfile.TemporaryDirectory() as temporary:
            os.environ["SKILLRAMP_CACHE"] = f"{temporary}/cache"
            measure(Path(temporary), size)
