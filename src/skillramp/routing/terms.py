"""Turns a text into index terms: its words, its pairs of words, and its runs of three letters.

Each term is a number, so that a whole catalog is counted by a few calls to NumPy.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from skillramp.routing.text import is_small_number, stem, without_cjk

Ints = NDArray[np.int64]
Floats = NDArray[np.floating]

WORD, PAIR, FRAGMENT = range(3)
# A term is this many bits of hash, with its kind in the bits above them.
HASH_BITS = 37
_MASK = (1 << HASH_BITS) - 1
_MIX = 1_000_003
_EDGE = 0


@lru_cache(maxsize=1 << 16)
def word_term(word: str) -> int:
    """Hashes a word's stem. Small numbers share a hash, so "timer for 5" finds "timer for 10"."""
    return crc32(b"0" if is_small_number(word) else stem(word).encode()) + 1


def terms(texts: Sequence[Sequence[str]], *, fragments: bool) -> tuple[Ints, Ints]:
    """Returns every term of these split texts, and the index of the text that each is in."""
    spelled = chain.from_iterable((*map(word_term, text), _EDGE) for text in texts)
    line = np.array([_EDGE, *spelled])
    places = (line[:-1] == _EDGE).cumsum() - 1
    is_word = line[1:] != _EDGE
    # How a text starts and ends says much, so its edges count in pairs.
    pairs = (line[:-1] * _MIX + line[1:]) & _MASK | PAIR << HASH_BITS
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
    codes = ((first * _MIX + second) * _MIX + third) & _MASK | FRAGMENT << HASH_BITS
    return codes[within], (first == _EDGE).cumsum()[within] - 1
