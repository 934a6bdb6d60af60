"""Finds a listing that copies other skills' text, or is filled with their words."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median

from skillramp.core import limits
from skillramp.core.routing.index import texts
from skillramp.core.routing.router import Match
from skillramp.core.routing.text import fold, phrase, split, stem, subject, word_count
from skillramp.core.skill.manifest import Listing
from skillramp.review.routing.regressions import RoutedSkills

_SAME_SUBJECT = 0.8
_TIMES_USUAL = 2.5
_SENTENCE_END = re.compile(r"[.!?;]\s|[。！？；]")


@dataclass(frozen=True)
class Copy:
    original: Listing
    description: bool
    examples: tuple[str, ...]  # the original's


@dataclass(frozen=True)
class Stuffing:
    share: float  # of the words of the other skills' texts
    usual: float
    words: tuple[str, ...]  # those that claim most, first


def neighbours(listing: Listing, catalog: RoutedSkills) -> list[Match]:
    """Returns the three best matches when the listing's own text is used as a request."""
    return _nearest(" ".join(texts(listing)), listing, catalog)[:3]


def copies(listing: Listing, catalog: RoutedSkills) -> Iterator[Copy]:
    """Yields the skills whose description or examples it repeats, except deprecated ones."""
    sentences = _SENTENCE_END.split(listing.description)
    described = [_Text.of(text) for text in (listing.description, *filter(split, sentences))]
    own = [*described, *map(_Text.of, texts(listing))]
    queries = (listing.description, " ".join(listing.examples), *listing.examples[:10])
    near = (match.listing for query in queries for match in _nearest(query, listing, catalog))
    for other in dict.fromkeys(near):
        if "deprecated" in (other.status, listing.status):
            continue
        name = subject(other.name)
        repeated = tuple(e for e in other.examples if _is_repeated(_Text.of(e), name, own))
        shared = {fold(e) for e in listing.examples}.intersection(map(fold, repeated))
        about = _Text.of(other.description)
        # A neighbour's example may well hold both words of a description as short as "pay bill".
        description = _is_repeated(about, name, own if word_count(about.subject) > 2 else described)
        if description or shared or len(repeated) >= max(2, len(other.examples) / 2):
            yield Copy(other, description, repeated)


def stuffed(catalog: RoutedSkills) -> Iterator[tuple[str, Stuffing]]:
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


@dataclass(frozen=True)
class _Text:
    line: str
    subject: frozenset[str]

    @staticmethod
    def of(text: str) -> "_Text":
        return _Text(phrase(text), subject(text))


def _is_repeated(original: _Text, name: frozenset[str], card: list[_Text]) -> bool:
    size = word_count(original.subject)
    for text in card:
        if original.line == text.line or (size >= 3 and original.line in text.line):
            return True
        shared = original.subject & text.subject
        # Two skills may use the same sentence, each with its own name in it.
        if (
            size >= 2
            and len(shared) >= _SAME_SUBJECT * len(original.subject | text.subject)
            and name & original.subject <= shared
        ):
            return True
    return False


def _nearest(text: str, listing: Listing, catalog: RoutedSkills) -> list[Match]:
    return catalog.router.search(
        text[: limits.ROUTE_REQUEST_CHARS], min_score=0, exclude=[listing.name]
    )
