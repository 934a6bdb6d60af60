"""Finds the paths in a skill's text that lead out of its folder, to files that no release has."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote

from skillramp.core.skill.layout import SKILLS, parents
from skillramp.core.skill.names import folder_name
from skillramp.core.skill.package import Package

PLUGIN_FILE = ".claude-plugin/plugin.json"

_PLUGIN_ROOT = "CLAUDE_PLUGIN_ROOT"
_PATH = re.compile(
    rf"(?:(?P<plugin>\$\{{?{_PLUGIN_ROOT}\}}?\"?/)"
    r"|(?P<skill>\$\{?CLAUDE_SKILL_DIR\}?\"?/|\{baseDir\}/)(?=\.\./)"
    r"|(?:(?P<other>(?<=[)}\"]/))|(?<![A-Za-z0-9_./]))(?=(?:\./)?\.\./))"
    r"(?P<path>[\w.@%+/-]{1,300})"
)
_BEFORE_A_LINK = re.compile(r"(\]\(<?|^ {0,3}\[[^\]]+\]: *|\b(href|src)=\")$")
_FENCE = re.compile(r"\s*(?:```|~~~)[`~]*\s*(\w*)")
_SHELL_OR_TEXT = ("", "bash", "console", "markdown", "md", "sh", "shell", "text", "zsh")


@dataclass(frozen=True)
class OutsidePath:
    """Text cannot always tell a file that the skill needs from one in its user's project.

    A link or a path from the plugin's root is `certain`. A file's name in prose or in a command is
    `likely`. The rest, such as an import in sample code, is only `possible`.
    """

    file: str
    line: int
    written: str
    target: str  # from the skill's folder, or else from the plugin's
    needs_plugin: bool
    certainty: Literal["certain", "likely", "possible"]


def outside_paths(files: Mapping[str, bytes]) -> Iterator[OutsidePath]:
    """Yields each path once for each file that names it."""
    is_plugin = PLUGIN_FILE in files  # an agent then takes the skill's folder as the plugin's root
    for file, raw in files.items():
        if b"\0" not in raw and (b"../" in raw or _PLUGIN_ROOT.encode() in raw):
            firsts: dict[str, OutsidePath] = {}
            for each in _paths_in(file, raw.decode(errors="replace"), is_plugin):
                first = firsts.get(each.written)
                if first is None or each.certainty < first.certainty:  # the surer comes first
                    firsts[each.written] = each
            yield from firsts.values()


def missing_paths(package: Package, others: Mapping[str, Package]) -> Iterator[OutsidePath]:
    """Yields the paths that lead to no other skill's file either. `others` is by folder name."""
    installed = f"{SKILLS}/{folder_name(package.manifest.name)}"
    for each in outside_paths(package.content):
        top, _, rest = posixpath.normpath(f"{installed}/{each.target}").partition("/")
        name, _, path = rest.partition("/")
        other = None if each.needs_plugin or top != SKILLS else others.get(name)
        files = {"SKILL.md", *other.content} if other else set()
        if not (path in files or any(path in ("", *parents(file)) for file in files)):
            yield each


def _paths_in(file: str, text: str, is_plugin: bool) -> Iterator[OutsidePath]:
    is_markdown = file.lower().endswith(".md")
    language = None  # of the code block that is open
    for number, line in enumerate(text.split("\n"), 1):
        if fence := _FENCE.match(line):
            language = fence[1].lower() if language is None else None
        for found in _PATH.finditer(line):
            path = re.sub(r"(?<=[^./])\.+$", "", found["path"])  # without a sentence's full stop
            written = found[0].removesuffix(found["path"]) + path
            start = "" if found["plugin"] or found["skill"] else posixpath.dirname(file)
            target = posixpath.normpath(posixpath.join(start, unquote(path)))
            needs_plugin = bool(found["plugin"]) and not is_plugin
            if not (needs_plugin or target.startswith("../")):
                continue
            before = line[max(0, found.start() - 200) : found.start()]
            is_read = is_markdown and found["other"] is None
            is_link = _BEFORE_A_LINK.search(before) or path.endswith("/SKILL.md")
            is_file = "." in posixpath.basename(target)
            certainty: Literal["certain", "likely", "possible"] = "possible"
            if found["plugin"] or found["skill"] or (is_read and is_link and language is None):
                certainty = "certain"
            elif is_read and is_file and language in (None, *_SHELL_OR_TEXT):
                certainty = "likely"
            yield OutsidePath(file, number, written, target, needs_plugin, certainty)
