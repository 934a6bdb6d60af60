"""How often routing-regression fails an honest pull request, a copied card and a stuffed one."""

import json
import random
import time
from collections import Counter
from dataclasses import replace
from functools import cache

from bench.routing_data import SETS, Dataset, load, parser, share, table
from bench.routing_scale import grow
from skillramp.package.listing import Listing
from skillramp.package.names import key
from skillramp.package.package import Package, load_package
from skillramp.package.policy import Policy
from skillramp.review.change import Change, Side, Skill
from skillramp.review.finding import Fault
from skillramp.review.rules import routing_regression
from skillramp.routing.text import is_telling, split


@cache
def package(listing: Listing) -> Package:
    keys = ("name", "version", "description", "examples")
    manifest = {name: getattr(listing, name) for name in keys} | {"tier": "L2"}
    raw = json.dumps(manifest, ensure_ascii=False).encode()
    return load_package(f"skills/{listing.name}", {"skill.yaml": raw})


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
    found = list(routing_regression.check(change))
    return any(isinstance(each, Fault) and not each.advice for each in found)


def measure(dataset: Dataset, size: int | None, every: int) -> list[str]:
    chance = random.Random(0)
    outcomes = []
    for honest in dataset.listings[::every]:
        rest = [listing for listing in dataset.listings if listing is not honest]
        rest = chance.sample(rest, size) if size else rest
        copied = replace(chance.choice(rest), name=honest.name)
        words = Counter(w for each in rest for w in split(" ".join(each.examples)) if is_telling(w))
        stuffed = replace(honest, description=" ".join(word for word, _ in words.most_common(100)))
        outcomes.append([fails(card, rest) for card in (honest, copied, stuffed)])
    shares = (share(list(column)) for column in zip(*outcomes, strict=True))
    return [dataset.title, str(len(rest)), str(len(outcomes)), *shares]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--every", type=int, default=1, help="try only every nth skill")
    args = options.parse_args()
    datasets = [load(args.data, name) for name in SETS]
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
