"""A sparse matrix of weights, with a row for each term and a column for each listing."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.floating]


class Hits(NamedTuple):
    """What a matrix has of some terms."""

    sums: Floats  # of each column's weights for them
    worth: float  # of the terms that have a row
    missing: list[int]  # the terms that have none
    whole: dict[int, Floats]  # by term: a long row's weight for every column
    short: dict[int, memoryview]  # by term: a short row's columns, in order

    def has(self, term: int, column: int) -> bool:
        if term in self.whole:
            return self.whole[term].item(column) > 0
        columns = self.short.get(term, ())
        place = bisect_left(columns, column)
        return place < len(columns) and columns[place] == column


class Matrix:
    """It never changes. A request has few terms, so a lookup makes few calls to NumPy."""

    def __init__(
        self, terms: Ints, columns: Ints, weights: Floats, worth: Floats, size: int
    ) -> None:
        """Takes the cells in order of term and then of column, and the worth of each row."""
        starts = run_starts(terms)
        lengths = np.diff(starts, append=len(terms))
        self._size = size
        # Adding a whole row is many times quicker than scattering a long one.
        is_long = lengths > max(32, size // 16)
        in_long = is_long.repeat(lengths)
        whole = np.zeros((is_long.sum(), size), np.float32)
        whole[np.arange(len(whole)).repeat(lengths[is_long]), columns[in_long]] = weights[in_long]
        rows = zip(whole, worth[is_long].tolist(), strict=True)
        self._whole = dict(zip(terms[starts[is_long]].tolist(), rows, strict=True))

        self._terms = np.append(terms[starts[~is_long]], np.iinfo(np.int64).max)
        # Single items and slices are read far more quickly from a memoryview than from an array.
        self._short = (
            self._terms.data,
            np.append(0, lengths[~is_long].cumsum()).data,  # where each row's cells start
            worth[~is_long].data,
            columns[~in_long].astype(np.int32).data,
            weights[~in_long].astype(np.float32).data,
        )

    def find(self, terms: Iterable[int]) -> Hits:
        """Adds up the rows of these terms, which must all differ."""
        sums, worth = np.zeros(self._size, np.float32), 0.0
        whole, others = {}, []
        for term in terms:
            if found := self._whole.get(term):
                whole[term] = found[0]
                sums += found[0]
                worth += found[1]
            else:
                others.append(term)

        known, starts, worths, columns, weights = self._short
        short, added, missing = {}, [], []
        for term, row in zip(others, self._terms.searchsorted(others).tolist(), strict=True):
            if known[row] == term:
                start, end = starts[row], starts[row + 1]
                short[term] = columns[start:end]
                added.append(weights[start:end])
                worth += worths[row]
            else:
                missing.append(term)
        places = np.frombuffer(b"".join(short.values()), np.int32).astype(np.intp)
        np.add.at(sums, places, np.frombuffer(b"".join(added), np.float32))
        return Hits(sums, worth, missing, whole, short)


def run_starts(ordered: Ints) -> Ints:
    """Returns where each run of equal numbers starts. None may be negative."""
    return np.flatnonzero(np.diff(ordered, prepend=-1))
