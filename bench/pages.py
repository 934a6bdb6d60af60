"""Times the site's pages with 10,000 skills and a million call records, and with a tenth."""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

from bench import world
from skillramp.catalog.insight import findings
from tests.support.catalog import Catalog

SKILLS = 10_000
CALLS_A_SKILL = 100
DAYS = 10
ROUNDS = 30

BUSY = world.name_of(0)
PAGES = {
    "List": "/",
    "List, filtered": "/?tier=L3&team=commerce&page=2",
    "List, searched": f"/?q={world.WORDS[0]}+{world.WORDS[99]}",
    "Skill": f"/skills/{BUSY}",
    "Rollout": f"/rollouts/{BUSY}",
    "Rollouts": "/rollouts",
    "Calls": f"/skills/{BUSY}/calls",
    "Insight": "/insight",
}


def build(folder: Path, skills: int) -> Catalog:
    """Builds a catalog in which one skill in twenty has a canary and one gets 20% of the calls."""
    catalog = Catalog(world.marketplace(folder / "market", skills), f"sqlite:///{folder}/db")
    catalog.node.sync()
    for number in range(0, skills, 20):
        world.write_skill(catalog.market, number, "1.1.0")
    catalog.market.write("rollout/defaults.yaml", {"steps": [{"percent": 25, "hold": "13d"}]})
    catalog.publish()
    catalog.token(world.AGENT.name, "agent", world.AGENT.teams)
    names = [*map(world.name_of, range(skills)), *[BUSY] * (skills // 4)]
    for day in range(DAYS):
        world.fill(catalog.node, names, skills * CALLS_A_SKILL // DAYS, day, calls_a_session=10)
        catalog.tick(86400)
    return catalog


def milliseconds(catalog: Catalog, path: str) -> float:
    start = time.perf_counter()
    catalog.get(path, "operator")
    return 1000 * (time.perf_counter() - start)


def after_a_change(catalog: Catalog, percent: int) -> float:
    catalog.steer("set", world.name_of(20), percent=percent)
    return milliseconds(catalog, "/")


def counted_anew(catalog: Catalog) -> float:
    """Times the one request in a minute that reads every skill's totals."""
    catalog.clock.now += findings.REUSE_S
    return milliseconds(catalog, "/insight")


def row(title: str, times: list[list[float]]) -> None:
    small, large = map(median, zip(*times, strict=True))
    print(f"| {title} | {small:.1f} ms | {large:.1f} ms | {large / small:.2f} |", flush=True)


def measure(both: list[Catalog], skills: int) -> None:
    print(f"| Page | {skills // 10:,} skills | {skills:,} skills | Ratio |")
    print("| --- | ---: | ---: | ---: |")
    for title, path in PAGES.items():
        # Taking turns spreads the machine's noise over both. The first round warms up.
        rounds = [[milliseconds(each, path) for each in both] for _ in range(ROUNDS + 1)]
        row(title, rounds[1:])
    row("Insight, counted anew", [[counted_anew(each) for each in both] for _ in range(3)])
    changes = [[after_a_change(each, percent) for each in both] for percent in range(1, 8)]
    row("List, first after a change", changes)
    print(
        f"\nMedians of {ROUNDS} requests (7 after a change, 3 counted anew) by an operator, in "
        f"process, on SQLite. There are {CALLS_A_SKILL} call records a skill, over {DAYS} days; "
        "the skill shown has a fifth of them all, and a live canary."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skills", type=int, default=SKILLS)
    skills = parser.parse_args().skills
    with tempfile.TemporaryDirectory() as folder:
        measure([build(Path(folder, str(size)), size) for size in (skills // 10, skills)], skills)


if __name__ == "__main__":
    main()
