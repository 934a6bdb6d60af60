"""Edits to an imported skill's files that keep the rest of their text as it is."""

import re
from collections.abc import Mapping

import yaml

from skillramp.formats.documents import read_text
from skillramp.package.aliases import KEYS
from skillramp.package.package import find

CHANGELOG_FILE = "CHANGELOG.md"

_FIRST_VERSION_HEADING = re.compile(rb"^(#{1,6}) [^\n]*[0-9]+\.[0-9]+", re.MULTILINE)


def dump_keys(keys: Mapping[str, str]) -> str:
    return yaml.safe_dump(dict(keys), sort_keys=False, allow_unicode=True) if keys else ""


def set_keys(raw: bytes, keys: Mapping[str, str]) -> bytes:
    """Sets `keys` in a manifest. Block-style YAML keeps its comments and its order."""
    documents = yaml.compose_all(raw, yaml.SafeLoader)
    top = next((node for node in documents if isinstance(node, yaml.MappingNode)), None)
    is_utf16 = b"\0" in raw
    if top and (top.flow_style or top.start_mark.column or is_utf16):
        top.flow_style = False
        raw = yaml.serialize(top, allow_unicode=True, encoding="utf-8")
    text = re.sub(r"\n(\.\.\.|---)\s*\Z", "", read_text(raw, "")).removesuffix("\n") + "\n"
    for key, value in keys.items():
        aliases = [alias.replace("_", "[_-]") for alias, meant in KEYS.items() if meant == key]
        entry = rf"(?im)^[\"']?({'|'.join([key, *aliases])})[\"']? *:.*\n( +.*\n)*"
        found = re.search(entry, text)
        place = found.start() if found and found[1] == key else None
        text = re.sub(entry, "", text)
        place = len(text) if place is None else place
        text = text[:place] + dump_keys({key: value}) + text[place:]
    return text.lstrip("\n").encode()


def add_changelog_entry(files: dict[str, bytes], version: str, text: str) -> None:
    """Adds an entry to the skill's CHANGELOG.md, above the first heading that names a version."""
    path = find(files, CHANGELOG_FILE) or CHANGELOG_FILE
    raw = files.get(path, b"# Changelog\n")
    newline = b"\r\n" if b"\r\n" in raw else b"\n"
    first = _FIRST_VERSION_HEADING.search(raw.replace(b"\xef\xbb\xbf", b"\n\n\n", 1))
    level = first[1].decode() if first else "##"
    entry = f"{level} {version}\n\n{text}\n".encode().replace(b"\n", newline)
    if first:
        files[path] = raw[: first.start()] + entry + newline + raw[first.start() :]
    else:
        files[path] = raw.rstrip() + newline * 2 + entry
