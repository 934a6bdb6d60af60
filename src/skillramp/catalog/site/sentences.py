"""The controller's sentences, and the commonest refusals, in the reader's language.

The audit log keeps them in English for good, so each is recognised by its wording and then said
again through gettext. A sentence that is not listed here, such as a person's reason, is unchanged.
"""

import re
from functools import cache

from skillramp.catalog.site.language import gettext, locale


def N_(message: str) -> str:
    """Marks a message for extraction, without translating it yet."""
    return message


# `why` and `more` hold another such sentence, `text` a person's words, and the rest one word.
# The first that fits is taken, so one that ends in a person's words comes before one that splits.
_KNOWN = (
    N_("%(name)s %(version)s runs at %(percent)s: %(why)s"),
    N_("%(name)s %(version)s started at %(percent)s: %(why)s"),
    N_("%(name)s %(version)s went on to %(percent)s: %(why)s"),
    N_("%(name)s %(version)s paused at %(percent)s: %(why)s"),
    N_("%(name)s %(version)s resumed at %(percent)s: %(why)s"),
    N_("%(name)s %(version)s set to %(percent)s: %(why)s"),
    N_("%(name)s %(version)s awaits approval at %(percent)s: %(why)s"),
    N_("%(name)s %(version)s is inconclusive at %(percent)s: %(why)s"),
    N_("%(name)s %(version)s promoted at %(percent)s: %(why)s"),
    N_("%(name)s %(version)s promoted: %(why)s"),
    N_("%(name)s %(version)s rolled back at %(percent)s: %(why)s"),
    N_("%(name)s %(version)s rolled back: %(why)s"),
    N_("%(name)s %(version)s superseded at %(percent)s: %(why)s"),
    N_("%(name)s %(version)s superseded: %(why)s"),
    N_("%(name)s %(version)s has not started: %(why)s"),
    N_("%(name)s %(version)s yanked: %(why)s"),
    N_("%(name)s %(version)s is yanked no more: %(why)s"),
    N_("%(name)s %(version)s is stable at once: there is nothing to compare it with"),
    N_("%(name)s %(version)s is stable again: the branch restored it"),
    N_("%(name)s %(version)s is stable, and has no rollout"),
    N_("%(name)s %(version)s is on the branch, but was taken back and does not restart"),
    N_("%(name)s %(version)s released from %(commit)s"),
    N_("%(name)s is L1, so it has no rollout and no agent is offered it"),
    N_("%(name)s is disabled, so it has no rollout and no agent is offered it"),
    N_("%(name)s is pinned to %(version)s"),
    N_("%(name)s is pinned no more"),
    N_("%(name)s has a new plan: %(why)s"),
    N_("%(name)s %(version)s is at %(percent)s under a new plan"),
    N_("%(name)s %(version)s runs at %(percent)s under a new plan"),
    N_("%(version)s is yanked: %(why)s"),
    N_("approved, %(why)s"),
    N_("yanked, %(why)s"),
    N_("%(text)s (by %(actor)s)"),
    N_("asked for by %(text)s"),
    # What happens next.
    N_("The next version that is merged at L2 or L3 starts a rollout."),
    N_("Everyone gets %(version)s. No rollout starts until the plan drops its pin."),
    N_("Merge a fix, or revert: %(text)s"),
    N_("An operator runs %(text)s."),
    N_("The guards go on running. %(text)s lets it advance again."),
    N_("The guards go on running. %(text)s lets it go on."),
    N_("A person decides: %(text)s or `rollback`."),
    N_("A person decides: %(text)s or `rollback`; `resume` gives it another deadline."),
    N_("It is promoted once its hold has passed and it is shown safe, which takes %(why)s."),
    N_("It goes on to %(percent)s when this step ends. Promotion takes %(why)s."),
    N_("It stays at %(percent)s on the next step. Promotion takes %(why)s."),
    N_(
        "At %(percent)s little is left to compare with: "
        "a rollback takes %(count)s failed canary sessions or more."
    ),
    N_("about %(count)s more sessions"),
    N_("no more sessions"),
    N_("an unknown number of sessions"),
    N_(
        "The latency guard is off: %(version)s had no baseline of %(count)s sessions "
        "when the rollout started."
    ),
    # Reasons.
    N_("its deadline of %(time)s has passed, and %(why)s"),
    N_("%(why)s; %(more)s"),
    N_("%(part)s of %(count)s canary sessions failed%(rate)s, against %(why)s"),
    N_("%(part)s of %(count)s canary sessions were refused%(rate)s, against %(why)s"),
    N_("%(part)s of %(count)s canary sessions were slow%(rate)s, against %(why)s"),
    N_("%(part)s of %(count)s canary sessions got a thumbs-down%(rate)s, against %(why)s"),
    N_("%(part)s of %(count)s on %(version)s%(rate)s"),
    N_("errors evidence %(why)s, limit %(limit)s"),
    N_("refusals evidence %(why)s, limit %(limit)s"),
    N_("latency evidence %(why)s, limit %(limit)s"),
    N_("feedback evidence %(why)s, limit %(limit)s"),
    N_("safety evidence %(why)s, goal %(limit)s"),
    N_("safety evidence is %(why)s, and promotion needs %(limit)s"),
    N_("over a million"),
    N_("stable's p50 was %(time)s ms"),
    N_("no new session gets the canary at %(percent)s"),
    N_("no session has reported yet"),
    N_("no canary session has finished on this step"),
    N_("this step holds for %(time)s more"),
    N_("%(why)s, so the guards would blame it unfairly and are stopped"),
    N_("%(why)s, so it may be breaking its callers' reports or losing requests"),
    N_(
        "the canary has a share of %(percent)s of the sessions that report, "
        "where %(wanted)s was requested"
    ),
    N_("it is the version on the branch"),
    N_("its plan asks for a manual start"),
    N_("the branch now has %(version)s"),
    N_("the plan pins %(version)s"),
    N_("stable is now %(version)s"),
    # A plan.
    N_("once an operator starts it, %(why)s"),
    N_("%(why)s, then %(more)s"),
    N_("%(why)s and an approval"),
    N_("%(percent)s for %(time)s"),
    N_("stable once it is shown to be safe"),
    # The rest of the audit log.
    N_("%(role)s token %(name)s created for %(text)s"),
    N_("%(role)s token %(name)s created"),
    N_("token %(name)s revoked"),
    N_("catalog/catalog.yaml changed"),
    # Refusals.
    N_("there is no skill named %(text)s"),
    N_("this needs a token"),
    N_("this is for operators, and the token's role is %(role)s"),
    N_("nothing is published yet: wait for the first sync, or run `skillramp sync`"),
    N_("promoting overrides the evidence, so it needs a reason"),
    N_("a yank needs a reason, which its users will be shown"),
)

_NESTED = ("why", "more")
_HOLDS = dict.fromkeys((*_NESTED, "text"), ".+?") | {"actor": "[^()]+", "rate": r"(?: \(\S+\))?"}
_MAX_CHARS = 1000
_MAX_DEPTH = 12


def said(sentence: str, depth: int = _MAX_DEPTH) -> str:
    if locale() == "en" or len(sentence) > _MAX_CHARS or not depth:
        return sentence
    for message in _KNOWN:
        if found := _pattern(message).fullmatch(sentence):
            parts = found.groupdict()
            nested = {name: said(parts[name], depth - 1) for name in _NESTED if name in parts}
            return gettext(message, **(parts | nested))
    return sentence


@cache
def _pattern(message: str) -> re.Pattern[str]:
    def group(name: re.Match[str]) -> str:
        return f"(?P<{name[1]}>{_HOLDS.get(name[1], '[^ ]+')})"

    return re.compile(re.sub(r"%\\\((\w+)\\\)s", group, re.escape(message)))
