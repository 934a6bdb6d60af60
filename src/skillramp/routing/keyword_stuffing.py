"""Finds a listing that is filled with other skills' words, even if it wins no request."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median

from skillramp.package.listing import Listing
from skillramp.routing.index import texts
from skillramp.routing.regressions import Catalog
from skillramp.routing.text import phrase, split, stem, subject, word_count

_TIMES_USUAL = 2.5


@dataclass(frozen=True)
class Stuffing:
    share: float  # of the words of the other skills' texts
    usual: float
    words: tuple[str, ...]  # those that claim most, first


def stuffed(catalog: Catalog) -> Iterator[tuple[str, Stuffing]]:
    """Yields the skills that contain far more of the others' words than is usual in the catalog."""
    active = {n: each for n, each in catalog.listings.items() if each.status != "deprecated"}
    if len(active) < 3:
        return
    uses = {name: _uses(listing) for name, listing in active.items()}
    totals: defaultdict[str, float] = defaultdict(float)
    for own in uses.values():
        for word, use in own.items():
            totals[word] += use
    claims = {name: {w: totals[w] - use for w, use in own.items()} for name, own in uses.items()}
    shares = {name: sum(claim.values()) / (len(active) - 1) for name, claim in claims.items()}
    # The card in question is among the highest, and must not raise its own limit.
    usual = median(sorted(shares.values())[:-1])
    # In a small catalog, one honest neighbour is a large share.
    limit = max(0.2 + 1.5 / len(active), _TIMES_USUAL * usual)
    for name, share in shares.items():
        if share > limit:
            spelled = {stem(word): word for word in split(" ".join(texts(active[name])))}
            ranked = sorted(claims[name].items(), key=lambda claim: (-claim[1], claim[0]))
            yield name, Stuffing(share, usual, tuple(spelled[word] for word, _ in ranked))


def borrowed_keywords(listing: Listing, others: Iterable[Listing]) -> dict[str, list[str]]:
    """Returns other skills' keywords that the listing uses, by skill, if there are many."""
    card = "\n".join(map(phrase, texts(listing)))
    borrowed = {}
    for other in others:
        if other.name != listing.name and "deprecated" not in (other.status, listing.status):
            found = [keyword for keyword in other.keywords if phrase(keyword) in card]
            if len(found) >= 2 and len(found) > len(other.keywords) / 2:
                borrowed[other.name] = found
    keywords = {keyword for found in borrowed.values() for keyword in found}
    return borrowed if len(keywords) >= 3 and word_count(split(" ".join(keywords))) >= 5 else {}


def _uses(listing: Listing) -> dict[str, float]:
    """Returns each word's share of a listing, with every text of it weighted equally."""
    subjects = [words for words in map(subject, texts(listing)) if words]
    uses: defaultdict[str, float] = defaultdict(float)
    for words in subjects:
        for word in words:
            uses[word] += 1 / len(words) / len(subjects)
    return uses
