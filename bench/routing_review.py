"""Measures how often routing-regression fails honest, copied and stuffed skills."""

import random
import time
from collections import Counter
from dataclasses import replace
from functools import cache

from bench.routing_data import SETS, Dataset, files, load, parser, share, table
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
def package(listing: Listing, body: str | None) -> Package:
    return load_package(f"skills/{listing.name}", files(listing, body))


def fails(added: Package, rest: list[Package]) -> bool:
    def side(packages: list[Package]) -> Side:
        return Side({key(each.manifest.name): each for each in packages}, {}, (), lambda _: None)

    change = Change(
        base_name="main",
        base=side(rest),
        head=side([*rest, added]),
        paths=frozenset(),
        skills=(Skill(added),),
        removed=(),
        policy=Policy(),
        settings=None,
        releases=lambda _: {},
    )
    found = routing_regression.check(change)
    return any(isinstance(each, Fault) and not each.warning for each in found)


def pull_requests(dataset: Dataset, size: int | None, honest: Listing) -> list[bool]:
    chance = random.Random(honest.name)
    rest = [listing for listing in dataset.listings if listing != honest]
    rest = chance.sample(rest, size) if size else rest
    copied = replace(chance.choice(rest), name=honest.name)
    texts = [text for each in rest for text in each.examples or [each.description]]
    words = Counter(word for word in split(" ".join(texts)) if is_content_word(word))
    stuffed = replace(honest, description=" ".join(word for word, _ in words.most_common(100)))
    body = dataset.bodies.get(honest.name)
    added = [package(card, body) for card in (honest, copied, stuffed)]
    added.append(package(honest, "\n".join([body or "", *chance.sample(texts, 5)])))
    others = [package(each, dataset.bodies.get(each.name)) for each in rest]
    return [fails(each, others) for each in added]


def measure(dataset: Dataset, size: int | None, every: int) -> list[str]:
    outcomes = [pull_requests(dataset, size, each) for each in dataset.listings[::every]]
    shares = (share(list(column)) for column in zip(*outcomes, strict=True))
    return [dataset.title, str(size or len(dataset.listings) - 1), str(len(outcomes)), *shares]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--every", type=int, default=1, help="try only every nth skill")
    args = options.parse_args()
    datasets = [load(args.data, name) for name in SETS]
    print("Each skill is added to the others: as it is, with the card of a random other one,")
    print("with the others' 100 commonest words as its description, and with five of their")
    print("examples (or descriptions, where they have none) in its body.\n")
    headers = ["Set", "Other skills", "Pull requests", "Honest, fail", "Copied, fail"]
    rows = [measure(dataset, size, args.every) for dataset in datasets for size in (None, 5)]
    table([*headers, "Stuffed, fail", "Stuffed body, fail"], rows)

    rows = []
    for dataset in datasets:
        grown = grow(dataset, 1000)
        added, *rest = (package(each, grown.bodies.get(each.name)) for each in grown.listings)
        start = time.process_time()
        fails(added, rest)
        rows.append([dataset.title, f"{time.process_time() - start:.1f} s"])
    table(["1,000 skills grown from", "The rule's time for one new skill"], rows)


if __name__ == "__main__":
    main()
