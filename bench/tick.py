"""Times a controller tick with 100 live rollouts, after a million sessions against 100,000.

python -m bench.tick

It also times one with 1,000 watched skills against 100, of which the same 100 have traffic.
Every session is reported through the events route's own code. Before each timed tick, 300 more
sessions finish: a second's worth at a million an hour.
"""

import resource
import statistics
import tempfile
import time
from pathlib import Path

from bench import world
from tests.support.catalog import Catalog

ROLLOUTS, TICKS = 100, 21
NAMES = [world.name_of(number) for number in range(ROLLOUTS)]
# Paused, so that none is promoted. Their guards still run.
PLAN = {"steps": [{"percent": 50}], "window": "1s"}


def filled(folder, sessions):
    market = world.marketplace(folder, ROLLOUTS)
    catalog = Catalog(market, f"sqlite:///{folder}.db")
    catalog.node.sync()
    market.write("rollout/defaults.yaml", PLAN)
    for number in range(ROLLOUTS):
        world.write_skill(market, number, "1.1.0")
    catalog.publish()
    for name in NAMES:
        catalog.steer("pause", name)
    world.fill(catalog.node, NAMES, sessions)
    catalog.tick(2)
    return catalog


def watched(folder, skills):
    market = world.marketplace(folder, skills)
    catalog = Catalog(market, f"sqlite:///{folder}.db")
    catalog.node.sync()
    world.fill(catalog.node, NAMES, 20_000, seed=1000)
    market.write("rollout/defaults.yaml", PLAN | {"steps": []})
    for number in range(skills):
        world.write_skill(market, number, "1.1.0")
    catalog.publish()
    assert catalog.status(world.name_of(skills - 1))["watched_until"]
    timed_tick(catalog, 0)
    return catalog


def medians(catalogs):
    rounds = [[timed_tick(each, seed + 1) for each in catalogs] for seed in range(TICKS)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


def timed_tick(catalog, seed):
    world.fill(catalog.node, NAMES, 300, seed)
    began = time.perf_counter()
    catalog.tick(2)
    return (time.perf_counter() - began) * 1000


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        catalogs = [filled(Path(folder, str(size)), size) for size in (100_000, 1_000_000)]
        small, large = medians(catalogs)
        few, many = medians([watched(Path(folder, f"watched{n}"), n) for n in (100, 1000)])
        live = [len(each.get("/api/v1/rollouts", "operator").json["rollouts"]) for each in catalogs]
        stored = Path(folder, "1000000.db").stat().st_size / 1e6
    print(f"100,000 sessions: {small:.1f} ms; a million: {large:.1f} ms; ratio {large / small:.2f}")
    print(f"100 watched skills: {few:.1f} ms; 1,000: {many:.1f} ms; ratio {many / few:.2f}")
    print(f"Rollouts still live: {live}. The larger database takes {stored:,.0f} MB.")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
