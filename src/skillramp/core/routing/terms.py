"""What the router reads of a release beyond its listing: the title, and the words of SKILL.md.

They are many times the size of a listing, so they are kept out of the snapshot. They depend on the
release alone, so a client fetches each release's terms once.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from skillramp.core import limits
from skillramp.core.protocol.skills import Terms
from skillramp.core.routing.text import Word, split, word_of
from skillramp.core.skill.manifest import Listing
from skillramp.core.skill.package import Package

NO_TERMS = Terms()
# Anything longer is a hash or encoded data.
_LONGEST_WORD = 40


@dataclass(frozen=True)
class _ListingWithTerms(Listing):
    terms: Terms = NO_TERMS


def with_terms(listing: Listing, terms: Terms) -> Listing:
    """Returns a listing that the router also finds by these terms, in place of any that it had."""
    if terms == terms_in(listing):
        return listing
    own = {name: value for name, value in vars(listing).items() if name != "terms"}
    return Listing(**own) if terms == NO_TERMS else _ListingWithTerms(**own, terms=terms)


def terms_in(listing: Listing) -> Terms:
    return listing.terms if isinstance(listing, _ListingWithTerms) else NO_TERMS


def terms_of(package: Package) -> Terms:
    return read_terms(package.manifest.title, package.instructions)


def routed_listing(package: Package) -> Listing:
    return with_terms(package.manifest.listing, terms_of(package))


def read_terms(title: str, body: str) -> Terms:
    counts = Counter(term for term, _ in body_terms(map(word_of, split(body))))
    by_count = defaultdict(list)
    for term, count in counts.most_common(limits.BODY_TERMS):
        by_count[count].append(term)
    groups = tuple((count, " ".join(sorted(terms))) for count, terms in by_count.items())
    return Terms(" ".join(split(title)), groups)


def body_terms(words: Iterable[Word]) -> Iterator[tuple[str, tuple[Word, ...]]]:
    """Yields the terms by which a body and a request are compared, each with its words.

    A term is a content word's stem, or two adjacent Chinese characters. A long text has most
    single characters, whatever it is about.
    """
    before = None
    for word in words:
        if not word.is_cjk:
            if word.is_content and len(word.text) <= _LONGEST_WORD:
                yield word.stem, (word,)
        elif before and before.is_cjk and (before.is_content or word.is_content):
            yield before.text + word.text, (before, word)
        before = word
