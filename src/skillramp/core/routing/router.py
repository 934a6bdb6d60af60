"""Ranks skills for a request, and abstains when none fits."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skillramp.core import limits
from skillramp.core.routing.body_index import BodyIndex, BodyScores
from skillramp.core.routing.index import Index, ListingScores
from skillramp.core.routing.matrix import Floats, Ints
from skillramp.core.routing.terms import terms_in
from skillramp.core.routing.text import Word, in_runs, phrase, split, stem, word_of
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
# A match in the body is worth this share of one in the listing.
_BODY_SHARE = 0.65
# The best body gains at most this share of the best listing's score, or of a weak listing's if that
# is more, and then some times its own listing's.
_BODY_ALONE, _WEAK_LISTING, _TIMES_OWN_LISTING = 0.6, 0.1, 3
# Whether to abstain is judged on this many of the best, whatever `k` is.
_JUDGED = 5
# Up to this many of the best are quicker to pick one by one than by sorting.
_PICKED_SINGLY = 16

# A skill fits a request if its score passes one of these bars.
_BAR = 0.016
_BAR_FOR_EVERYDAY = 0.055
# The score needed when no content word is shared, as for "who are you?".
_BAR_FOR_FILLER = 0.35
_BAR_FOR_MEANING = 0.45
_BAR_FOR_BODY = 0.05

# These occur in requests on any subject, which a small catalog's statistics cannot show.
_EVERYDAY = """
    best day find go good hello hi last look make many new next people right say see take thing time
    today tomorrow tonight way week work write year yesterday
    今天 明天 昨天 现在 时候 时间 多少 知道 告诉 你好 如何
""".split()  # noqa: SIM905
_EVERYDAY_STEMS = frozenset(map(stem, _EVERYDAY))


_Labels = Mapping[tuple[str, str], list[int]]


class _Request(NamedTuple):
    """A request's words, and what the indexes have of them."""

    words: Sequence[Word]
    content: Sequence[Word]  # its content words
    named: Sequence[int]  # the columns of the skill whose name it is
    wording: ListingScores
    body: BodyScores | None

    def in_listing(self, column: int) -> list[Word]:
        has = self.wording.hits.has
        return [word for word in self.content if has(word.term, column)]

    def shares_a_word(self, column: int) -> bool:
        has = self.wording.hits.has
        for word in self.content:
            if has(word.term, column):
                return True
        return bool(self.body and self.body.scores[column])

    def shared(self, column: int) -> tuple[str, ...]:
        chosen = self.words
        if column not in self.named:
            in_body = self.body.shared(column) if self.body else ()
            found = {word.stem for words in (self.in_listing(column), *in_body) for word in words}
            chosen = [word for word in self.content if word.stem in found]
        return in_runs([word.text for word in chosen], [word.text for word in self.words])


@dataclass(slots=True)
class Match:
    listing: Listing
    score: float  # from 0 to 1, and 1 only for the skill's own name
    _request: _Request = field(compare=False, repr=False)
    _column: int = field(compare=False, repr=False)

    @property
    def words(self) -> tuple[str, ...]:
        """The words of the request that the skill has, without filler."""
        return self._request.shared(self._column)


class Router:
    """Searches a fixed list of skills. It never changes once built, so threads may share it."""

    def __init__(self, listings: Sequence[Listing], *, embeddings: str | None = None) -> None:
        offered = (listing for listing in listings if listing.status != "disabled")
        self._listings = sorted(offered, key=lambda listing: listing.name)
        if not self._listings:
            return
        listings = self._listings
        self._index = index = Index(listings)
        has_bodies = any(terms_in(listing).body for listing in self._listings)
        self._bodies = BodyIndex(self._listings) if has_bodies else None
        self._boosts = _boosts(self._listings)
        self._skills = len({listing.name for listing in self._listings})
        self._names = [phrase(listing.name) for listing in self._listings]
        self._labels = _labels(self._listings)
        self._hidden = lru_cache(256)(partial(_hidden, self._labels, len(self._listings)))
        self._likeness = cache(lambda column: index.likeness(listings[column]))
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
        earlier = "\n".join([turn[: limits.ROUTE_REQUEST_CHARS] for turn in turns])
        matches, related = self._rank(request, words, earlier, hidden, k)
        if earlier and not related:
            # "And A1002?" means nothing without what was said before.
            whole = f"{earlier}\n{request}"
            matches, related = self._rank(whole, _read(whole), "", hidden, k)
        if min_score is None:
            return related[:k]
        return [match for match in matches[:k] if match.score >= min_score]

    def _rank(
        self, text: str, words: Sequence[Word], earlier: str, hidden: Ints, k: int
    ) -> tuple[list[Match], list[Match]]:
        """Returns the best matches, and those among them that fit well enough to offer."""
        request = _Request(
            words,
            list({word.stem: word for word in words if word.is_content}.values()),
            self._labels.get(("spoken", " ".join([word.text for word in words])), ()),
            self._index.scores(words),
            self._bodies.scores(words) if self._bodies else None,
        )
        meaning = self._embeddings.scores(text) if self._embeddings else None
        scores = self._scores(request, meaning, earlier, hidden)
        matches, related, found = [], [], False
        for rank, (column, score) in enumerate(_best(scores, max(k, _JUDGED))):
            matches.append(Match(self._listings[column], 1 - 1 / (1 + 2 * score), request, column))
            if (rank < _JUDGED and not found) or not request.shares_a_word(column):
                if self._fits(request, column, meaning):
                    found = found or rank < _JUDGED
                elif not request.shares_a_word(column):
                    continue
            related.append(matches[-1])
        return matches, related if found else []

    def _scores(
        self, request: _Request, meaning: Floats | None, earlier: str, hidden: Ints
    ) -> Floats:
        """Returns each listing's score, which is negative if it is hidden."""
        wording = request.wording.scores
        if request.body:
            wording = _with_bodies(wording, request.body.scores)
        # A skill with very varied examples, such as trivia, is penalised less for missing words.
        scores = self._index.variety * min(wording.item(wording.argmax()), _VARIETY_GAIN)
        scores += wording
        if meaning is not None:
            scores = (scores + meaning) / 2
        if self._boosts is not None:
            scores *= self._boosts
        if len(hidden):
            scores[hidden] = 0
        if earlier:
            scores += _as_share(self._index.scores(_read(earlier)).scores, scores, hidden)
        if meaning is None and self._skills <= _MAX_SKILLS_FOR_NEIGHBOURS:
            # When the leader is wrong, the right skill is often one that reads like it. Bodies
            # tell such skills apart better than that.
            leader = int(scores.argmax())
            if not (request.body and request.body.scores[leader]):
                scores += _as_share(self._likeness(leader), scores, hidden)
        for column in request.named:
            scores[column] = np.inf
        if len(hidden):
            scores[hidden] = -1
        return scores

    def _fits(self, request: _Request, column: int, meaning: Floats | None) -> bool:
        """Returns whether a skill matches well enough to offer."""
        return (
            column in request.named
            or self._listing_fits(request, column, meaning)
            or (request.body is not None and _body_fits(request.body, column))
        )

    def _listing_fits(self, request: _Request, column: int, meaning: Floats | None) -> bool:
        listing, shared = self._listings[column], request.in_listing(column)
        # The more text there is, in the skill and in the catalog, the more it matches by chance.
        size = 1 + min(len(listing.examples), 10)
        named = _count([word for word in shared if f" {word.stem} " in self._names[column]])
        if not shared:
            bar = _BAR_FOR_FILLER
        elif named < 1 and not _has_a_real_word(request, shared, column):
            bar = _BAR_FOR_EVERYDAY * min(size, 4) ** 0.7
        elif len(shared) == len(request.content):
            return True
        else:
            # The score is a share of the request, so a long request needs a lower threshold.
            support = (1 + _count(shared) + named) / (1 + _count(request.content)) ** 0.25
            bar = _BAR * size**0.75 * min(self._skills, 500) ** 0.17 / support
        fit = request.wording.scores.item(column) / bar
        if meaning is not None:
            fit = fit / 3 + meaning.item(column) / _BAR_FOR_MEANING
        return fit >= 1 or (bool(listing.keywords) and _has_a_keyword(request.words, listing))


def _read(text: str) -> list[Word]:
    words = split(text)
    del words[_WORDS_AT_EACH_END:-_WORDS_AT_EACH_END]
    return list(map(word_of, words))


def _count(words: Sequence[Word]) -> float:
    return sum([word.size for word in words])


def _with_bodies(listings: Floats, bodies: Floats) -> Floats:
    """Returns each skill's score, given those of its listing and of its body.

    A body counts only where it fits better than the listing, and then for half of the score, so a
    skill without one is not at a loss. Nor can a body alone pass a listing that fits well: it
    counts in full only as far as its own listing bears it out.
    """
    best_listing, best_body = (each.item(each.argmax()) for each in (listings, bodies))
    if not best_body:
        return listings
    most = _BODY_ALONE * max(best_listing, _WEAK_LISTING) + _TIMES_OWN_LISTING * listings
    gains = bodies * np.minimum(most / best_body, _BODY_SHARE / 2)
    return np.maximum(listings, listings / 2 + gains)


def _as_share(support: Floats, scores: Floats, hidden: Ints) -> Floats:
    """Scales a secondary score so that it can reorder the top skills, but not dominate."""
    support = support.copy()
    support[hidden] = 0
    support *= float(_SUPPORT_SHARE * scores.max() / max(support.max(), 1e-9))
    return support


def _best(scores: Floats, count: int) -> list[tuple[int, float]]:
    """Returns the best columns that are not hidden, with their scores, which it may overwrite.

    On a tie the earlier column is first.
    """
    if count > _PICKED_SINGLY:
        columns = (-scores).argsort(kind="stable")[: min(count, (scores >= 0).sum())]
        return list(zip(columns.tolist(), scores[columns].tolist(), strict=True))
    best: list[tuple[int, float]] = []
    while len(best) < count and (score := scores.item(column := int(scores.argmax()))) >= 0:
        best.append((column, score))
        scores[column] = -1
    return best


def _boosts(listings: Sequence[Listing]) -> Floats | None:
    """Returns each score's multiplier, or None if all are 1.

    Priorities count by rank, so 1000 gains no more than 1.
    """
    levels, ranks = np.unique([listing.priority for listing in listings], return_inverse=True)
    shares = [_DEPRECATED_SHARE if listing.status == "deprecated" else 1 for listing in listings]
    boosts = np.asarray((1 + _PRIORITY_GAIN * ranks / max(len(levels) - 1, 1)) * shares, np.float32)
    return None if (boosts == 1).all() else boosts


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


def _body_fits(body: BodyScores, column: int) -> bool:
    """Returns whether a body has all of the request, or more than its length would explain."""
    shared = body.shared(column)
    if all("".join(word.stem for word in words) in _EVERYDAY_STEMS for words in shared):
        return False
    bar: float = _BAR_FOR_BODY * min(body.sizes[column], 300) ** 0.25
    return len(shared) == len(body.spelled) or body.scores.item(column) >= bar


def _has_a_real_word(request: _Request, shared: Sequence[Word], column: int) -> bool:
    """Returns whether more is shared than everyday words and single Chinese characters."""
    for word in shared:
        if not word.is_cjk and word.stem not in _EVERYDAY_STEMS:
            return True
    return any(
        request.wording.has_pair(first, second, column)
        and first.text + second.text not in _EVERYDAY_STEMS
        for first, second in pairwise(request.words)
        if first.is_cjk and (first in shared or second in shared)
    )


def _has_a_keyword(words: Sequence[Word], listing: Listing) -> bool:
    request = f" {' '.join([word.stem for word in words])} "
    return any(phrase(keyword) in request for keyword in listing.keywords)
