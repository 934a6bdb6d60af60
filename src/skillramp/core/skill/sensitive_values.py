"""Keeps the values of `sensitive` parameters out of messages, logs and events."""

import copy
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import getitem
from typing import Any
from urllib.parse import quote, quote_plus

from skillramp.core import patterns
from skillramp.core.formats.coerce import Schema
from skillramp.core.formats.documents import nearest
from skillramp.core.skill.schema_parts import holds_secret, reachable, same_value_schemas
from skillramp.core.skill.schema_patterns import matches

HIDDEN = "[hidden]"
# A shorter secret is hidden only as a whole value, or it would garble ordinary words.
_SHORTEST_IN_TEXT = 3
_CATCH_ALLS = ("additionalProperties", "unevaluatedProperties")
_INSIDE = (
    *("properties", "patternProperties", *_CATCH_ALLS),
    *("items", "prefixItems", "contains", "unevaluatedItems"),
)
# Each character becomes exactly one other, so a position in folded text is one in the original.
_FOLDED = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: 0x20, 0x3C2: 0x3C3}
_NUMBER = re.compile(r"[-+]?([0-9]{1,40})(?:\.([0-9]{1,40}))?")
_SEPARATOR = re.compile(r"[ ,-]")
_GROUPED_DIGITS = re.compile(r"(?<![0-9])[0-9]+(?:[ ,-][0-9]+)+")

_Path = tuple[str | int, ...]


def sensitive_values(
    parameters: Mapping[str, Any], params: Any, *, misspelt: bool = True
) -> set[str]:
    """Returns, as text, the values in `params` that the schema `parameters` marks as sensitive.

    With `misspelt`, so are those under an unknown key that may have been meant for such a field.
    """
    values = (value for _, value in _sensitive_places(parameters, params, misspelt))
    return {str(value) for value in values if value != "" and not isinstance(value, bool)}


def mask(parameters: Mapping[str, Any], params: Any) -> Any:
    """Returns a copy of `params` with HIDDEN in place of each sensitive value, of any type."""
    masked = copy.deepcopy(params)
    for (*parents, last), _ in _sensitive_places(parameters, params, misspelt=True):
        reduce(getitem, parents, masked)[last] = HIDDEN
    return masked


def hide(value: Any, secrets: Collection[str]) -> Any:
    """Returns a copy of some JSON with the secrets replaced, however they are spelled.

    That covers quoting, letter case, full-width characters, and a number's zeros and separators.
    """
    return _Spellings(secrets).hide(value) if secrets else value


def appears_in(text: str, secrets: Collection[str]) -> bool:
    """Also finds a very short secret, which `hide` leaves in a text."""
    rest = _fold(text.replace(HIDDEN, " ")).casefold()
    folded = (_fold(secret).strip().casefold() or secret for secret in secrets)
    return any((_bare_number(secret) or secret) in rest for secret in folded)


def _sensitive_places(parameters: Schema, params: Any, misspelt: bool) -> list[tuple[_Path, Any]]:
    def applying(schemas: Iterable[Any]) -> list[Schema]:
        return reachable(schemas, lambda part: same_value_schemas(part, parameters))

    def field_schemas(part: Schema, name: str) -> Iterator[Any]:
        found = [
            field
            for declared, field in part.get("properties", {}).items()
            if name == declared or name in aliases(field)
        ]
        try:
            patterned = part.get("patternProperties", {})
            found += [field for pattern, field in patterned.items() if matches(pattern, name)]
        except patterns.TooSlow:  # any of them may apply, and hiding too much is the smaller harm
            yield from patterned.values()
        yield from found or map(part.get, _CATCH_ALLS)

    def aliases(field: Any) -> Sequence[str]:
        if id(field) not in known_aliases:
            parts = applying([field])
            known_aliases[id(field)] = [name for part in parts for name in part.get("aliases", ())]
        return known_aliases[id(field)]

    def walk(schemas: list[Any], value: Any, path: _Path, marked: bool) -> None:
        if not (parts := applying(schemas)) and not marked:
            return
        marked = marked or any(part.get("sensitive") is True for part in parts)
        if isinstance(value, dict):
            for name, item in value.items():
                fields = [field for part in parts for field in field_schemas(part, name)]
                is_meant = misspelt and not marked and may_be_misspelt(name, value, parts, fields)
                walk(fields, item, (*path, name), marked or is_meant)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                items = [each for part in parts for each in _item_schemas(part, index)]
                walk(items, item, (*path, index), marked)
        # A text where an object or a list belongs may be its JSON, with the sensitive field in it.
        elif value is not None and (marked or any(map(has_secret_inside, parts))):
            places.append((path, value))

    def may_be_misspelt(
        name: str, around: Mapping[str, Any], parts: list[Schema], fields: list[Any]
    ) -> bool:
        """Whether a key is unknown, and a sensitive field beside it is absent or looks like it."""
        catch_alls = [part.get(keyword) for part in parts for keyword in _CATCH_ALLS]
        if any(all(field is not each for each in catch_alls) for field in fields):
            return False
        return any(
            all(around.get(each) in (None, "") for each in (declared, *aliases(field)))
            or nearest(name, [each.lower() for each in (declared, *aliases(field))])
            for part in parts
            for declared, field in part.get("properties", {}).items()
            if holds_secret(field, parameters)
        )

    def has_secret_inside(part: Schema) -> bool:
        return not part.keys().isdisjoint(_INSIDE) and holds_secret(part, parameters)

    known_aliases: dict[int, list[str]] = {}
    places: list[tuple[_Path, Any]] = []
    with patterns.shared_limit():
        walk([parameters], params, (), False)
    return places


def _item_schemas(part: Schema, index: int) -> list[Any]:
    placed = part.get("prefixItems", [])[index : index + 1]
    return [*(placed or map(part.get, ("items", "unevaluatedItems"))), part.get("contains")]


def _fold(text: str) -> str:
    # The dotted I is the only letter whose lower case is longer.
    return text.lower() if text.isascii() else text.replace("İ", "i").lower().translate(_FOLDED)


def _bare_number(text: str) -> str | None:
    """Returns a number without its sign and the zeros that a conversion would drop, or None."""
    if not (found := _NUMBER.fullmatch(text)):
        return None
    whole, fraction = found[1].lstrip("0") or "0", (found[2] or "").rstrip("0")
    bare = f"{whole}.{fraction}" if fraction else whole
    return bare if len(bare) >= _SHORTEST_IN_TEXT else None  # "0001" must not hide every 1


def _quoted(secret: str) -> Iterator[str]:
    yield from (secret, secret.strip(), repr(secret)[1:-1])
    yield from (json.dumps(secret, ensure_ascii=escapes)[1:-1] for escapes in (True, False))
    yield from (quote(secret, safe="", errors="replace"), quote_plus(secret, errors="replace"))


class _Spellings:
    def __init__(self, secrets: Collection[str]) -> None:
        self._whole = {_fold(secret).strip() or secret for secret in secrets}
        self._numbers = set(filter(None, map(_bare_number, self._whole)))
        long = (secret for secret in secrets if len(secret) >= _SHORTEST_IN_TEXT)
        forms = {_fold(form) for secret in long for form in _quoted(secret)} | self._numbers
        self._forms = [form for form in forms if len(form) >= _SHORTEST_IN_TEXT]
        self._long_numbers = [each for each in self._numbers if len(each) > _SHORTEST_IN_TEXT]

    def hide(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._in_text(name): self.hide(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            return value
        whole = _fold(str(value))
        if whole in self._whole or _bare_number(whole) in self._numbers:
            return HIDDEN
        return self._in_text(value) if isinstance(value, str) else value

    def _in_text(self, text: str) -> str:
        pieces, done = [], 0
        for start, end in sorted(self._spans(_fold(text))):
            if start >= done:
                pieces += [text[done:start], HIDDEN]
            done = max(done, end)
        return "".join(pieces) + text[done:]

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        # Earlier marks are among the spans, so that a secret such as "den" cannot break one up.
        for form in (*self._forms, HIDDEN):
            end = 0
            while (start := text.find(form, previous := end)) >= 0:
                end = start + len(form)
                while form in self._numbers and start > previous and text[start - 1] == "0":
                    start -= 1
                yield start, end
        joined = _SEPARATOR.sub("", text) if self._long_numbers else ""
        if numbers := [each for each in self._long_numbers if each in joined]:
            for run in _GROUPED_DIGITS.finditer(text):
                digits = _SEPARATOR.sub("", run[0])
                if any(digits.count(each) > run[0].count(each) for each in numbers):
                    yield run.span()
