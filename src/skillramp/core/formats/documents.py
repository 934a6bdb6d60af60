"""Reads YAML and JSON within limits, records the line of every value, and explains typing slips."""

import difflib
import json
import math
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from skillramp.core import limits
from skillramp.core.errors import InvalidFile, Problem

Place = tuple[str | int, ...]

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_HARMLESS_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "seq", "map", "int", "float")}
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{}\n]|[^][{}\s,:]+')
_SURROGATE = re.compile("[\ud800-\udfff]")

# Common typing slips, each as a pattern and its fix.
_COMMON_SLIPS = {
    r"```": "remove the Markdown fence",
    r"<{7} |={7}|>{7} ": "finish the merge: this line marks a conflict",
}
_YAML_SLIPS = _COMMON_SLIPS | {
    r" *\t": "this line is indented with a tab: use spaces",
    r"[ \w-]+：": "this key ends in a full-width colon: type `:` and a space",
    r"[ \w-]+:[\xa0\u3000]": "the space after this colon is not an ordinary one: type it again",
    r".*: +\[[^]'\"]*\w\[\]": "put quotes around an entry that holds `[]`",
    r"[ \w-]+: +@": "put quotes around a value that starts with `@`",
    r"[^#]*[\[{][^]}'\"]* #": "put quotes around text that has a `#`",
    r'[^"]*(?:"[^"\\]*"[^"]*)*"[^"]*\\[^"\\nt]': "put text that has a `\\` in single quotes",
}
_JSON_SLIPS = _COMMON_SLIPS | {
    r"\Z": "the file is empty or cut short",
    r"//|/\*|#": "JSON has no comments: remove this one",
    r"[]}]|,\s*[]}]": "remove the comma after the last entry, or add what is missing",
    r"['“”‘’]": 'use plain double quotes, `"`',
    r"[，：]": "use an ordinary `,` or `:`, not a full-width one",
    r"True|False|None": "write true, false and null",
}
_NUMBER_SIGN = re.compile(r" #[A-Z]*[0-9]")
_WORD_BREAKS = re.compile(r"[，、；]|\A[“‘].*[”’]\Z")


class UnquotedText(str):
    """An unquoted YAML value, still as it was typed.

    YAML would guess that `1.10` is 1.1 and `no` is false. `coerce` uses the schema instead.
    """


@dataclass(frozen=True)
class Document:
    file: str
    data: Any
    lines: dict[Place, int] = field(default_factory=dict)
    source: Sequence[str] = field(default=(), kw_only=True)  # a YAML file's lines of text

    def line(self, *place: str | int) -> int:
        """Returns the line of a value or, if it is absent, of its nearest parent."""
        while place and place not in self.lines:
            place = place[:-1]
        return self.lines.get(place, 1)

    def problem(self, place: Place, message: str, help: str) -> Problem:
        return Problem(self.file, self.line(*place), message, help)


def read_text(raw: bytes, file: str) -> str:
    try:
        return raw.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise _not_utf8(raw, error.start, file) from None


def read_yaml(raw: bytes, file: str) -> Document:
    _check_size(raw, file)
    lines = raw.decode("utf-8-sig", "replace").splitlines()
    try:
        return replace(_Builder(_yaml_events(raw, lines, file), file).document(), source=lines)
    except (yaml.reader.ReaderError, UnicodeDecodeError) as error:
        raise _not_utf8(raw, getattr(error, "position", 0), file) from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        message = " ".join(filter(None, ["broken YAML:", error.problem, error.context]))
        stops = [each.line for each in (error.context_mark, mark) if each]
        line, help = _yaml_hint(lines, stops) or (
            min(mark.line + 1, len(lines)) if mark else 1,
            "indent with spaces, close every bracket and quote, and quote text that has `: ` in it",
        )
        raise _invalid(file, line, message, help) from None


def top_mapping(raw: bytes) -> yaml.MappingNode | None:
    """Returns the nodes of a file that `read_yaml` accepts, for code that writes it out again.

    PyYAML's own loaders refuse some such files, so nothing else may parse a user's YAML.
    """
    composer = _Composer(raw)
    while composer.check_node():
        if isinstance(node := composer.get_node(), yaml.MappingNode):
            return node
    return None


class _Composer(yaml.composer.Composer, yaml.resolver.Resolver):
    """Has the parser of `read_yaml`, and like it lets an anchor be defined a second time."""

    def __init__(self, raw: bytes) -> None:
        yaml.composer.Composer.__init__(self)
        yaml.resolver.Resolver.__init__(self)
        parser: Any = _Loader(raw)
        self.check_event, self.peek_event = parser.check_event, parser.peek_event
        self.get_event = parser.get_event

    def compose_node(self, parent: Any, index: Any) -> Any:
        if not isinstance(event := self.peek_event(), yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)
        return super().compose_node(parent, index)


def read_json(raw: bytes, file: str) -> Document:
    _check_size(raw, file)
    try:
        text = raw.decode(json.detect_encoding(raw))
        data = json.loads(text)
    except UnicodeDecodeError as error:
        raise _not_utf8(raw, error.start, file) from None
    except (ValueError, RecursionError) as error:
        cause = "nested too deeply" if isinstance(error, RecursionError) else error
        message = f"broken JSON: {getattr(cause, 'msg', cause)}"
        help = _json_hint(text[getattr(error, "pos", 0) :])
        raise _invalid(file, getattr(error, "lineno", 1), message, help) from None
    return Document(file, data, _Builder(_json_events(text, file), file).document().lines)


def word_hint(word: str) -> tuple[str, str] | None:
    """Returns a message and a fix if an unquoted word has full-width commas or curly quotes."""
    if not _WORD_BREAKS.search(word):
        return None
    message = f"{word!r:.60} is read as it stands: YAML knows no full-width comma or curly quote"
    return message, 'separate entries with `,`, and quote with `"`'


def cut_text_problem(document: Document, place: Place, text: object) -> Problem | None:
    """Returns a fault if a `#` cuts unquoted text short. It is for text that often has one."""
    if not isinstance(text, UnquotedText):
        return None
    number = document.line(*place)
    line = document.source[number - 1] if number <= len(document.source) else ""
    if not text or re.search(rf"{re.escape(text[-30:])} #\S", line):
        after = f"ends at the `#`, after {text[-30:]!r}" if text else "is empty, or starts with `#`"
        return document.problem(place, f"this text {after}", "put it in quotes")
    return None


def nearest(word: str, known: Iterable[str]) -> str | None:
    """Returns the known word that someone who typed `word` probably meant."""
    return next(iter(difflib.get_close_matches(word[:100].lower(), list(known), n=1)), None)


def _yaml_events(raw: bytes, lines: list[str], file: str) -> Iterator[yaml.Event]:
    for event in yaml.parse(raw, Loader=_Loader):
        if (tag := getattr(event, "tag", None)) and tag not in _HARMLESS_TAGS:
            message = f"{tag!r:.60} would be read as a YAML tag"
            raise _invalid(file, _line(event), message, "quote text that starts with `!`")
        if "\0" in getattr(event, "value", ""):
            message = "this text holds a NUL character, which no database stores"
            raise _invalid(file, _line(event), message, "remove the `\\0`")
        is_unquoted = isinstance(event, yaml.ScalarEvent) and event.implicit[0]
        if is_unquoted and (hint := _unquoted_hint(event, lines)):
            raise _invalid(file, _line(event), *hint)
        yield event


def _json_events(text: str, file: str) -> Iterator[yaml.Event]:
    """Yields JSON as YAML events, because `json` has no line numbers and hides duplicate keys."""
    yield yaml.DocumentStartEvent()
    line = 0
    for token in _JSON_TOKEN.findall(text):
        mark = yaml.Mark(file, 0, line, 0, None, 0)
        if token == "\n":
            line += 1
        elif token == "[":
            yield yaml.SequenceStartEvent(None, None, True, mark)
        elif token == "{":
            yield yaml.MappingStartEvent(None, None, True, mark)
        elif token in "]}":
            yield yaml.CollectionEndEvent()
        else:
            value = json.loads(token)
            if (isinstance(value, float) and not math.isfinite(value)) or (
                isinstance(value, str) and _SURROGATE.search(value)
            ):
                help = "give a finite number, or text of whole characters"
                raise _invalid(file, line + 1, f"{token:.40} is not a JSON value", help)
            yield yaml.ScalarEvent(None, None, (False, True), str(value), mark)


def _check_size(raw: bytes, file: str) -> None:
    if len(raw) > limits.DOCUMENT_BYTES:
        raise _invalid(
            file, 1, f"the file is over {limits.DOCUMENT_BYTES >> 20} MiB", "make it smaller"
        )


def _not_utf8(raw: bytes, position: int, file: str) -> InvalidFile:
    line = raw.count(b"\n", 0, position) + 1
    message = "this is not UTF-8 text, or it holds a control character"
    return _invalid(file, line, message, "save the file as UTF-8, with no control characters")


def _invalid(file: str, line: int, message: str, help: str) -> InvalidFile:
    return InvalidFile(Problem(file, line, message, help))


class _Builder:
    """Builds data from parser events, so that limits apply before aliases are expanded."""

    def __init__(self, events: Iterator[Any], file: str) -> None:
        self._events = events
        self._file = file
        self._lines: dict[Place, int] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0

    def document(self) -> Document:
        data = None
        for event in self._events:
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            value = self._value(next(self._events), ())
            if value == "":
                continue
            if data is not None:
                raise self._refuse(event, "a second YAML document starts here", "remove the `---`")
            data = value
        return Document(self._file, {} if data is None else data, self._lines)

    def _value(self, event: Any, place: Place) -> Any:
        is_alias = isinstance(event, yaml.AliasEvent)
        aliased = self._alias(event) if is_alias else None
        if len(place) + _depth(aliased) > limits.DOCUMENT_DEPTH:
            raise self._refuse(
                event, f"nested more than {limits.DOCUMENT_DEPTH} levels deep", "flatten it"
            )
        self._lines.setdefault(place, _line(event))
        if is_alias:
            return aliased
        before = self._size
        self._add_size(event, 1)
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            self._add_size(event, len(event.value) // 32)
            value = UnquotedText(event.value) if event.implicit[0] else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, (*place, i)) for i, item in enumerate(self._children())]
        else:
            value = self._mapping(place)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - before)
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            message = f"the alias *{event.anchor} has no anchor"
            raise self._refuse(event, message, "quote text that starts with `*`")
        value, size = self._anchors[event.anchor]
        self._add_size(event, size)
        return value

    def _mapping(self, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for event in self._children():
            if not isinstance(event, yaml.ScalarEvent):
                raise self._refuse(event, "a key must be text", "quote text that starts with `{`")
            if event.implicit[0] and event.value[:1].isspace():
                message = f"this line is indented with U+{ord(event.value[0]):04X}"
                raise self._refuse(event, message, "indent with ordinary spaces")
            self._add_size(event, len(event.value) // 32)
            if event.value in own:
                first = self._lines[(*place, event.value)]
                message = f"duplicate key {event.value!r}, first given on line {first}"
                raise self._refuse(event, message, "keep one of the two")
            self._lines[(*place, event.value)] = _line(event)
            own[event.value] = self._value(next(self._events), (*place, event.value))
        bases = own["<<"] if isinstance(own.get("<<"), list) else [own.get("<<")]
        if not bases or not all(isinstance(base, dict) for base in bases):
            return own
        del own["<<"]
        return dict(ChainMap(own, *bases))

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _add_size(self, event: Any, size: int) -> None:
        self._size += size
        if self._size > limits.DOCUMENT_VALUES:
            message = f"the file expands to more than {limits.DOCUMENT_VALUES:,} values"
            raise self._refuse(event, message, "use fewer values, and no alias of aliases")

    def _refuse(self, event: Any, message: str, help: str) -> InvalidFile:
        return _invalid(self._file, _line(event), message, help)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _depth(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def _yaml_hint(lines: Sequence[str], stops: Iterable[int]) -> tuple[int, str] | None:
    """Returns the line and a fix for a known mistake on or just before the parser's stop."""
    for index in (stop - back for stop in stops for back in (0, 1)):
        for pattern, help in _YAML_SLIPS.items():
            if 0 <= index < len(lines) and re.match(pattern, lines[index]):
                return index + 1, help
    return None


def _json_hint(rest: str) -> str:
    """Returns a fix, chosen by the text at which the JSON parser stopped."""
    found = (help for pattern, help in _JSON_SLIPS.items() if re.match(pattern, rest))
    return next(found, "put a comma between entries, and close every bracket and quote")


def _unquoted_hint(event: Any, lines: Sequence[str]) -> tuple[str, str] | None:
    """Returns a message and a fix if valid YAML is unlikely to be what its author meant."""
    start, end = event.start_mark, event.end_mark
    if " " not in event.value or end.line >= len(lines):
        return None
    if _NUMBER_SIGN.match(lines[end.line], end.column):
        return f"YAML ends this text at the `#`, after {event.value[-30:]!r}", "put it in quotes"
    below = (line.lstrip() for line in lines[start.line + 1 : end.line + 1])
    has_list_entries = any(line.startswith("- ") for line in below)
    if has_list_entries and lines[start.line][: start.column].strip() == "-":
        return f"{event.value!r:.60} is read as one entry", "indent every `-` of a list alike"
    return None
