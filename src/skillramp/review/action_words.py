"""Decides whether a skill's name has an action and an object, as `query_order` does."""

import re
from collections.abc import Sequence
from functools import cache
from importlib import resources

from skillramp.review.policy import Policy
from skillramp.routing.text import fold

# Verbs that are also common nouns: `order_pizza` has its action first, and `order_query` last.
_ALSO_NOUNS = frozenset(
    """address bill book budget code comment contact credit diagram discount document email file
    fund invoice mail message model name note number order page phone price project report shop
    slide source stock structure style target tax text ticket time title type value version
    water""".split()  # noqa: SIM905
)
# These count as an action only as the first word: `color_map`, but not `user_color`.
_VERBS_IN_FRONT = frozenset(
    """bin branch clock color colour crash cube expense fax floor frame has host is like plant
    reference seat size stack star tail thumbnail timestamp tip weight zero""".split()  # noqa: SIM905
)
_ACTION_NOUNS = frozenset(("analysis", "approval", "comparison", "conversion", "summary"))
# Generic words that are no object: in `order_tool`, "order" is a noun and not an action.
_ATTRIBUTES = frozenset(
    """agent api bot data detail details handler info information manager plugin service skill
    status system tool toolkit tools utility""".split()  # noqa: SIM905
)
_PLACEHOLDERS = frozenset(
    ("foo", "helper", "it", "misc", "something", "stuff", "thing", "things", "util", "utils")
)
_PREFIX = re.compile(r"^(auto|co|cross|de|dis|over|pre|re|un|up)(?=...)")
_VERB_ENDING = re.compile(r".{3,}(ify|[iy]ze|[iy]se)")
_NOT_VERBS = ("enterprise", "expertise", "franchise", "merchandise", "premise", "sunrise")


def lacks(words: Sequence[str], policy: Policy) -> str | None:
    """Returns what the name is missing, or None if it has an action and an object."""
    if len(words) < 2:
        return "an action and an object"
    first, last = words[0], words[-1]
    ends_in_verb = _is_verb(last) or last in policy.actions
    leads_with_object = ends_in_verb or last in _ACTION_NOUNS or _ATTRIBUTES.issuperset(words[1:])
    noun_as_verb = first in _ALSO_NOUNS | _VERBS_IN_FRONT and not leads_with_object
    if _is_verb(first) or first in policy.actions or noun_as_verb:
        rest = words[1:]
    elif policy.naming == "verb_first":
        return "an action as its first word"
    elif ends_in_verb or last in _ALSO_NOUNS or _is_action_noun(last):
        rest = words[:-1]
    else:
        return "an action as its first or last word"
    return "an object that says what it acts on" if _PLACEHOLDERS.issuperset(rest) else None


def _is_verb(word: str) -> bool:
    stem = _PREFIX.sub("", word)
    by_ending = bool(_VERB_ENDING.fullmatch(word)) and word not in _NOT_VERBS
    return (
        word in _verbs() or stem in _verbs() or (stem != word and stem in _ALSO_NOUNS) or by_ending
    )


def _is_action_noun(word: str) -> bool:
    derived = word.endswith(("ing", "ion")) and word not in _ATTRIBUTES
    return word in _ACTION_NOUNS or (derived and fold(word) in map(fold, _verbs()))


@cache
def _verbs() -> frozenset[str]:
    return frozenset((resources.files("skillramp.review") / "action_words.txt").read_text().split())
