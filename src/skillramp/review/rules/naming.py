"""A name says what the skill does, since a model chooses by it.

It is lower-case words joined by `_` or `-`, equal to its folder, and unique across domains. It has
an action and an object: `query_order` or `order_query`, but not `orders` or `tool_001`. A number is
not a word.

In the policy, `naming: verb_first` puts the action first, and `actions: [...]` adds verbs that the
built-in list lacks. An imported SKILL.md that keeps its upstream name needs no action in it, since
its users and other skills know it by that name.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import resources

from skillramp.core.routing.text import fold
from skillramp.core.skill.layout import SKILL_MD
from skillramp.core.skill.names import describe_folder_name, key, slug
from skillramp.core.skill.upstream import read_upstream
from skillramp.core.skill.worktree import name_taken
from skillramp.review.change import Change, Skill
from skillramp.review.finding import Fault
from skillramp.review.policy import POLICY_FILE, Policy

_FORM = re.compile(r"[a-z0-9]+([_-][a-z0-9]+)*")
_NUMBER = re.compile(r"v?[0-9]+")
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


def check(change: Change) -> Iterator[Fault]:
    for skill in change.skills:
        holder = change.head.packages[key(skill.name)]
        if holder is not skill.package:
            # Only one of the two can be published, so this is an error at every tier.
            yield Fault(name_taken(skill.package, holder.folder), skill.name)
        yield from _check_name(skill, change.policy)


def _check_name(skill: Skill, policy: Policy) -> Iterator[Fault]:
    name, folder = skill.name, skill.package.folder.rpartition("/")[2]
    if name.replace("-", "_") != folder.replace("-", "_"):
        message = f"the name {name} differs from its folder, {folder}"
        yield skill.fault("name", message=message, help="rename one of them to match the other")
    if not _FORM.fullmatch(name):
        meant = key(slug(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
        example = meant if _FORM.fullmatch(meant) else "query_order"
        message = f"the name {name} is not lower-case words joined by `_` or `-`"
        help = f"use a-z and 0-9, as in {example}"
        if surprise := describe_folder_name(name):
            help += f". For now, {surprise}"
        yield skill.fault("name", message=message, help=help)
        return
    upstream = read_upstream(skill.package.files)
    if upstream and upstream.name == name and skill.package.find(SKILL_MD):
        return
    words = [word for word in key(name).split("_") if not _NUMBER.fullmatch(word)]
    if missing := missing_part(words, policy):
        help = (
            "say what it does and to what, as in query_order;"
            f" if review does not know your verb, add it to `actions` in {POLICY_FILE}"
        )
        yield skill.fault("name", message=f"the name {name} needs {missing}", help=help)


def missing_part(words: Sequence[str], policy: Policy) -> str | None:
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
    return frozenset((resources.files(__package__) / "action_words.txt").read_text().split())
