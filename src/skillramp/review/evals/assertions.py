"""Reads an assertion that another tool's user wrote as an object.

It is either a check, such as {"type": "not_contains", "value": "TODO"}, or a sentence for the
judge. One that is neither is refused, since a judge that got only its name would pass anything.
"""

import re
from typing import Any

from skillramp.core import patterns
from skillramp.core.checks import Check, make_check, validate_check
from skillramp.core.errors import InvalidFile
from skillramp.core.formats.documents import Document, Place

# Each kind of check, and the other names under which people write it.
_SPELLINGS = {
    "contains": "includes content_contains output_contains file_contains contains_all all_of",
    "not_contains": "does_not_contain excludes content_not_contains output_not_contains "
    "file_not_contains contains_none not_contains_any",
    "contains_any": "any_of",
    "icontains": "",
    "not_icontains": "",
    "regex": "matches regex_match matches_regex content_matches",
    "not_regex": "not_matches regex_not_match",
    "equals": "exact exact_match",
    "starts_with": "",
    "file_exists": "",
}
_KINDS = {name: kind for kind, others in _SPELLINGS.items() for name in (kind, *others.split())}
_FOR_A_MODEL = ("llm", "llm_rubric", "llm_judge", "rubric", "judge", "semantic", "qualitative")

_OPERANDS = ("value", "values", "pattern", "expected")
_FILES = ("file", "path")
_SENTENCES = ("text", "description", "assertion", "criteria", "rubric")
_REMARKS = ("type", "check", "id", "name", "weight", "category", "severity", "message", "reason")


def read_assertion(document: Document, place: Place, given: Any) -> list[Check] | str:
    """Returns its checks, or its sentence. Raises `InvalidFile`."""
    if isinstance(given, str):
        return given
    try:
        found = _read({name: value for name, value in given.items() if value is not None})
    except ValueError as error:
        help = f"write a sentence as its `text`, or give a `type` ({', '.join(_SPELLINGS)})"
        raise InvalidFile(document.problem(place, str(error), f"{help} and a `value`")) from None
    for check in () if isinstance(found, str) else found:
        validate_check(check, document, place)
    return found


def _read(data: dict[str, Any]) -> list[Check] | str:
    # `check` is a kind if it is one word, and otherwise a sentence.
    words = [
        w for name in ("check", "type") if re.fullmatch(r"[\w-]+", w := _text(data, name), re.A)
    ]
    names = [word.lower().replace("-", "_") for word in words]
    kind = next((_KINDS[name] for name in names if name in _KINDS), None)
    operand = next((name for name in _OPERANDS if name in data), None)
    if kind and (operand or (kind == "file_exists" and _text(data, *_FILES))):
        return _checks(kind, data, operand, is_about_a_file=names[0].startswith("file_"))
    if kind and not _text(data, "description"):
        raise ValueError(f"this `{words[0]}` assertion has no `value`")
    if operand and set(names) & {*_FOR_A_MODEL} and _text(data, operand):
        return _text(data, operand)
    if operand and words:
        raise ValueError(f"an assertion of the type {words[0]!r:.60} cannot be run")
    if own := [name for name in Check.__annotations__ if name != "file" and name in data]:
        raise ValueError(f"`{own[0]}` belongs under `checks`")
    if operand:
        raise ValueError(f"this assertion has a `{operand}`, and no `type`")
    if sentence := _text(data, *_SENTENCES, *["check"] * (_text(data, "check") not in words)):
        return sentence
    if words and not set(names) & {*_FOR_A_MODEL}:
        raise ValueError(f"an assertion of the type {words[0]!r:.60} cannot be run")
    if name := _text(data, "name"):
        return name
    raise ValueError("this expectation has no `text`")


def _checks(
    kind: str, data: dict[str, Any], operand: str | None, is_about_a_file: bool
) -> list[Check]:
    known = (operand, *_FILES, *_SENTENCES, *_REMARKS, "case_sensitive", "ignore_case")
    if unknown := [name for name in data if name not in known]:
        raise ValueError(f"the key {unknown[0]!r:.60} of this assertion cannot be honoured")
    file = _text(data, *_FILES)
    given = data[operand] if operand else file
    values = [str(v) if type(v) is int else v for v in (given if type(given) is list else [given])]
    if not values or not all(isinstance(each, str) and 0 < len(each) <= 1000 for each in values):
        raise ValueError(f"`{operand}` must be text of 1 to 1,000 characters, or a list of such")
    if kind == "file_exists":
        if any(re.search(r"[*?]", each) for each in values):
            raise ValueError("`file_exists` takes a file's whole name, and no wildcard")
        return [make_check({"file": each}) for each in values]
    if is_about_a_file and not file:
        raise ValueError("this assertion is about a file, and has no `path`")
    about = {"file": file} if file else {}
    ignores_case = "icontains" in kind or data.get("ignore_case")
    flags = "(?i)" if ignores_case or data.get("case_sensitive") is False else ""
    expressions = [_expression(kind, each, operand == "pattern") for each in values]
    is_plain = expressions == [*map(re.escape, values)] and not flags
    if kind in ("contains", "not_contains") and is_plain:
        return [make_check(about | {kind: each}) for each in values]
    if kind in ("contains_any", "equals", "starts_with"):
        expressions = ["|".join(expressions)]
    key = "not_matches" if kind.startswith("not_") else "matches"
    return [make_check(about | {key: flags + each}) for each in expressions]


def _expression(kind: str, value: str, is_pattern: bool) -> str:
    literal = re.escape(value)
    if kind.endswith("regex"):
        return value
    if kind in ("equals", "starts_with"):
        return rf"\A\s*{literal}" + r"\s*\Z" * (kind == "equals")
    # Authors put both plain text and regular expressions under `pattern`.
    may_be_regex = is_pattern and re.search(r"[\\|*+?^$.\[({]", value) and not patterns.fault(value)
    return f"(?:{value})|{literal}" if may_be_regex else literal


def _text(data: dict[str, Any], *names: str) -> str:
    """Returns the first text under one of these keys, or ""."""
    return next((text for text in map(data.get, names) if isinstance(text, str) and text), "")
