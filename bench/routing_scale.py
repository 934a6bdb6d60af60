"""Times a routing query among 10,000 skills, against bm25s."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median

from bench.routing_data import SETS, Dataset, Peer, load, parser, session_on, table

SKILLS = 10_000
QUERIES = 500


def grow(dataset: Dataset, size: int) -> Dataset:
    """Each skill keeps half of a real one's examples and lines, and draws the rest from all."""
    chance = random.Random(0)
    pool = [example for listing in dataset.listings for example in listing.examples]
    lines = [line for body in dataset.bodies.values() for line in body.splitlines()]

    def mixed(own: Sequence[str], others: list[str]) -> tuple[str, ...]:
        kept = chance.sample(own, len(own) // 2)
        return (*kept, *chance.sample(others, len(own) - len(kept)))

    grown, bodies = [], {}
    for number in range(size):
        real = dataset.listings[number % len(dataset.listings)]
        name = f"{real.name}_{number}"
        grown.append(replace(real, name=name, examples=mixed(real.examples, pool)))
        if real.name in dataset.bodies:
            bodies[name] = "\n".join(mixed(dataset.bodies[real.name].splitlines(), lines))
    return replace(dataset, listings=grown, bodies=bodies)


def seconds(work: Callable[[str], object], request: str) -> float:
    start = time.thread_time()
    work(request)
    return time.thread_time() - start


def measure(dataset: Dataset) -> list[str]:
    dataset = grow(dataset, SKILLS)
    with session_on(dataset) as session:
        start = time.thread_time()
        session.route("the first request builds the index")
        between = time.thread_time()
        peer = Peer(dataset, stopwords=True)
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
    options = parser(__doc__)
    options.add_argument("--set", choices=SETS, action="append", help="only this one")
    args = options.parse_args()
    print(f"session.route on {SKILLS:,} skills; the median of {QUERIES} requests, in CPU time.\n")
    headers = ["Grown from", "Query", "bm25s's", "Ratio", "Build", "bm25s's"]
    table(headers, [measure(load(args.data, name)) for name in args.set or SETS])


if __name__ == "__main__":
    main()
