"""Reads SKILL.md leniently: only a quarter of published ones pass the reference validator."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from semver import Version

from skillramp.core.errors import InvalidFile, Problem
from skillramp.core.formats.coerce import is_null
from skillramp.core.formats.documents import Document, Place, read_text, read_yaml
from skillramp.core.skill.names import slug

_BLOCK = re.compile(r"\A(\s*)---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_OPENED = re.compile(r"\s*---[ \t]*\n\s*[\w-]+:")
# A key and its value, with the deeper lines that continue it.
_ENTRY = re.compile(r"^( *)([\w-]+):[ \t]+(\S.*(?:\n\1[ \t]+\S.*)*)$", re.MULTILINE)
_DESCRIPTION = re.compile(
    r"^()(description):(?:[ \t]*\n)?[ \t]+(\S.*(?:\n[ \t]+\S.*)*)$", re.MULTILINE
)
_VERSION = re.compile(r"v?(\d{1,6})(?:\.(\d{1,6}))?(?:\.(\d{1,6})(-[0-9A-Za-z.-]+)?(?:\+.*)?)?")


@dataclass(frozen=True)
class SkillMd:
    manifest: Document  # only the name, description and version
    foreign: dict[str, str]  # the other keys of the front matter, as text
    body: str
    front_matter: dict[str, Any]  # all of it, as the author wrote it
    is_valid_yaml: bool = True


def read_skill_md(raw: bytes, file: str) -> SkillMd:
    text = read_text(raw, file)
    block = _BLOCK.match(text)
    if block is None and _OPENED.match(text):
        help = "end it with a line of `---`"
        raise InvalidFile(Problem(file, 1, "the front matter is never closed", help))
    if block is None:
        return SkillMd(Document(file, {}), {}, text, {})
    yaml_text = "\n" * (block[1].count("\n") + 1) + block[2]
    valid = _parse_as_written(yaml_text, file)
    front = valid or _parse_leniently(yaml_text, file)
    if not isinstance(front.data, dict):
        help = "write `name:` and `description:` between the `---` lines"
        raise InvalidFile(Problem(file, 2, "the front matter is not a mapping", help))
    lines: dict[Place, int] = {}
    for name in front.data:
        if lines.setdefault((name.lower(),), front.line(name)) != front.line(name):
            help = "keep one of its two spellings"
            raise InvalidFile(front.problem((name,), f"duplicate key {name!r}", help))
    written = {name.lower(): value for name, value in front.data.items() if not is_null(value)}
    own = {name: written.pop(name) for name in ("name", "description") if name in written}
    if isinstance(title := own.get("name"), str) and (name := slug(title) or title) != title:
        own |= {"title": title[:200], "name": name}
    metadata = written.get("metadata")
    if isinstance(metadata, dict) and (version := _version(metadata.get("version"))):
        own["version"], lines[("version",)] = version, front.line("metadata", "version")
    elif version := _version(written.get("version")):
        own["version"] = version
    foreign = {name: _as_text(value) for name, value in written.items()}
    body = text[block.end() :].lstrip("\n")
    return SkillMd(Document(file, own, lines), foreign, body, front.data, valid is not None)


def _parse_as_written(front: str, file: str) -> Document | None:
    with suppress(InvalidFile):
        document = read_yaml(front.encode(), file)
        if not isinstance(document.data, dict) or _is_text(document.data.get("description", "")):
            return document
    return None


def _parse_leniently(front: str, file: str) -> Document:
    """Accepts the invalid `description: Use when: ...`, as some agents do."""
    front = _DESCRIPTION.sub(lambda entry: _quoted(entry, _is_text), front, count=1)
    front = _ENTRY.sub(lambda entry: _quoted(entry, lambda value: True), front, count=200)
    return read_yaml(front.encode(), file)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _quoted(entry: re.Match[str], fits: Callable[[Any], bool]) -> str:
    """Returns the entry unchanged if it parses as wanted, and otherwise with its value quoted."""
    indent, name, value = entry.groups()
    with suppress(InvalidFile):
        if fits(read_yaml(entry[0].encode(), "").data[name]):
            return entry[0]
    text = json.dumps(" ".join(value.split()), ensure_ascii=False)
    return f"{indent}{name}: {text}" + "\n" * entry[0].count("\n")


def _version(written: Any) -> str | None:
    """Returns a three-part version (1.0 becomes 1.0.0), or None for text such as a commit hash."""
    parts = _VERSION.fullmatch(written.strip()) if isinstance(written, str) else None
    if parts is None:
        return None
    version = ".".join(str(int(part or 0)) for part in parts.group(1, 2, 3)) + (parts[4] or "")
    return version if Version.is_valid(version) else None


def _as_text(value: Any) -> str:
    return str(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
