"""Adds a skill to a working tree, and edits its files without changing the rest of their text."""

import re
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

import yaml

from skillramp.core.errors import Refused
from skillramp.core.formats.documents import read_text
from skillramp.core.skill import layout
from skillramp.core.skill.aliases import KEYS
from skillramp.core.skill.archive import write_files
from skillramp.core.skill.names import key
from skillramp.core.skill.package import find
from skillramp.core.skill.worktree import read_worktree

CHANGELOG_FILE = "CHANGELOG.md"

_FIRST_VERSION_HEADING = re.compile(rb"^(#{1,6}) [^\n]*[0-9]+\.[0-9]+", re.MULTILINE)


class NameTaken(Refused):
    """The marketplace already has a skill with this name."""


class SkillWriter:
    def __init__(self, root: Path) -> None:
        self._root = root
        tree = read_worktree(root)
        self._by_name = {key(folder.rpartition("/")[2]): folder for folder in tree.broken}
        self._by_name |= {name: package.folder for name, package in tree.packages.items()}
        self._folders = {*tree.broken, *self._by_name.values()}

    def has_room(self, folder: str) -> bool:
        """Returns whether `folder` is free, and is not inside another skill's folder."""
        inside = not self._folders.isdisjoint([*layout.parents(folder), folder])
        return not inside and not (self._root / folder).exists()

    def add(
        self, folder: str, files: Mapping[str, bytes], executable: Collection[str] = ()
    ) -> None:
        name = folder.rpartition("/")[2]
        if holder := self._by_name.get(key(name)):
            raise NameTaken(f"the name {name} already belongs to {holder}")
        if not self.has_room(folder):
            raise Refused(f"{folder} already exists, or lies inside another skill")
        with tempfile.TemporaryDirectory(dir=self._root, prefix=".skillramp-") as scratch:
            write_files(Path(scratch, name), files, executable)
            (self._root / folder).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).rename(self._root / folder)
        self._by_name[key(name)] = folder
        self._folders.add(folder)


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
    for name, value in keys.items():
        aliases = [alias.replace("_", "[_-]") for alias, meant in KEYS.items() if meant == name]
        entry = rf"(?im)^[\"']?({'|'.join([name, *aliases])})[\"']? *:.*\n( +.*\n)*"
        found = re.search(entry, text)
        place = found.start() if found and found[1] == name else None
        text = re.sub(entry, "", text)
        place = len(text) if place is None else place
        text = text[:place] + dump_keys({name: value}) + text[place:]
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
