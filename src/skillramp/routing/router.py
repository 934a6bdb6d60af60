"""Ranks skills for a request, and abstains when none fits."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from skillramp.package.listing import Listing
from skillramp.package.names import key
from skillramp.routing.index import Index
from skillramp.routing.terms import Floats, Ints
from skillramp.routing.text import is_cjk, is_telling, split, stem

MAX_REQUEST_CHARS = 20_000
# Of a long text, what is asked stands at the start or at the end.
_WORDS_AT_EACH_END = 100
_TURNS = 3
_CONTEXT_SHARE = 0.5
_PRIORITY_GAIN = 0.1
_DEPRECATED_SHARE = 0.6
# Whether to abstain is judged on this many of the best, whatever `k` is.
_JUDGED = 5
_CLOSE_IN_WORDING = 0.35
_CLOSE_IN_MEANING = 0.4

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Match:
    listing: Listing
    score: float  # from 0 to 1, and 1 only for the skill's own name
    words: tuple[str, ...]  # those of the request that the skill has, without filler


@dataclass(frozen=True)
class _Ranking:
    columns: Ints  # best first
    scores: Floats
    words: Sequence[str]
    hits: Flags  # a row for each of `columns`: which of `words` it has
    related: Flags
    fits: bool


class Router:
    """Never changes once it is built, so threads may share it."""

    def __init__(self, listings: Sequence[Listing], *, embeddings: str | None = None) -> None:
        offered = (listing for listing in listings if listing.status != "disabled")
        self._listings = sorted(offered, key=lambda listing: listing.name)
        if not self._listings:
            return
        self._index = Index(self._listings)
        self._boosts = _boosts(self._listings)
        self._bars = _bars(self._listings)
        self._labels = _labels(self._listings)
        self._hidden = lru_cache(256)(partial(_hidden, self._labels, len(self._listings)))
        self._meanings = None
        if embeddings:
            from skillramp.routing.meanings import Meanings

            self._meanings = Meanings(self._listings, embeddings)

    def search(
        self,
        request: str,
        *,
        k: int = 5,
        min_score: float | None = None,
        domain: str | None = None,
        tag: str | None = None,
        context: Sequence[str] = (),
        exclude: Collection[str] = (),
    ) -> list[Match]:
        """The best `k`. Without a `min_score`, [] when none fits.

        `context` is earlier turns, oldest first. `exclude` holds names and `name@version`s, and
        costs nothing when the same frozenset is given again.
        """
        if k < 1 or not self._listings or len(request) > MAX_REQUEST_CHARS:
            return []
        words = _read(request)
        if not words:
            return []
        hidden = self._hidden(domain, tag, frozenset(exclude))
        turns = [context] if isinstance(context, str) else list(context)[-_TURNS:]
        earlier = "\n".join(turn[:MAX_REQUEST_CHARS] for turn in turns)
        ranking = self._rank(request, words, earlier, hidden, k)
        if earlier and not ranking.fits:
            # "And A1002?" means nothing without what was said before.
            whole = f"{earlier}\n{request}"
            ranking = self._rank(whole, _read(whole), "", hidden, k)
        kept = ranking.related & ranking.fits if min_score is None else ranking.scores >= min_score
        return self._matches(ranking, kept.nonzero()[0][:k])

    def _rank(
        self, request: str, words: Sequence[str], earlier: str, hidden: Ints, k: int
    ) -> _Ranking:
        wording = self._index.scores(words)
        meaning = self._meanings.scores(request) if self._meanings else None
        scores = (wording if meaning is None else (wording + meaning) / 2) * self._boosts
        scores[hidden] = 0
        if earlier_words := _read(earlier):
            before = self._index.scores(earlier_words)
            before[hidden] = 0
            scores += before * (_CONTEXT_SHARE * scores.max() / max(before.max(), 1e-9))
        scores[self._labels.get(("spoken", " ".join(words)), [])] = np.inf
        scores[hidden] = -1
        columns = _best(scores, max(k, _JUDGED))
        scores = 1 - 1 / (1 + 2 * scores[columns])

        telling = list({stem(word): word for word in words if is_telling(word)}.values())
        weights, rarity = self._index.evidence(telling, columns)
        hits = weights > 0
        # At 1 or more, the skill fits.
        if telling:
            evidence = weights.sum(axis=1) / rarity.sum() ** 0.5
            fit = np.sqrt(wording[columns] * evidence) / self._bars[columns]
            related = hits.any(axis=1)
        else:
            fit = wording[columns] / _CLOSE_IN_WORDING
            related = fit >= 1
        if meaning is not None:
            fit = (fit + meaning[columns] / _CLOSE_IN_MEANING * 2) / 2
            related |= fit >= 1
        certain = (scores == 1) | (hits.all(axis=1) & related)
        fits = bool(((fit >= 1) | certain)[:_JUDGED].any())
        places = {stem(word): place for place, word in enumerate(telling)}
        hits = np.column_stack((hits, np.zeros(len(hits), bool)))
        hits = hits[:, [places.get(stem(word), -1) for word in words]]
        return _Ranking(columns, scores, words, hits, related | certain, fits)

    def _matches(self, ranking: _Ranking, kept: Ints) -> list[Match]:
        # Chinese characters that stand together are shown together.
        pieces = [word if is_cjk(word) else f" {word} " for word in ranking.words]
        matches = []
        for column, score, hits in zip(
            ranking.columns[kept].tolist(),
            ranking.scores[kept].tolist(),
            ranking.hits[kept].tolist(),
            strict=True,
        ):
            line = "".join([piece if hit else " " for piece, hit in zip(pieces, hits, strict=True)])
            matches.append(Match(self._listings[column], score, tuple(dict.fromkeys(line.split()))))
        return matches


def _read(text: str) -> list[str]:
    words = split(text)
    del words[_WORDS_AT_EACH_END:-_WORDS_AT_EACH_END]
    return words


def _best(scores: Floats, count: int) -> Ints:
    """The highest columns that are not hidden. Of equals, the first."""
    count = min(count, len(scores))
    columns = (scores >= max(np.partition(scores, -count)[-count], 0)).nonzero()[0]
    return columns[(-scores[columns]).argsort(kind="stable")[:count]]


def _boosts(listings: Sequence[Listing]) -> Floats:
    """Only the order of priorities counts, so that 1000 buys no more than 1 does."""
    levels, ranks = np.unique([listing.priority for listing in listings], return_inverse=True)
    shares = [_DEPRECATED_SHARE if listing.status == "deprecated" else 1 for listing in listings]
    return ((1 + _PRIORITY_GAIN * ranks / max(len(levels) - 1, 1)) * shares).astype(np.float32)


def _bars(listings: Sequence[Listing]) -> Floats:
    """What a skill must reach to fit. The more text there is, the more it matches by chance."""
    examples = np.array([min(len(listing.examples), 10) for listing in listings])
    skills = min(len({listing.name for listing in listings}), 500)
    bars: Floats = 0.043 * np.sqrt(1 + examples) * skills**0.08
    return bars


Labels = Mapping[tuple[str, str], list[int]]


def _labels(listings: Sequence[Listing]) -> Labels:
    labels = defaultdict(list)
    for column, listing in enumerate(listings):
        labels["name", key(listing.name)].append(column)
        labels["name", key(f"{listing.name}@{listing.version}")].append(column)
        labels["spoken", " ".join(split(listing.name))].append(column)
        labels["domain", listing.domain.casefold()].append(column)
        for tag in listing.tags:
            labels["tag", tag.casefold()].append(column)
    return dict(labels)


def _hidden(
    labels: Labels, size: int, domain: str | None, tag: str | None, exclude: frozenset[str]
) -> Ints:
    shown = np.ones(size, bool)
    for kind, value in (("domain", domain), ("tag", tag)):
        if value:
            shown &= np.isin(np.arange(size), labels.get((kind, value.casefold()), []))
    shown[[column for name in exclude for column in labels.get(("name", key(name)), [])]] = False
    return (~shown).nonzero()[0]
