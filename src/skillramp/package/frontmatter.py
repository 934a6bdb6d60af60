"""SKILL.md, read leniently: only a quarter of published ones pass the reference validator."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from skillramp.errors import InvalidFile, Problem
from skillramp.package.documents import Document, read_text, read_yaml
from skillramp.package.names import slug
from skillramp.package.scalars import is_null

_BLOCK = re.compile(r"\A(\s*)---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_UNQUOTED = re.compile(r"^([\w-]+):[ \t]+([^\s\"'|>].*(?:\n[ \t]+\S.*)*)$", re.MULTILINE)
_VERSION = re.compile(r"v?(\d{1,6})(?:\.(\d{1,6}))?(?:\.(\d{1,6})(-[0-9A-Za-z.-]+)?(?:\+.*)?)?")


@dataclass(frozen=True)
class SkillMd:
    manifest: Document  # the name, description and version: all that is acted on
    foreign: dict[str, str]
    body: str


def read_skill_md(raw: bytes, file: str) -> SkillMd:
    text = read_text(raw, file)
    block = _BLOCK.match(text)
    if block is None:
        return SkillMd(Document(file, {}), {}, text)
    front = _parse("\n" * (block[1].count("\n") + 1) + block[2], file)
    if not isinstance(front.data, dict):
        help = "write `name:` and `description:` between the `---` lines"
        raise InvalidFile(Problem(file, 2, "the front matter is not a mapping", help))
    lines = {(str(place[0]).lower(),): n for place, n in front.lines.items() if len(place) == 1}
    written = {name.lower(): value for name, value in front.data.items() if not is_null(value)}
    own = {name: written.pop(name) for name in ("name", "description") if name in written}
    if isinstance(own.get("name"), str) and (name := slug(own["name"])) != own["name"]:
        own |= {"title": own["name"], "name": name}
    metadata = written.get("metadata")
    if isinstance(metadata, dict) and (version := _version(metadata.get("version"))):
        own["version"], lines[("version",)] = version, front.line("metadata", "version")
    elif version := _version(written.get("version")):
        own["version"] = version
    foreign = {name: _as_text(value) for name, value in written.items()}
    body = text[block.end() :].lstrip("\n")
    return SkillMd(Document(file, own, dict(lines.items())), foreign, body)


def _parse(front: str, file: str) -> Document:
    try:
        return read_yaml(front.encode(), file)
    except InvalidFile:
        # `description: Use when: ...` is not YAML, but agents accept it.
        return read_yaml(_UNQUOTED.sub(_quote, front).encode(), file)


def _quote(line: re.Match[str]) -> str:
    with suppress(InvalidFile):
        read_yaml(line[0].encode(), "")
        return line[0]
    text = json.dumps(" ".join(line[2].split()), ensure_ascii=False)
    return f"{line[1]}: {text}" + "\n" * line[2].count("\n")


def _version(written: Any) -> str | None:
    """Version 1.0 is 1.0.0. A commit hash is no version at all."""
    parts = _VERSION.fullmatch(written.strip()) if isinstance(written, str) else None
    if parts is None:
        return None
    return ".".join(str(int(part or 0)) for part in parts.group(1, 2, 3)) + (parts[4] or "")


def _as_text(value: Any) -> str:
    return str(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
