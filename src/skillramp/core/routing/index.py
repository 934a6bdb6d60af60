"""The search index. A term's weight for a skill is the mean of BM25 and TF-IDF cosine.

Each term is a number, so that a whole catalog is counted by a few calls to NumPy.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from skillramp.core.routing.text import FILLER, is_small_number, split, stem, without_cjk
from skillramp.core.skill.manifest import Listing
from skillramp.core.skill.names import key

Ints = NDArray[np.int64]
Floats = NDArray[np.floating]

_WORD, _PAIR, _FRAGMENT = range(3)
# A term is this many bits of hash, with its kind in the bits above them.
_HASH_BITS = 37
_MASK = (1 << _HASH_BITS) - 1
_MIX = 1_000_003
_EDGE = 0

_BY_KIND = np.array([1.0, 0.35, 0.25])  # a word, a pair, a fragment
_K1, _B = 1.5, 0.75
# A few skills cannot show which words are common. These extra ones use every filler word.
_PRIOR_SKILLS = 10
# Fragments are most of an index, and in a large catalog nearly all of them are common.
_MAX_SKILLS_WITH_FRAGMENTS = 2000
_TEXT_BITS = 24


class Index:
    """A sparse matrix with a row for each term and a column for each listing. It never changes."""

    def __init__(self, listings: Sequence[Listing]) -> None:
        versions = Counter(key(listing.name) for listing in listings)
        self._size = len(listings)
        self._fragments = len(versions) <= _MAX_SKILLS_WITH_FRAGMENTS
        codes, columns, counts, mentions = _count(listings, self._fragments)
        starts = _run_starts(codes)
        self._lengths = np.diff(starts, append=len(codes))
        rows = np.repeat(np.arange(len(starts)), self._lengths)

        # A skill's versions count as one skill, so a canary does not make its words look common.
        votes = np.array([1 / versions[key(listing.name)] for listing in listings])[columns]
        filler = _terms([[word] for word in FILLER], fragments=True)[0]
        spread = _spread(rows, counts, votes) + _PRIOR_SKILLS * np.isin(codes[starts], filler)
        # A last row, with no entries, stands for every term that no skill has.
        self._codes = np.append(codes[starts], np.iinfo(np.int64).max)
        self._starts, self._lengths = np.append(starts, 0), np.append(self._lengths, 0)
        self._rarity = np.log((len(versions) + _PRIOR_SKILLS + 1) / (np.append(spread, 1) + 0.5))

        kinds = codes >> _HASH_BITS
        weights = np.zeros(len(codes), np.float32)
        for kind, share in enumerate(_BY_KIND):
            part = slice(*kinds.searchsorted([kind, kind + 1]))
            weights[part] = share * _weigh(columns[part], counts[part], self._rarity[rows[part]])
        self._columns, self._weights = columns, weights

        words = slice(kinds.searchsorted(_WORD + 1))
        self._word_cells = np.append(rows[words] * self._size + columns[words], self._codes[-1])
        self.variety = _variety(
            columns[words], mentions[words], self._rarity[rows[words]], self._size
        )

        # Adding a whole row is many times quicker than scattering a long one.
        common = self._lengths > max(32, self._size // 16)
        self._dense_row = np.where(common, common.cumsum() - 1, -1)
        self._dense = np.zeros((common.sum(), self._size), np.float32)
        cells = common[rows]
        self._dense[self._dense_row[rows[cells]], columns[cells]] = weights[cells]
        self._lengths[common] = 0

    def scores(self, words: Sequence[str]) -> Floats:
        """Returns each listing's score as a share of the possible one. About 1 is a full match."""
        codes = np.unique(_terms([words], fragments=self._fragments)[0])
        rows = self._rows(codes)
        dense = self._dense_row[rows]
        total = np.zeros(self._size, np.float32)
        for row in dense[dense >= 0].tolist():
            total += self._dense[row]
        lengths = self._lengths[rows]
        ends = lengths.cumsum()
        cells = (self._starts[rows] - ends + lengths).repeat(lengths) + np.arange(ends[-1])
        np.add.at(total, self._columns[cells], self._weights[cells])
        return total / float(self._rarity[rows] @ _BY_KIND[codes >> _HASH_BITS])

    def has(self, words: Sequence[str], columns: Ints) -> list[list[bool]]:
        """Returns a row for each of these listings, saying which of the words it contains."""
        rows = self._rows(np.array([_word_term(word) for word in words], np.int64))
        cells = rows * self._size + columns[:, None]
        found: list[list[bool]] = (
            self._word_cells[self._word_cells.searchsorted(cells)] == cells
        ).tolist()
        return found

    def _rows(self, codes: Ints) -> Ints:
        rows = self._codes.searchsorted(codes)
        rows[self._codes[rows] != codes] = len(self._codes) - 1
        return rows


def texts(listing: Listing) -> tuple[str, ...]:
    """Returns the listing's texts that are indexed, apart from its name."""
    return (listing.description, *listing.keywords, *listing.tags, *listing.examples)


def _count(listings: Sequence[Listing], fragments: bool) -> tuple[Ints, Ints, Floats, Ints]:
    """Returns, for each term in each listing: the term, column, weighted count and plain count."""
    texts: list[list[str]] = []
    owners, emphasis = [], []
    for column, listing in enumerate(listings):
        summary = " ".join((listing.name, listing.description, *listing.tags))
        own = (summary, listing.name, *listing.keywords, *listing.examples)
        texts += map(split, own)
        owners += [column] * len(own)
        emphasis += [2.0, 0.3] + [1.0] * (len(own) - 2)
    # A word weighs more in a short text than in a long one.
    lengths = np.array([max(len(text), 1) for text in texts])
    worth = emphasis * np.sqrt(lengths.mean() / lengths)

    codes, numbers = _terms(texts, fragments=fragments)
    found = np.sort(codes << _TEXT_BITS | numbers)
    found = found[_run_starts(found)]
    codes, numbers = found >> _TEXT_BITS, found & (1 << _TEXT_BITS) - 1
    columns = np.array(owners)[numbers]
    starts = _run_starts(codes << _TEXT_BITS | columns)
    counts = np.add.reduceat(worth[numbers], starts)
    return codes[starts], columns[starts], counts, np.diff(starts, append=len(codes))


def _run_starts(ordered: Ints) -> Ints:
    return np.flatnonzero(np.diff(ordered, prepend=-1))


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


@lru_cache(maxsize=1 << 16)
def _word_term(word: str) -> int:
    """Hashes a word's stem. Small numbers share a hash, so "timer for 5" finds "timer for 10"."""
    return crc32(b"0" if is_small_number(word) else stem(word).encode()) + 1


def _terms(texts: Sequence[Sequence[str]], *, fragments: bool) -> tuple[Ints, Ints]:
    """Returns every term of these split texts, and the index of the text that each is in."""
    spelled = chain.from_iterable((*map(_word_term, text), _EDGE) for text in texts)
    line = np.array([_EDGE, *spelled])
    places = (line[:-1] == _EDGE).cumsum() - 1
    is_word = line[1:] != _EDGE
    # How a text starts and ends says much, so its edges count in pairs.
    pairs = (line[:-1] * _MIX + line[1:]) & _MASK | _PAIR << _HASH_BITS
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
