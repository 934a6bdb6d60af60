"""Ranks skills for a request."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from skillramp.package.listing import Listing
from skillramp.routing.text import fold


@dataclass(frozen=True)
class Match:
    listing: Listing
    score: float
    words: tuple[str, ...]


class Router:
    def __init__(self, listings: Sequence[Listing], *, embeddings: str | None = None) -> None:
        self._listings = [item for item in listings if item.status != "disabled"]
        self._counts = [
            Counter(fold(" ".join((i.name, i.description, *i.keywords, *i.tags, *i.examples))))
            for i in self._listings
        ]
        self._spread = Counter(term for counts in self._counts for term in counts)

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
        size = len(self._listings) + 1
        idf = {t: math.log(1 + size / (self._spread[t] + 1)) for t in fold(request)}
        matches = []
        for item, counts in zip(self._listings, self._counts, strict=True):
            if item.name in exclude or f"{item.name}@{item.version}" in exclude:
                continue
            if (domain and item.domain != domain) or (tag and tag not in item.tags):
                continue
            parts = {t: w * counts[t] / (counts[t] + 1.2) for t, w in idf.items() if t in counts}
            score = sum(parts.values()) / sum(idf.values()) if parts else 0
            if parts and score >= (0.15 if min_score is None else min_score):
                matches.append(Match(item, score, tuple(parts)))
        return sorted(matches, key=lambda match: -match.score)[:k]
