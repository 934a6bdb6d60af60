"""A description must say when to use the skill, since a model chooses skills by it.

"Use when the user asks where an order is" passes, and so do "Useful for ...", "For questions
about ...", "当……时" and "适用于……". "Order lookup tool" does not. The rule looks for such phrases
and cannot tell whether they are true.

It warns on a list of features, and on more than five parameters: both are signs of a skill that
should be two. It also warns of text that will not reach an agent as written: a description that
`install` must cut at 1,024 characters, counting the `not_for` that is added to skill.yaml's, and a
SKILL.md's description that a different one in skill.yaml replaces.
"""

import re
from collections.abc import Iterator

from skillramp.core import limits
from skillramp.core.skill.agent_skill import agent_skill
from skillramp.review.change import Change, Skill
from skillramp.review.finding import Fault

MAX_PARAMETERS = 5

_WHEN_PHRASES = (
    r"when(ever)?|if|any ?time|in case|in response to|as soon as|trigger(s|ed)?|use cases?",
    r"(use[ds]?|call(ed)?|invoked?|run|pick|choose|select|apply|activate[ds]?|load)"
    r"( (this|it|me))?( (skill|tool|one))?( \w+ly)?"
    r" (for|to|on|in|at|as|with|before|after|during|while|once|where|upon)",
    r"(use|call|invoke) proactively|reach for",
    r"(useful|helpful|handy|ideal|best|good|great|perfect|suitable|suited|meant|intended|designed"
    r"|appropriate|applies|applicable|needed) (for|to|in|before|after|during|while|where)",
    r"(for|answers?|handles?|serves?|on) (\S+ ){0,3}(questions?|requests?|queries|cases|situations?"
    r"|tasks?|times)",
    r"for (users?|people|anyone|someone|customers?|those|use)|^for",
    r"(users?|someone|somebody|customers?|people|you|who) (\w+ )?(ask|want|need|request|wish)\w*",
    r"cuando|quando|quand|lorsque|wenn|wanneer",
)
_WHEN_PHRASES_IN_CJK = (
    r"当.+[时時]|當.+時|[时時]候|[时時][，,]?\s?[请請可应應就才]?(使用|调用|調用|用)|[时時][。，,]"
    r"|适用|適用|适合|適合|用于|用於|用来|用來|如果|若|假如|[场場]景|触发|觸發|需要|想要|想知道"
    r"|(用户|用戶|使用者|客户)(想|要|[询詢]?[问問]|提|希望|请求|请|说)|とき|場合|때|경우"
)
_SAYS_WHEN = re.compile(rf"\b({'|'.join(_WHEN_PHRASES)})\b|{_WHEN_PHRASES_IN_CJK}", re.I | re.A)
_FEATURES = re.compile(
    r"(\b(supports?|features?|includes?|provides?|offers?|capabilities)\b|支持|功能|提供)"
    r"([^.。,，、;；]{1,60}[,，、;；]){3}|(^\s*([-*•]|[0-9][.)]) .*\n?){3}",
    re.IGNORECASE | re.MULTILINE,
)


def check(change: Change) -> Iterator[Fault]:
    for skill in change.skills:
        text = skill.manifest.description
        says_when = _SAYS_WHEN.search(" ".join(text.split()))
        if not says_when:
            message = "the description does not say when to use the skill"
            help = 'start it with "Use when the user ..." or "当用户……时使用"'
            yield skill.fault("description", message=message, help=help)
        if _FEATURES.search(text) or (not says_when and len(re.findall("[,，、]", text)) >= 3):
            message = "the description reads as a list of features"
            help = "describe the request that the skill answers, and move the list to README.md"
            yield skill.fault("description", message=message, help=help, warning=True)
        if (count := len(skill.manifest.parameter_fields)) > MAX_PARAMETERS:
            message = f"the skill has {count} parameters, more than {MAX_PARAMETERS}"
            help = "split the skill, or drop what callers rarely set"
            yield skill.fault("parameters", message=message, help=help, warning=True)
        yield from _check_installed_text(skill)


def _check_installed_text(skill: Skill) -> Iterator[Fault]:
    manifest, installed = skill.manifest, agent_skill(skill.package).description
    source = skill.package.sources[-1]
    written = source.data.get("description")
    is_replaced = isinstance(written, str) and written.split() != manifest.description.split()
    is_authors = bool(skill.package.skill_md and written and not is_replaced)
    for name, text in (("description", manifest.description), ("not_for", manifest.not_for)):
        is_added = name == "description" or not is_authors
        if is_added and " ".join(text.split()) not in " ".join(installed.split()):
            message = (
                f"`install` cuts the description at {limits.SKILL_DESCRIPTION_CHARS:,} characters,"
                f' so an agent reads nothing of `{name}` after "{installed[-60:]}"'
            )
            help = "shorten it, start with when to use the skill, and move the rest to its body"
            yield skill.fault(name, message=message, help=help, warning=True)
            break
    if is_replaced:
        message = "skill.yaml's description replaces this one, so no agent reads it"
        problem = source.problem(("description",), message, "keep one of the two")
        yield skill.blame(problem, warning=True)
