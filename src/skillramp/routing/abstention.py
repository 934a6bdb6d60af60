"""Decides whether a skill fits a request at all. A ranking cannot: something is always first."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from skillramp.package.listing import Listing
from skillramp.routing.index import texts
from skillramp.routing.text import is_cjk, phrase, stem, word_count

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


@dataclass(frozen=True)
class Evidence:
    words: Sequence[str]  # the words of the request
    content: Sequence[str]  # its content words
    shared: Sequence[str]  # the content words that the skill has too
    wording: float
    meaning: float | None


def fits(listing: Listing, evidence: Evidence, skills: int) -> bool:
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


def _has_a_real_word(evidence: Evidence, listing: Listing) -> bool:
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
