"""Adds exceptions to review/policy.yaml for rules that imported skills do not meet yet."""

import json
import re
import textwrap
from collections.abc import Collection, Iterable
from datetime import date, timedelta
from itertools import groupby
from pathlib import Path

from skillramp.core import limits
from skillramp.core.errors import Refused
from skillramp.core.formats.documents import read_text
from skillramp.core.skill.archive import write_files
from skillramp.core.skill.names import key
from skillramp.review.load_change import load_change
from skillramp.review.policy import POLICY_FILE, Waiver, read_policy
from skillramp.review.rules import run_rules

_GRACE = timedelta(days=90)

# Only these rules can wait. A secret, hidden text, a bad file or a missing owner must be fixed.
_REASONS = {
    "naming": "Imported under the name that its users know.",
    "description": "Imported with its own description.",
    "keyword-overlap": "Imported with its own keywords.",
    "routing-regression": "Imported before it was tuned against this catalog.",
    "tests": "Imported before its cases were complete.",
    "test-coverage": "Imported before its coverage was complete.",
    "evals": "Imported before its evals were complete.",
    "undeclared-access": "Imported before its access was declared; none is granted.",
    "tier": "Imported before it met the checklist of its tier.",
}
_LIST = re.compile(r"(?im)^exceptions *:(?P<flow>\s*\[)?")


def failed_rules(root: Path, names: Collection[str], today: date) -> set[tuple[str, str]]:
    """Reviews the working tree, and returns each (rule, skill) that fails among `names`."""
    with load_change(root, None) as change:
        findings = run_rules(change, today).findings
    # Low coverage only warns while `tests` fails, and is an error once `tests` has an exception.
    failed = (each for each in findings if each.severity == "error" or each.rule == "test-coverage")
    return {(each.rule, str(each.skill)) for each in failed if each.skill in names}


def add_exceptions(root: Path, failures: Iterable[tuple[str, str]], today: date) -> list[Waiver]:
    """Adds an exception for each (rule, skill) that may have one, and returns those added."""
    file = root / POLICY_FILE
    raw = file.read_bytes() if file.exists() else b""
    before = read_policy(raw).exceptions
    known = {(waiver.rule, key(waiver.skill)) for waiver in before}
    added = [
        Waiver(rule, skill, _REASONS[rule], today + _GRACE)
        for rule, skill in sorted(set(failures))
        if rule in _REASONS and (rule, key(skill)) not in known
    ]
    if added:
        after = _insert(read_text(raw, POLICY_FILE), added).encode()
        if len(after) > limits.DOCUMENT_BYTES:
            raise Refused(f"they would take {POLICY_FILE} over {limits.DOCUMENT_BYTES >> 20} MiB")
        if not _has_exactly(after, {*before, *added}):
            raise Refused(f"cannot add exceptions to {POLICY_FILE}: write it with one key a line")
        write_files(root, {POLICY_FILE: after})
    return added


def _insert(text: str, waivers: list[Waiver]) -> str:
    """Inserts the entries into the policy's text, so that its comments are kept."""
    entries = [_entry([*group]) for _, group in groupby(waivers, lambda waiver: waiver.rule)]
    found = _LIST.search(text)
    if found is None:
        return _insert(f"{text.rstrip()}\nexceptions:\n".lstrip(), waivers)
    head, tail = text[: found.end()], text[found.end() :]
    if found["flow"]:
        return head + "".join(f"\n  {entry}," for entry in entries) + f"\n  {tail}"
    comment, _, tail = tail.partition("\n")
    first = re.match(r"(?: *(?:#.*)?\n)*( *)- ", tail)
    indent = first[1] if first else "  "
    entries = [entry.replace("\n", f"\n{indent}") for entry in entries]
    return f"{head}{comment}\n" + "".join(f"{indent}- {entry}\n" for entry in entries) + tail


def _entry(waivers: list[Waiver]) -> str:
    """Returns one entry of `exceptions` for all the skills that fail the same rule."""
    first = waivers[0]
    names = ", ".join(_quoted(waiver.skill) for waiver in waivers)
    lines = textwrap.wrap(names, 94, break_on_hyphens=False, break_long_words=False)
    start = f"{{rule: {first.rule}, reason: {first.reason}, expires: {first.expires}, skills: ["
    return "\n    ".join([start, *lines]) + "]}"


def _quoted(name: str) -> str:
    is_plain = re.fullmatch(r"[a-z][\w-]*", name) and name != "null"
    return name if is_plain else json.dumps(name, ensure_ascii=False)


def _has_exactly(raw: bytes, waivers: set[Waiver]) -> bool:
    try:
        return set(read_policy(raw).exceptions) == waivers
    except Refused:
        return False
