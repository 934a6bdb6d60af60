"""Times a routing query among 10,000 skills, against bm25s."""

import random
import time
from collections.abc import Callable
from dataclasses import replace
from statistics import median

from bench.routing_data import SETS, Dataset, Peer, load, parser, session_on, table
from skillramp.core.skill.manifest import Listing

SKILLS = 10_000
QUERIES = 500


def grow(dataset: Dataset, size: int) -> list[Listing]:
    """Each skill keeps half of a real one's examples, and draws the rest from all the others."""
    chance = random.Random(0)
    pool = [example for listing in dataset.listings for example in listing.examples]
    grown = []
    for number in range(size):
        real = dataset.listings[number % len(dataset.listings)]
        own = chance.sample(real.examples, len(real.examples) // 2)
        examples = (*own, *chance.sample(pool, len(real.examples) - len(own)))
        grown.append(replace(real, name=f"{real.name}_{number}", examples=examples))
    return grown


def seconds(work: Callable[[str], object], request: str) -> float:
    start = time.perf_counter()
    work(request)
    return time.perf_counter() - start


def measure(dataset: Dataset) -> list[str]:
    listings = grow(dataset, SKILLS)
    with session_on(listings) as session:
        start = time.thread_time()
        session.route("the first request builds the index")
        between = time.thread_time()
        peer = Peer(listings, stopwords=True)
        builds = between - start, time.thread_time() - between
        # Taking turns spreads the machine's noise over both.
        times = [
            (seconds(session.route, request), seconds(peer.search, request))
            for request, _ in dataset.queries[:QUERIES]
        ]
    ours, theirs = map(median, zip(*times, strict=True))
    queries = [f"{ours * 1e6:.0f} µs", f"{theirs * 1e6:.0f} µs", f"{ours / theirs:.2f}"]
    return [dataset.title, *queries, *(f"{build:.1f} s" for build in builds)]


def main() -> None:
    data = parser(__doc__).parse_args().data
    print(f"session.route on {SKILLS:,} skills; the median of {QUERIES} requests, from text.\n")
    headers = ["Grown from", "Query", "bm25s's", "Ratio", "Build", "bm25s's"]
    table(headers, [measure(load(data, name)) for name in SETS])


if __name__ == "__main__":
    main()
