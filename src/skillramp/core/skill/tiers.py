"""The checklist of each tier, checked against a package's manifest and cases."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from skillramp.core.errors import InvalidFile
from skillramp.core.formats.coerce import types_of
from skillramp.core.skill.cases import KINDS, Case
from skillramp.core.skill.changelog import changelog_entry
from skillramp.core.skill.manifest import Manifest, Tier
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.core.skill.result import outcome
from skillramp.core.skill.schema_parts import fields_of, outline

BUMP = '`skillramp bump -m "what changed, why, and for whom"`'

_SEARCHES = {"filter", "find", "list", "search"}
_RESULT_LISTS = {"hits", "matches", "records", "results", "rows"}
_SAYS_EMPTY = re.compile(r"empty|nothing|none|zero|\bno[ _-]|空|无|没有", re.IGNORECASE)


@dataclass(frozen=True)
class Item:
    tier: Tier  # the lowest tier that requires it
    rule: str  # the review rule that reports it
    key: str  # the manifest key that a finding points to
    text: str  # completes "L2 needs ..."
    met: bool
    help: str


def checklist(package: Package) -> list[Item]:
    """Returns what L2 and L3 require of this skill, without items that cannot apply to it."""
    return [*_manifest_items(package), *_case_items(package)]


def missing(package: Package, rule: str) -> list[Item]:
    """Returns a review rule's unmet items for the skill's tier, or for L2 if the skill is L1."""
    tier = max(package.manifest.tier, "L2")
    return [i for i in checklist(package) if i.rule == rule and i.tier <= tier and not i.met]


def _manifest_items(package: Package) -> Iterator[Item]:
    manifest = package.manifest
    keywords, examples = _distinct(manifest.keywords), _distinct(manifest.examples)
    help = f"it has {keywords}: list words that belong to this skill alone under `keywords`"
    yield Item("L2", "tier", "keywords", "2 to 8 keywords", 2 <= keywords <= 8, help)
    help = f"it has {examples}: list different requests that should reach it under `examples`"
    if manifest.tier != "L3":
        yield Item("L2", "tier", "examples", "3 examples", examples >= 3, help)
    yield Item("L3", "tier", "examples", "10 examples", examples >= 10, help)
    help = "set `owner` to a team in catalog/catalog.yaml"
    yield Item("L2", "ownership", "owner", "an owner", bool(manifest.owner), help)
    help = f"run {BUMP}, or say that under `## {manifest.version}` in README.md"
    text = f"a changelog entry for {manifest.version}"
    yield Item("L2", "changelog", "version", text, bool(changelog_entry(package)), help)

    help = "add `not_for`, with the nearby requests and what to use for them"
    yield Item("L3", "tier", "not_for", "`not_for`", bool(manifest.not_for), help)
    counters = _distinct(manifest.counter_examples)
    help = f"it has {counters}: list requests that should not reach it under `counter_examples`"
    yield Item("L3", "tier", "counter_examples", "3 counter-examples", counters >= 3, help)
    if manifest.type not in ("instructions", "prompt"):
        help = "add `returns`, a JSON Schema for the result's data"
        yield Item("L3", "tier", "returns", "`returns`", bool(manifest.returns), help)
        stated = manifest.timeout_ms is not None
        yield Item("L3", "tier", "timeout_ms", "a stated timeout", stated, "add `timeout_ms`")
    help = "make a repeated call harmless and set `idempotent: true`, or stay at L2"
    yield Item("L3", "tier", "idempotent", "to be safe to repeat", manifest.safe_to_repeat, help)


def _case_items(package: Package) -> Iterator[Item]:
    manifest = package.manifest
    if manifest.type == "instructions":
        return
    try:
        cases = package.cases()
    except InvalidFile:
        cases = []
    for kind, about in KINDS.items():
        text = f"{'an' if kind == 'error' else 'a'} {kind} case"
        met = any(case.kind == kind and case.is_of_its_kind for case in cases)
        yield Item("L2", "tests", "tier", text, met, f'add a case of "kind": "{kind}", {about}')
    if _can_be_empty(manifest):
        help = "add a case that finds nothing, and expects an empty list in its data"
        met = any(map(_tests_an_empty_result, cases))
        yield Item("L3", "tests", "returns", "a case for an empty result", met, help)
    if manifest.access.network or manifest.type == "service":
        help = 'add a case whose `replies` fail, and that expects "error_code": "DEPENDENCY_ERROR"'
        met = any(map(_tests_an_outage, cases))
        yield Item("L3", "tests", "access", "a case for a dependency's failure", met, help)
    if manifest.permission:
        help = 'add a case that expects "error_code": "PERMISSION_DENIED"'
        met = any(case.expect.get("error_code") == "PERMISSION_DENIED" for case in cases)
        yield Item("L3", "tests", "permission", "a case for a missing permission", met, help)


def _distinct(texts: Iterable[str]) -> int:
    return len({" ".join(text.casefold().split()) for text in texts} - {""})


def _can_be_empty(manifest: Manifest) -> bool:
    """Whether the result is a list, or has a field that looks like a list of search results."""
    returns = manifest.returns or {}
    words = set(key(manifest.name).split("_"))
    return _allows_an_empty_list(outline(returns, returns)) or any(
        _allows_an_empty_list(field) and (name in _RESULT_LISTS | words or bool(words & _SEARCHES))
        for name, field in fields_of(returns).items()
    )


def _allows_an_empty_list(schema: Any) -> bool:
    return "array" in types_of(schema) and not schema.get("minItems")


def _tests_an_empty_result(case: Case) -> bool:
    shown = "data" in case.expect and _is_empty(case.expect["data"])
    return shown or bool(_SAYS_EMPTY.search(case.name))


def _is_empty(data: Any) -> bool:
    if isinstance(data, dict):
        return any(map(_is_empty, data.values()))
    return not data


def _tests_an_outage(case: Case) -> bool:
    code = case.expect.get("error_code")
    if code in (None, "BIZ_ERROR"):
        return any(reply.fails for reply in case.replies)
    return code == "UNAVAILABLE" or outcome("failed", code) == "error"
