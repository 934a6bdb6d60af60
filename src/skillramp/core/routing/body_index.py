"""The search index of the bodies of SKILL.md files. A term's weight for a skill is BM25."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skillramp.core.routing.matrix import Floats, Hits, Matrix, run_starts
from skillramp.core.routing.terms import body_terms, terms_in
from skillramp.core.routing.text import Word, split, word_of
from skillramp.core.skill.manifest import Listing
from skillramp.core.skill.names import key

_K1, _B = 1.5, 0.75
# A few bodies cannot show which words are rare, so there all words count about the same.
_PRIOR_SKILLS = 10
# A word of the description counts as this many in the body, so a body gains little by repeating it.
_DESCRIPTION_MENTIONS = 3
_HASH_MASK = (1 << 62) - 1


class BodyScores(NamedTuple):
    scores: Floats  # each listing's, from 0 to 1
    hits: Hits
    spelled: dict[int, tuple[Word, ...]]  # the request's words, by the hash of their term
    sizes: Sequence[int]  # how many terms each listing's body has

    def shared(self, column: int) -> list[tuple[Word, ...]]:
        """Returns the words of each of the request's terms that this listing's body has."""
        return [words for term, words in self.spelled.items() if self.hits.has(term, column)]


class BodyIndex:
    """Has a column for each listing, which is empty for one without a body."""

    def __init__(self, listings: Sequence[Listing]) -> None:
        cells = [_count(listing) for listing in listings]
        versions = Counter(key(each.name) for each in listings if terms_in(each).body)
        votes = np.array([1 / max(versions[key(listing.name)], 1) for listing in listings])
        terms, counts = map(np.concatenate, zip(*cells, strict=True))
        self._sizes = [len(own) for own, _ in cells]
        columns = np.arange(len(listings)).repeat(self._sizes)
        order = terms.argsort(kind="stable")
        terms, columns, counts = terms[order], columns[order], counts[order]

        starts, skills = run_starts(terms), len(versions) + _PRIOR_SKILLS + 1
        spread = np.maximum(np.add.reduceat(votes[columns], starts), 1)
        # The unit is the rarity of a word that only one skill has.
        rarity = np.log(skills / (spread + 0.5)) / np.log(skills / 1.5)
        lengths = np.bincount(columns, counts)
        saturation = _K1 * (1 - _B + _B * lengths / lengths[lengths > 0].mean())
        weights = rarity.repeat(np.diff(starts, append=len(terms)))
        weights *= counts / (counts + saturation[columns])
        self._matrix = Matrix(terms, columns, weights, rarity, len(listings))

    def scores(self, words: Sequence[Word]) -> BodyScores:
        spelled = {hash(term) & _HASH_MASK: written for term, written in body_terms(words)}
        hits = self._matrix.find(spelled)
        # One word more than the request has, since a long body matches a short one by chance.
        possible = hits.worth + len(hits.missing) + 1
        return BodyScores(hits.sums / possible, hits, spelled, self._sizes)


def _count(listing: Listing) -> tuple[np.ndarray, np.ndarray]:
    """Returns the hash of each term of a listing's body, and how often the term occurs."""
    counts: dict[str, int] = {}
    for count, terms in terms_in(listing).body:
        counts |= dict.fromkeys(terms.split(), count)
    if counts:
        for term, _ in body_terms(map(word_of, split(f"{listing.name} {listing.description}"))):
            counts[term] = counts.get(term, 0) + _DESCRIPTION_MENTIONS
    hashes = np.fromiter(map(hash, counts), np.int64, len(counts))
    return hashes & _HASH_MASK, np.fromiter(counts.values(), np.float32, len(counts))
