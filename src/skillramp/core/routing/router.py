"""Ranks skills for a request, and abstains when none fits."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import compress, pairwise

import numpy as np

from skillramp.core import limits
from skillramp.core.routing.index import Floats, Index, Ints, texts
from skillramp.core.routing.text import (
    in_runs,
    is_cjk,
    is_content_word,
    phrase,
    split,
    stem,
    word_count,
)
from skillramp.core.skill.manifest import Listing
from skillramp.core.skill.names import key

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

# A skill fits a request if its score passes one of these bars.
_BAR = 0.016
_BAR_FOR_EVERYDAY = 0.055
# The score needed when no content word is shared, as for "who are you?".
_BAR_FOR_FILLER = 0.35
_BAR_FOR_MEANING = 0.45

# These occur in requests on any subject, which a small catalog's statistics cannot show.
_EVERYDAY = """
    best day find go good hello hi last look make many new next people right say see take thing time
    today tomorrow tonight way week work write year yesterday
    今天 明天 昨天 现在 时候 时间 多少 知道 告诉 你好 如何
""".split()  # noqa: SIM905
_EVERYDAY_STEMS = frozenset(map(stem, _EVERYDAY))


_Labels = Mapping[tuple[str, str], list[int]]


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
            from skillramp.core.routing.embeddings import EmbeddingIndex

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
                evidence = _Evidence(words, content, shared, wording.item(column), nearness)
                if column in named or _fits(listing, evidence, self._skills):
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


def _labels(listings: Sequence[Listing]) -> _Labels:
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
    labels: _Labels, size: int, domain: str | None, tag: str | None, exclude: frozenset[str]
) -> Ints:
    shown = np.ones(size, bool)
    for kind, value in (("domain", domain), ("tag", tag)):
        if value:
            shown &= np.isin(np.arange(size), labels.get((kind, value.casefold()), []))
    shown[[column for name in exclude for column in labels.get(("name", key(name)), [])]] = False
    return (~shown).nonzero()[0]


@dataclass(frozen=True)
class _Evidence:
    words: Sequence[str]  # the words of the request
    content: Sequence[str]  # its content words
    shared: Sequence[str]  # the content words that the skill has too
    wording: float
    meaning: float | None


def _fits(listing: Listing, evidence: _Evidence, skills: int) -> bool:
    """Returns whether a skill matches well enough to offer, in a catalog of `skills` skills."""
    # The more text there is, in the skill and in the catalog, the more it matches by chance.
    size = 1 + min(len(listing.examples), 10)
    named = [word for word in evidence.shared if f" {stem(word)} " in phrase(listing.name)]
    if not evidence.shared:
        bar = _BAR_FOR_FILLER
    elif word_count(named) < 1 and not _has_a_real_word(evidence, listing):
        bar = _BAR_FOR_EVERYDAY * min(size, 4) ** 0.7
    elif evidence.shared == evidence.content:
        return True
    else:
        # The score is a share of the request, so a long request needs a lower threshold.
        support = 1 + word_count((*evidence.shared, *named))
        support /= (1 + word_count(evidence.content)) ** 0.25
        bar = _BAR * size**0.75 * min(skills, 500) ** 0.17 / support
    fit = evidence.wording / bar
    if evidence.meaning is not None:
        fit = fit / 3 + evidence.meaning / _BAR_FOR_MEANING
    return fit >= 1 or _has_a_keyword(evidence.words, listing)


def _has_a_real_word(evidence: _Evidence, listing: Listing) -> bool:
    """Returns whether more is shared than everyday words and single Chinese characters."""
    if any(not is_cjk(word) and stem(word) not in _EVERYDAY_STEMS for word in evidence.shared):
        return True
    card = "\n".join(map(phrase, (listing.name, *texts(listing))))
    return any(
        f" {first} {second} " in card and first + second not in _EVERYDAY_STEMS
        for first, second in pairwise(evidence.words)
        if is_cjk(first) and (first in evidence.shared or second in evidence.shared)
    )


def _has_a_keyword(words: Sequence[str], listing: Listing) -> bool:
    request = f" {' '.join(map(stem, words))} "
    return any(phrase(keyword) in request for keyword in listing.keywords)
