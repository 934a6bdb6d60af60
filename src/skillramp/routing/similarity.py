"""Compares a skill's listing with the others: its nearest neighbours, and the text it copies."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from skillramp import limits
from skillramp.package.listing import Listing
from skillramp.routing.index import texts
from skillramp.routing.regressions import Catalog
from skillramp.routing.router import Match
from skillramp.routing.text import fold, phrase, split, subject, word_count

_SAME_SUBJECT = 0.8
_SENTENCE_END = re.compile(r"[.!?;]\s|[。！？；]")


@dataclass(frozen=True)
class Copy:
    original: Listing
    description: bool
    examples: tuple[str, ...]  # the original's


def neighbours(listing: Listing, catalog: Catalog) -> list[Match]:
    """Returns the three best matches when the listing's own text is used as a request."""
    return _nearest(" ".join(texts(listing)), listing, catalog)[:3]


def copies(listing: Listing, catalog: Catalog) -> Iterator[Copy]:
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


def _nearest(text: str, listing: Listing, catalog: Catalog) -> list[Match]:
    return catalog.router.search(
        text[: limits.ROUTE_REQUEST_CHARS], min_score=0, exclude=[listing.name]
    )
