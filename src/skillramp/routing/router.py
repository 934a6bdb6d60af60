"""Ranks skills for a request, and abstains when none fits."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import compress

import numpy as np

from skillramp import limits
from skillramp.package.listing import Listing
from skillramp.package.names import key
from skillramp.routing.abstention import Evidence, fits
from skillramp.routing.index import Index, texts
from skillramp.routing.terms import Floats, Ints
from skillramp.routing.text import in_runs, is_content_word, split, stem

# In a long text, the actual request is usually at the start or at the end.
_WORDS_AT_EACH_END = 100
_TURNS = 3
_SUPPORT_SHARE = 0.5
_MAX_SKILLS_FOR_NEIGHBOURS = 500
_PRIORITY_GAIN = 0.1
_VARIETY_GAIN = 0.12
_DEPRECATED_SHARE = 0.6
# Whether to abstain is judged on this many of the best, whatever `k` is.
_JUDGED = 5

Labels = Mapping[tuple[str, str], list[int]]


@dataclass(frozen=True)
class Match:
    listing: Listing
    score: float  # from 0 to 1, and 1 only for the skill's own name
    words: tuple[str, ...]  # those of the request that the skill has, without filler


class Router:
    """Searches a fixed list of skills. It never changes once built, so threads may share it."""

    def __init__(self, listings: Sequence[Listing], *, embeddings: str | None = None) -> None:
        offered = (listing for listing in listings if listing.status != "disabled")
        self._listings = sorted(offered, key=lambda listing: listing.name)
        if not self._listings:
            return
        self._index = Index(self._listings)
        self._boosts = _boosts(self._listings)
        self._skills = len({listing.name for listing in self._listings})
        self._labels = _labels(self._listings)
        self._hidden = lru_cache(256)(partial(_hidden, self._labels, len(self._listings)))
        self._likeness = cache(partial(_likeness, self._index, self._listings))
        self._embeddings = None
        if embeddings:
            from skillramp.routing.embeddings import EmbeddingIndex

            self._embeddings = EmbeddingIndex(self._listings, embeddings)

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
        """Returns the best `k` matches. Without a `min_score`, it returns [] when none fits.

        `context` is earlier turns, oldest first. `exclude` holds names and `name@version`s, and
        costs nothing when the same frozenset is given again.
        """
        if k < 1 or not self._listings or len(request) > limits.ROUTE_REQUEST_CHARS:
            return []
        words = _read(request)
        if not words:
            return []
        hidden = self._hidden(domain, tag, frozenset(exclude))
        turns = [context] if isinstance(context, str) else list(context)[-_TURNS:]
        earlier = "\n".join(turn[: limits.ROUTE_REQUEST_CHARS] for turn in turns)
        matches, related = self._rank(request, words, earlier, hidden, k)
        if earlier and not related:
            # "And A1002?" means nothing without what was said before.
            whole = f"{earlier}\n{request}"
            matches, related = self._rank(whole, _read(whole), "", hidden, k)
        if min_score is None:
            return related[:k]
        return [match for match in matches[:k] if match.score >= min_score]

    def _rank(
        self, request: str, words: Sequence[str], earlier: str, hidden: Ints, k: int
    ) -> tuple[list[Match], list[Match]]:
        """Returns the best matches, and those among them that fit well enough to offer."""
        wording = self._index.scores(words)
        meaning = self._embeddings.scores(request) if self._embeddings else None
        # A skill with very varied examples, such as trivia, is penalised less for missing words.
        scores = wording + self._index.variety * min(float(wording.max()), _VARIETY_GAIN)
        scores = (scores if meaning is None else (scores + meaning) / 2) * self._boosts
        scores[hidden] = 0
        if earlier:
            scores += _as_share(self._index.scores(_read(earlier)), scores, hidden)
        if meaning is None and self._skills <= _MAX_SKILLS_FOR_NEIGHBOURS:
            # When the leader is wrong, the right skill is often one that reads like it.
            scores += _as_share(self._likeness(int(scores.argmax())), scores, hidden)
        named = self._labels.get(("spoken", " ".join(words)), [])
        scores[named] = np.inf
        scores[hidden] = -1
        columns = _best(scores, max(k, _JUDGED))

        content = list({stem(word): word for word in filter(is_content_word, words)}.values())
        table = self._index.has(content, columns)
        matches, related, found = [], [], False
        for rank, (column, has) in enumerate(zip(columns.tolist(), table, strict=True)):
            listing = self._listings[column]
            shared = words if column in named else [*compress(content, has)]
            score = 1 - 1 / (1 + 2 * scores.item(column))
            matches.append(Match(listing, score, in_runs(shared, words)))
            if not shared or (rank < _JUDGED and not found):
                nearness = None if meaning is None else meaning.item(column)
                evidence = Evidence(words, content, shared, wording.item(column), nearness)
                if column in named or fits(listing, evidence, self._skills):
                    found = found or rank < _JUDGED
                elif not shared:
                    continue
            related.append(matches[-1])
        return matches, related if found else []


def _read(text: str) -> list[str]:
    words = split(text)
    del words[_WORDS_AT_EACH_END:-_WORDS_AT_EACH_END]
    return words


def _as_share(support: Floats, scores: Floats, hidden: Ints) -> Floats:
    """Scales a secondary score so that it can reorder the top skills, but not dominate."""
    support = support.copy()
    support[hidden] = 0
    support *= float(_SUPPORT_SHARE * scores.max() / max(support.max(), 1e-9))
    return support


def _likeness(index: Index, listings: Sequence[Listing], column: int) -> Floats:
    return index.scores(split(" ".join((listings[column].name, *texts(listings[column])))))


def _best(scores: Floats, count: int) -> Ints:
    """Returns the columns with the highest scores that are not hidden, the earlier one on a tie."""
    count = min(count, len(scores))
    columns = (scores >= max(np.partition(scores, -count)[-count], 0)).nonzero()[0]
    return columns[(-scores[columns]).argsort(kind="stable")[:count]]


def _boosts(listings: Sequence[Listing]) -> Floats:
    """Returns each score's multiplier. Priorities count by rank, so 1000 gains no more than 1."""
    levels, ranks = np.unique([listing.priority for listing in listings], return_inverse=True)
    shares = [_DEPRECATED_SHARE if listing.status == "deprecated" else 1 for listing in listings]
    return np.asarray((1 + _PRIORITY_GAIN * ranks / max(len(levels) - 1, 1)) * shares, np.float32)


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
