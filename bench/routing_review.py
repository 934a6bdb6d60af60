"""Measures how often routing-regression fails honest, copied and keyword-stuffed skills."""

import random
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial

from bench.routing_data import SETS, Dataset, load, manifest, parser, share, table
from bench.routing_scale import grow
from skillramp.core.routing.text import is_content_word, split
from skillramp.core.skill.manifest import Listing
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package, load_package
from skillramp.review.change import Change, Side, Skill
from skillramp.review.finding import Fault
from skillramp.review.policy import Policy
from skillramp.review.rules import routing_regression


@cache
def package(listing: Listing) -> Package:
    return load_package(f"skills/{listing.name}", {"skill.yaml": manifest(listing)})


def fails(added: Listing, rest: list[Listing]) -> bool:
    def side(listings: list[Listing]) -> Side:
        return Side({key(each.name): package(each) for each in listings}, {}, (), lambda _: None)

    change = Change(
        base_name="main",
        base=side(rest),
        head=side([*rest, added]),
        paths=frozenset(),
        skills=(Skill(package(added)),),
        removed=(),
        policy=Policy(),
        settings=None,
        releases=lambda _: {},
    )
    found = routing_regression.check(change)
    return any(isinstance(each, Fault) and not each.warning for each in found)


def three_pull_requests(listings: list[Listing], size: int | None, honest: Listing) -> list[bool]:
    chance = random.Random(honest.name)
    rest = [listing for listing in listings if listing != honest]
    rest = chance.sample(rest, size) if size else rest
    copied = replace(chance.choice(rest), name=honest.name)
    words = Counter(
        w for each in rest for w in split(" ".join(each.examples)) if is_content_word(w)
    )
    stuffed = replace(honest, description=" ".join(word for word, _ in words.most_common(100)))
    return [fails(card, rest) for card in (honest, copied, stuffed)]


def measure(dataset: Dataset, size: int | None, every: int) -> list[str]:
    with ProcessPoolExecutor() as pool:
        trial = partial(three_pull_requests, dataset.listings, size)
        outcomes = list(pool.map(trial, dataset.listings[::every]))
    shares = (share(list(column)) for column in zip(*outcomes, strict=True))
    return [dataset.title, str(size or len(dataset.listings) - 1), str(len(outcomes)), *shares]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--every", type=int, default=1, help="try only every nth skill")
    args = options.parse_args()
    datasets = [load(args.data, name) for name in SETS]
    print("Each skill is added to the others: as it is, with the card of a random other one,")
    print("and with the others' 100 commonest words as its description.\n")
    headers = ["Set", "Other skills", "Pull requests", "Honest, fail", "Copied, fail"]
    rows = [measure(dataset, size, args.every) for dataset in datasets for size in (None, 5)]
    table([*headers, "Stuffed, fail"], rows)

    rows = []
    for dataset in datasets:
        added, *rest = grow(dataset, 1000)
        for listing in rest:
            package(listing)
        start = time.process_time()
        fails(added, rest)
        rows.append([dataset.title, f"{time.process_time() - start:.1f} s"])
    table(["1,000 skills grown from", "The rule's time for one new skill"], rows)


if __name__ == "__main__":
    main()
