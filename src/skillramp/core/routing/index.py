"""The search index of listings. A term's weight for a skill is the mean of BM25 and TF-IDF cosine.

Each term is a number, so that a whole catalog is counted by a few calls to NumPy.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from skillramp.core.routing.matrix import Floats, Hits, Ints, Matrix, run_starts
from skillramp.core.routing.terms import terms_in
from skillramp.core.routing.text import FILLER, Word, split, without_cjk, word_of
from skillramp.core.skill.manifest import Listing
from skillramp.core.skill.names import key

_Hashes = TypeVar("_Hashes", int, Ints)

_WORD, _PAIR, _FRAGMENT = range(3)
# A term is this many bits of hash, with its kind in the bits above them.
_HASH_BITS = 37
_MASK = (1 << _HASH_BITS) - 1
_MIX = 1_000_003
_EDGE = 0

_BY_KIND = (1.0, 0.35, 0.25)  # a word, a pair, a fragment
_K1, _B = 1.5, 0.75
# A few skills cannot show which words are common. These extra ones use every filler word.
_PRIOR_SKILLS = 10
# Fragments are most of an index, and in a large catalog nearly all of them are common.
_MAX_SKILLS_WITH_FRAGMENTS = 2000
_TEXT_BITS = 24


class ListingScores(NamedTuple):
    scores: Floats  # each listing's, as a share of the possible one; about 1 is a full match
    hits: Hits

    def has_pair(self, first: Word, second: Word, column: int) -> bool:
        """Returns whether a listing has these two words of the request, one after the other."""
        return self.hits.has(_pair(first.term, second.term), column)


class Index:
    """Has a column for each listing. It never changes."""

    def __init__(self, listings: Sequence[Listing]) -> None:
        versions = Counter(key(listing.name) for listing in listings)
        self._fragments = len(versions) <= _MAX_SKILLS_WITH_FRAGMENTS
        codes, columns, counts, mentions = _count(listings, self._fragments)
        starts = run_starts(codes)
        rows = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(codes)))

        # A skill's versions count as one skill, so a canary does not make its words look common.
        votes = np.array([1 / versions[key(listing.name)] for listing in listings])[columns]
        filler = _terms([[word] for word in FILLER], fragments=True)[0]
        spread = _spread(rows, counts, votes) + _PRIOR_SKILLS * np.isin(codes[starts], filler)
        skills = len(versions) + _PRIOR_SKILLS + 1
        rarity = np.log(skills / (spread + 0.5))
        self._worth_if_unknown = [share * float(np.log(skills / 1.5)) for share in _BY_KIND]

        kinds = codes >> _HASH_BITS
        weights = np.zeros(len(codes), np.float32)
        for kind, share in enumerate(_BY_KIND):
            part = slice(*kinds.searchsorted([kind, kind + 1]))
            weights[part] = share * _weigh(columns[part], counts[part], rarity[rows[part]])
        worth = rarity * np.take(_BY_KIND, kinds[starts])
        self._matrix = Matrix(codes, columns, weights, worth, len(listings))

        words = slice(kinds.searchsorted(_WORD + 1))
        self.variety = _variety(columns[words], mentions[words], rarity[rows[words]], len(listings))
        # Without examples it only tells whether a description repeats a word, which must not
        # outweigh what the bodies say.
        alike = [n for n, each in enumerate(listings) if terms_in(each).body and not each.examples]
        if alike:
            self.variety[alike] = self.variety[alike].mean()

    def scores(self, words: Sequence[Word]) -> ListingScores:
        hashes = [word.term for word in words]
        terms = {*hashes, *map(_pair, (_EDGE, *hashes), (*hashes, _EDGE))}
        if self._fragments:
            terms.update(_fragments([[word.text for word in words]])[0].tolist())
        hits = self._matrix.find(terms)
        possible = hits.worth
        for term in hits.missing:
            possible += self._worth_if_unknown[term >> _HASH_BITS]
        return ListingScores(np.multiply(hits.sums, 1 / possible, hits.sums), hits)

    def likeness(self, listing: Listing) -> Floats:
        """Returns each listing's score when this one's own text is the request."""
        return self.scores([*map(word_of, split(" ".join((listing.name, *texts(listing)))))]).scores


def texts(listing: Listing) -> tuple[str, ...]:
    """Returns the listing's texts that are indexed, apart from its name and its body."""
    own = listing.description, *listing.keywords, *listing.tags, *listing.examples
    return (*own, *_title(listing))


def _title(listing: Listing) -> tuple[str, ...]:
    """Returns the title, unless it only spells the name."""
    title = terms_in(listing).title
    return (title,) if title and title.split() != split(listing.name) else ()


def _count(listings: Sequence[Listing], fragments: bool) -> tuple[Ints, Ints, Floats, Ints]:
    """Returns, for each term in each listing: the term, column, weighted count and plain count."""
    texts: list[list[str]] = []
    owners, emphasis = [], []
    for column, listing in enumerate(listings):
        summary = " ".join((listing.name, *_title(listing), listing.description, *listing.tags))
        own = (summary, listing.name, *listing.keywords, *listing.examples)
        texts += map(split, own)
        owners += [column] * len(own)
        emphasis += [2.0, 0.3] + [1.0] * (len(own) - 2)
    # A word weighs more in a short text than in a long one.
    lengths = np.array([max(len(text), 1) for text in texts])
    worth = emphasis * np.sqrt(lengths.mean() / lengths)

    codes, numbers = _terms(texts, fragments=fragments)
    found = np.sort(codes << _TEXT_BITS | numbers)
    found = found[run_starts(found)]
    codes, numbers = found >> _TEXT_BITS, found & (1 << _TEXT_BITS) - 1
    columns = np.array(owners)[numbers]
    starts = run_starts(codes << _TEXT_BITS | columns)
    counts = np.add.reduceat(worth[numbers], starts)
    return codes[starts], columns[starts], counts, np.diff(starts, append=len(codes))


def _spread(rows: Ints, counts: Floats, votes: Floats) -> Floats:
    """Returns how many skills use each term, by entropy, so a passing mention counts for little."""
    shares = counts / np.bincount(rows, counts * votes)[rows]
    spread: Floats = np.exp(-np.bincount(rows, votes * shares * np.log(shares)))
    return np.maximum(spread, 1)


def _variety(columns: Ints, mentions: Ints, rarity: Floats, size: int) -> Floats:
    """Returns for each listing the share of its words that are not repeats, from 0 to 1."""
    distinct, used = (np.bincount(columns, rarity * times, size) for times in (1, mentions))
    return (distinct / np.maximum(used, 1e-9)).astype(np.float32)


def _weigh(columns: Ints, counts: Floats, rarity: Floats) -> Floats:
    if not len(columns):
        return counts
    lengths = np.bincount(columns, counts)
    saturation = _K1 * (1 - _B + _B * lengths / lengths[lengths > 0].mean())
    bm25 = rarity * counts / (counts + saturation[columns])
    vector = rarity * counts**0.8
    cosine = rarity * vector / np.sqrt(np.bincount(columns, vector**2))[columns]
    weights: Floats = (bm25 + cosine * bm25.sum() / cosine.sum()) / 2
    return weights


def _pair(first: _Hashes, second: _Hashes) -> _Hashes:
    return (first * _MIX + second) & _MASK | _PAIR << _HASH_BITS


def _terms(texts: Sequence[Sequence[str]], *, fragments: bool) -> tuple[Ints, Ints]:
    """Returns every term of these split texts, and the index of the text that each is in."""
    spelled = chain.from_iterable([word_of(word).term for word in text] + [_EDGE] for text in texts)
    line = np.array([_EDGE, *spelled])
    places = (line[:-1] == _EDGE).cumsum() - 1
    is_word = line[1:] != _EDGE
    # How a text starts and ends says much, so its edges count in pairs.
    pairs = _pair(line[:-1], line[1:])
    found = [(line[1:][is_word], places[is_word]), (pairs, places)]
    if fragments:
        found.append(_fragments(texts))
    codes, numbers = zip(*found, strict=True)
    return np.concatenate(codes), np.concatenate(numbers)


def _fragments(texts: Sequence[Sequence[str]]) -> tuple[Ints, Ints]:
    """Returns runs of three letters, which match misspellings, compounds and foreign endings."""
    joined = "".join(f"\0 {without_cjk(text)} " for text in texts)
    letters = np.frombuffer(joined.encode("utf-32-le"), np.uint32).astype(np.int64)
    first, second, third = letters[:-2], letters[1:-1], letters[2:]
    within = (first != _EDGE) & (second != _EDGE) & (third != _EDGE)
    codes = ((first * _MIX + second) * _MIX + third) & _MASK | _FRAGMENT << _HASH_BITS
    return codes[within], (first == _EDGE).cumsum()[within] - 1
