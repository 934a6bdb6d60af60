"""Adds a skill to a working tree, and edits its files without changing the rest of their text."""

import re
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

import yaml

from skillramp.core.atomic_replace import Staging
from skillramp.core.errors import Refused
from skillramp.core.formats.documents import read_text, top_mapping
from skillramp.core.skill import layout
from skillramp.core.skill.aliases import KEYS
from skillramp.core.skill.archive import write_files
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.core.skill.worktree import read_worktree


class NameTaken(Refused):
    """The marketplace already has a skill with this name."""


class SkillWriter:
    def __init__(self, root: Path) -> None:
        self._root = root
        tree = read_worktree(root)
        self._by_name = {key(folder.rpartition("/")[2]): folder for folder in tree.broken}
        self._by_name |= {name: package.folder for name, package in tree.packages.items()}
        self._folders = {*tree.broken, *self._by_name.values()}
        self.earlier = list(tree.packages.values())  # the skills that were there before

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
    top = top_mapping(raw)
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
    return encoded_like(raw, text.lstrip("\n"))


def encoded_like(raw: bytes, text: str) -> bytes:
    """Encodes text with the byte order mark and the line endings that `raw` has."""
    newline = "\r\n" if raw.count(b"\r\n") * 2 > raw.count(b"\n") else "\n"
    mark = "\ufeff" if raw.startswith(b"\xef\xbb\xbf") else ""
    return (mark + text.replace("\n", newline)).encode(errors="surrogateescape")


def replace_files(
    root: Path, package: Package, files: Mapping[str, bytes], executable: frozenset[str]
) -> None:
    """Replaces those of a skill's files that changed, all of them or none."""
    folder = root / package.folder
    with Staging() as staging:
        built = staging.beside(folder)
        for path in package.files.keys() - files.keys():
            staging.replace(folder / path, built / "absent")
        for path, raw in files.items():
            if (raw, path in executable) != (package.files.get(path), path in package.executable):
                write_files(built / "new", {path: raw}, executable)
                staging.replace(folder / path, built / "new" / path)
