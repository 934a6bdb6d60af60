"""Whether a skill fits a request at all. Ranking cannot say: something always comes first."""

from collections.abc import Sequence
from dataclasses import dataclass

from skillramp.package.listing import Listing

_BAR = 0.043
# The score that a request of nothing but filler, such as "who are you?", must reach.
_BAR_FOR_FILLER = 0.35
_BAR_FOR_MEANING = 0.45


@dataclass(frozen=True)
class Evidence:
    wording: float
    meaning: float | None
    weights: Sequence[float]  # of each of the request's telling words in this skill
    rarity: float  # of those words together


def fits(listing: Listing, evidence: Evidence, skills: int) -> bool:
    if not evidence.weights:
        fit = evidence.wording / _BAR_FOR_FILLER
    elif all(evidence.weights):
        return True
    else:
        # The geometric mean of a long request's small share and its large sum is fair to both.
        strength = (evidence.wording * sum(evidence.weights) / evidence.rarity**0.5) ** 0.5
        fit = strength / _chance(listing, skills)
    if evidence.meaning is None:
        return bool(fit >= 1)
    return bool(fit / 3 + evidence.meaning / _BAR_FOR_MEANING >= 1)


def _chance(listing: Listing, skills: int) -> float:
    """The more text there is, in the skill and in the catalog, the more it matches by chance."""
    return float(_BAR * (1 + min(len(listing.examples), 10)) ** 0.5 * min(skills, 500) ** 0.08)
