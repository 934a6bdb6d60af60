"""A name says what the skill does, since a model chooses by it.

It is lower-case words joined by `_` or `-`, equal to its folder, and unique across domains. It has
an action and an object: `query_order` or `order_query`, but not `orders` or `tool_001`. A number is
not a word.

In the policy, `naming: verb_first` puts the action first, and `actions: [...]` adds verbs that the
built-in list lacks. An imported SKILL.md that keeps its upstream name needs no action in it, since
its users and other skills know it by that name.
"""

import re
from collections.abc import Iterator

from skillramp.package.layout import SKILL_MD
from skillramp.package.names import key, slug
from skillramp.package.upstream import read_upstream
from skillramp.package.worktree import name_taken
from skillramp.review import action_words
from skillramp.review.change import Change, Skill
from skillramp.review.finding import Fault
from skillramp.review.policy import POLICY_FILE, Policy

_FORM = re.compile(r"[a-z0-9]+([_-][a-z0-9]+)*")
_NUMBER = re.compile(r"v?[0-9]+")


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
        yield skill.fault("name", message=message, help=f"use a-z and 0-9, as in {example}")
        return
    upstream = read_upstream(skill.package.files)
    if upstream and upstream.name == name and skill.package.find(SKILL_MD):
        return
    words = [word for word in key(name).split("_") if not _NUMBER.fullmatch(word)]
    if missing := action_words.lacks(words, policy):
        help = (
            "say what it does and to what, as in query_order;"
            f" if review does not know your verb, add it to `actions` in {POLICY_FILE}"
        )
        yield skill.fault("name", message=f"the name {name} needs {missing}", help=help)
