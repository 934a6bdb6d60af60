"""Compares two versions of a skill's contract, and says whether it is safe to upgrade.

The contract is the manifest, and the names of the files that a caller may ask for. Code and
instructions are not compared: the canary judges those.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any

from skillramp.core.reasons import Reason, joined, reason
from skillramp.core.skill.agent_access import agent_access
from skillramp.core.skill.manifest import Manifest, RateLimit
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.core.skill.schema_comparison import (
    Difference,
    Risk,
    compare_schemas,
    show,
    worst_first,
    worst_risk,
)

# Returns another skill's manifest, or None if there is none that the reader may see.
OtherSkills = Callable[[str], Manifest | None]

# These keys name, describe and rank a skill. No call reads them.
DESCRIPTIVE_KEYS = (
    *("name", "version", "domain", "title", "description", "author", "not_for", "keywords"),
    *("tags", "examples", "counter_examples", "priority", "replaced_by", "sample_call"),
    "changelog",
)
# An agent ignores these keys of a SKILL.md, or `agent_access` compares them.
_UNREAD_FRONT_MATTER = ("license", "metadata", "version", "author", "tags", "argument-hint")
_EXECUTED_FRONT_MATTER = ("hooks", "allowed-tools")
# These files are about the skill, and are no part of what it tells an agent.
_NEVER_ASKED_FOR = re.compile(
    r"(skill|readme|changelog|licen[sc]e|notice)(\.\w+)?|evals/.*|\.[^/]*", re.IGNORECASE
)
_FILE_ACCESS = (None, "read", "write")
_TEXT_TYPES = {"prompt", "instructions"}


@dataclass(frozen=True)
class _Upgrade:
    old: Manifest
    new: Manifest
    others: OtherSkills


_Comparer = Callable[[str, _Upgrade], Iterable[Difference]]


def _no_others(name: str) -> None:
    return None


def differences(
    old: Manifest, new: Manifest, others: OtherSkills = _no_others, lost_files: Iterable[str] = ()
) -> list[Difference]:
    """Returns the differences, with the worst first. `lost_files` are only in the old release."""
    upgrade = _Upgrade(old, new, others)
    found = [
        difference
        for term, compare in COMPARED_KEYS.items()
        # As text, since 1 equals true, and a default that changes between them is a change.
        if repr(getattr(old, term)) != repr(getattr(new, term))
        for difference in compare(term, upgrade)
    ]
    if old.type == new.type == "instructions":
        asked = sorted(path for path in lost_files if not _NEVER_ASKED_FOR.fullmatch(path))
        found += [Difference(("files",), f"no longer include {each}", Risk.YES) for each in asked]
    return worst_first(found)


def contract_differences(before: Package, after: Package, others: OtherSkills) -> list[Difference]:
    lost_files = before.content.keys() - after.content.keys()
    return differences(before.manifest, after.manifest, others, lost_files)


def upgrade_verdict(
    before: Package,
    after: Package,
    others: OtherSkills,
    *,
    yanked: bool = False,
    rolled_back: bool = False,
) -> Reason:
    """Says whether an upgrade is safe. It names keys but no values, which may be hidden skills."""
    old, new = before.manifest, after.manifest
    found = contract_differences(before, after, others)
    breaking = dict.fromkeys(each.place[0] for each in found if each.breaking)
    doubted = dict.fromkeys(each.place[0] for each in found if each.risk == Risk.MAYBE)
    access = _more_access(_with_called(old, others), _with_called(new, others))
    said = [*breaking, "access"] if access else list(breaking)
    doubtful = [term for term in doubted if term not in said]
    executes = sorted({each.kind for each in {*agent_access(after)} - {*agent_access(before)}})
    causes = [
        (yanked, reason("upgrade_yanked", new=new.version)),
        (rolled_back, reason("upgrade_rolled_back", new=new.version)),
        (new.status == "disabled", reason("upgrade_disabled", new=new.version)),
        (breaking, reason("upgrade_breaks", keys=", ".join(breaking), old=old.version)),
        (doubtful, reason("upgrade_may_break", keys=", ".join(doubtful), old=old.version)),
        (access, reason("upgrade_more_access", new=new.version, kinds=", ".join(access))),
        (executes, reason("upgrade_executes", new=new.version, kinds=", ".join(executes))),
    ]
    if given := [cause for applies, cause in causes if applies]:
        return reason("upgrade_unsafe", why=joined(*given))
    return reason("upgrade_safe", old=old.version, new=new.version)


def _with_called(
    manifest: Manifest, others: OtherSkills, *, fallbacks: bool = True
) -> list[Manifest]:
    """Returns the skill, and every known one that a call of it may run."""
    found, seen = [manifest], {key(manifest.name)}
    for each in found:  # the list grows
        names = [step["skill"] for step in each.steps if each.type == "workflow"]
        for name in map(key, [*names, each.fallback] if fallbacks and each.fallback else names):
            if name not in seen and (other := others(name)):
                found.append(other)
            seen.add(name)
    return found


def _more_access(olds: list[Manifest], news: list[Manifest]) -> list[str]:
    def needs(skills: list[Manifest]) -> tuple[bool, int, set[str]]:
        return (
            any(each.access.network or each.type == "service" for each in skills),
            max(_FILE_ACCESS.index(each.access.files) for each in skills),
            {name for each in skills for name in each.access.env},
        )

    (was_online, had_files, had_env), (is_online, files, env) = needs(olds), needs(news)
    more = {"network": is_online > was_online, "files": files > had_files, "env": env - had_env}
    return [kind for kind, is_more in more.items() if is_more]


def _shown(risk: Callable[[Manifest, Manifest], Risk]) -> _Comparer:
    """Returns a comparer that shows both values, with the risk that this function finds."""

    def compare(term: str, upgrade: _Upgrade) -> Iterator[Difference]:
        old, new = upgrade.old, upgrade.new
        if (before := getattr(old, term)) != (after := getattr(new, term)):
            what = f"changes from {show(before)} to {show(after)}"
            yield Difference((term,), what, risk(old, new))

    return compare


def _parameters(term: str, upgrade: _Upgrade) -> list[Difference]:
    return compare_schemas(upgrade.old.parameters, upgrade.new.parameters, "parameters")


def _returns(term: str, upgrade: _Upgrade) -> list[Difference]:
    if upgrade.old.returns is None:
        return [Difference((term,), "is now declared")]
    return compare_schemas(upgrade.old.returns, upgrade.new.returns or {}, "returns")


def _assertions(term: str, upgrade: _Upgrade) -> Iterator[Difference]:
    """A stricter assertion turns a `success` into `needs_confirmation`."""
    olds, news = upgrade.old.assertions, upgrade.new.assertions

    def checked(assertion: Mapping[str, Any]) -> str:
        return str(assertion.get("field") or "the result")

    for new in news:
        earlier = [old["must"] for old in olds if checked(old) == checked(new)]
        compared = [compare_schemas(must, new["must"], "assertion") for must in earlier]
        if not compared:
            yield Difference((term,), f"now check {checked(new)}", Risk.YES)
        elif all(compared):
            risk = min(map(worst_risk, compared))
            how = ("less strictly", "differently", "more strictly")[risk]
            yield Difference((term,), f"check {checked(new)} {how}", risk)
    for field in sorted({*map(checked, olds)} - {*map(checked, news)}):
        yield Difference((term,), f"no longer check {field}")


def _steps(term: str, upgrade: _Upgrade) -> Iterator[Difference]:
    """Names no skill that a step calls, since the reader may not be allowed to see it."""
    old, new = upgrade.old, upgrade.new

    def needs(manifest: Manifest) -> tuple[set[str | None], set[str]]:
        skills = _with_called(manifest, upgrade.others, fallbacks=False)
        required = {key(name) for each in skills for name in each.requires}
        return {each.permission for each in skills}, required - {key(e.name) for e in skills}

    (had_grants, had_required), (grants, required) = needs(old), needs(new)
    for permission in sorted(filter(None, grants - had_grants - {new.permission})):
        yield Difference((term,), f"now need the permission {permission}", Risk.YES)
    if required - had_required - set(map(key, new.requires)):
        yield Difference((term,), "now need another skill to be called first", Risk.YES)
    olds, news = (
        {step["id"]: (key(step["skill"]), step.get("params", {})) for step in each.steps}
        for each in (old, new)
    )
    if changed := [name for name in olds | news if olds.get(name) != news.get(name)]:
        yield Difference((term,), f"change at {', '.join(changed)}", Risk.MAYBE)
    elif list(olds) != list(news):
        yield Difference((term,), "run in another order", Risk.MAYBE)


def _output(term: str, upgrade: _Upgrade) -> Iterator[Difference]:
    def compare(old: Any, new: Any, place: tuple[str, ...]) -> Iterator[Difference]:
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            for name in {**old, **new}:
                inner = (*place, "properties", name)
                if name not in new:
                    yield Difference(inner, "is removed", Risk.YES)
                elif name not in old:
                    yield Difference(inner, "is new")
                else:
                    yield from compare(old[name], new[name], inner)
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            for one, other in zip(old, new, strict=True):
                yield from compare(one, other, (*place, "items"))
        elif repr(old) != repr(new):
            yield Difference(place, f"changes from {show(old)} to {show(new)}", Risk.MAYBE)

    return compare(upgrade.old.output, upgrade.new.output, (term,))


def _service(term: str, upgrade: _Upgrade) -> Iterator[Difference]:
    """The response is the result, and nothing here says what another request gets."""
    old, new = ({"method": "GET", **(each.service or {})} for each in (upgrade.old, upgrade.new))
    if changed := [part for part in old | new if old.get(part) != new.get(part)]:
        yield Difference((term,), f"changes its {', '.join(changed)}", Risk.MAYBE)


def _front_matter(term: str, upgrade: _Upgrade) -> Iterator[Difference]:
    """Keys such as `disable-model-invocation` and `model` change how an agent runs the skill."""
    old, new = upgrade.old.foreign, upgrade.new.foreign
    skipped = (*_UNREAD_FRONT_MATTER, *_EXECUTED_FRONT_MATTER, *DESCRIPTIVE_KEYS)
    for name in (name for name in {**old, **new} if name.lower() not in skipped):
        if old.get(name) != new.get(name):
            yield Difference(("SKILL.md",), f"changes its {name:.60}", Risk.MAYBE)


def _type_risk(old: Manifest, new: Manifest) -> Risk:
    if _TEXT_TYPES & {old.type, new.type}:  # their results have a form of their own
        return Risk.YES
    return Risk.MAYBE.when(not (old.returns and new.returns))


def _loses_teams(old: Manifest, new: Manifest, teams: Iterable[str | None]) -> Risk:
    lost = set(teams) - {new.owner, *new.teams, None}
    return Risk.YES.when(old.tier == new.tier == "L2" and lost)


def _requires_risk(old: Manifest, new: Manifest) -> Risk:
    return Risk.YES.when(set(map(key, new.requires)) - set(map(key, old.requires)))


def _timeout_risk(old: Manifest, new: Manifest) -> Risk:
    # A skill that stated no timeout promised none, and L3 asks it to state one.
    return (Risk.YES if old.timeout_ms else Risk.MAYBE).when(new.timeout_s < old.timeout_s)


def _repeat_risk(old: Manifest, new: Manifest) -> Risk:
    """A caller that retries now does the work twice, and a host asks its user first."""
    return Risk.YES.when(old.safe_to_repeat and not new.safe_to_repeat)


def _read_only_risk(old: Manifest, new: Manifest) -> Risk:
    return max(_repeat_risk(old, new), Risk.MAYBE.when(old.only_reads and not new.only_reads))


def _rate_risk(old: Manifest, new: Manifest) -> Risk:
    def most_calls(limit: RateLimit, seconds: float) -> int:
        return limit.max_calls * ceil(seconds / limit.window_sec)

    before, after = old.rate_limit, new.rate_limit
    return Risk.YES.when(
        after and (not before or most_calls(before, after.window_sec) > after.max_calls)
    )


# Every key of a manifest is either here or among the descriptive ones.
COMPARED_KEYS: dict[str, _Comparer] = {
    "parameters": _parameters,
    "returns": _returns,
    "assertions": _assertions,
    "type": _shown(_type_risk),
    "tier": _shown(lambda old, new: Risk.YES.when(new.tier < old.tier)),
    "status": _shown(lambda old, new: Risk.NO),  # the verdict speaks of a disabled skill
    "owner": _shown(lambda old, new: _loses_teams(old, new, [old.owner])),
    "teams": _shown(lambda old, new: _loses_teams(old, new, old.teams)),
    "permission": _shown(lambda old, new: Risk.YES.when(new.permission)),
    # A host may lack the folder, the variable, or the means to install packages.
    "access": _shown(lambda old, new: Risk.MAYBE.when(_more_access([old], [new]))),
    "dependencies": _shown(lambda old, new: Risk.MAYBE.when(not old.dependencies)),
    "requires": _shown(_requires_risk),
    "fallback": _shown(lambda old, new: Risk.MAYBE),  # another skill's result, or none
    "timeout_ms": _shown(_timeout_risk),
    "idempotent": _shown(_repeat_risk),
    "read_only": _shown(_read_only_risk),
    "rate_limit": _shown(_rate_risk),
    "service": _service,
    "steps": _steps,
    "output": _output,
    "foreign": _front_matter,
}
