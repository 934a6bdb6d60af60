"""Adds exceptions to review/policy.yaml for rules that imported skills do not meet yet."""

import json
import re
from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path

from skillramp.errors import Refused
from skillramp.formats.documents import MAX_BYTES, read_text
from skillramp.package.archive import write_files
from skillramp.package.names import key
from skillramp.review.policy import POLICY_FILE, Waiver, read_policy

GRACE = timedelta(days=90)

# Only these rules can wait. A secret, hidden text, a bad file or a missing owner must be fixed.
_REASONS = {
    "naming": "Imported under the name that its users know.",
    "description": "Imported with its own description.",
    "keyword-overlap": "Imported with its own keywords.",
    "routing-regression": "Imported before it was tuned against this catalog.",
    "tests": "Imported before its cases were complete.",
    "test-coverage": "Imported before its coverage was complete.",
    "changelog": "Imported without a changelog.",
    "undeclared-access": "Imported before its access was declared; none is granted.",
    "tier": "Imported before it met the checklist of its tier.",
}
_LIST = re.compile(r"(?im)^exceptions *:(?P<flow>\s*\[)?")


def add_exceptions(root: Path, failures: Iterable[tuple[str, str]], today: date) -> list[Waiver]:
    """Adds an exception for each (rule, skill) that may have one, and returns those added."""
    file = root / POLICY_FILE
    raw = file.read_bytes() if file.exists() else b""
    before = read_policy(raw).exceptions
    known = {(waiver.rule, key(waiver.skill)) for waiver in before}
    added = [
        Waiver(rule, skill, _REASONS[rule], today + GRACE)
        for rule, skill in sorted(set(failures), key=lambda failure: failure[::-1])
        if rule in _REASONS and (rule, key(skill)) not in known
    ]
    if added:
        after = _insert(read_text(raw, POLICY_FILE), added).encode()
        if len(after) > MAX_BYTES:
            raise Refused(f"they would take {POLICY_FILE} over {MAX_BYTES >> 20} MiB")
        if not _has_exactly(after, {*before, *added}):
            raise Refused(f"cannot add exceptions to {POLICY_FILE}: write it with one key a line")
        write_files(root, {POLICY_FILE: after})
    return added


def _insert(text: str, waivers: list[Waiver]) -> str:
    """Inserts the entries into the policy's text, so that its comments are kept."""
    entries = [
        f"{{rule: {each.rule}, skill: {json.dumps(each.skill, ensure_ascii=False)}, "
        f"reason: {each.reason}, expires: {each.expires}}}"
        for each in waivers
    ]
    found = _LIST.search(text)
    if found is None:
        return _insert(f"{text.rstrip()}\nexceptions:\n".lstrip(), waivers)
    head, tail = text[: found.end()], text[found.end() :]
    if found["flow"]:
        return head + "".join(f"\n  {entry}," for entry in entries) + f"\n  {tail}"
    comment, _, tail = tail.partition("\n")
    first = re.match(r"(?: *(?:#.*)?\n)*( *)- ", tail)
    indent = first[1] if first else "  "
    return f"{head}{comment}\n" + "".join(f"{indent}- {entry}\n" for entry in entries) + tail


def _has_exactly(raw: bytes, waivers: set[Waiver]) -> bool:
    try:
        return set(read_policy(raw).exceptions) == waivers
    except Refused:
        return False
