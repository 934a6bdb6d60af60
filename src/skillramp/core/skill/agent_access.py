"""Finds what a skill makes a coding agent execute, or allows it to do without asking."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from skillramp.core.skill.agent_skill import agent_skill
from skillramp.core.skill.layout import SKILL_MD
from skillramp.core.skill.package import Package

Kind = Literal["shell", "hooks", "plugin", "tools"]

# Claude Code runs !`command`, and a code block that opens with ```!, as it loads the skill.
_SHELL = re.compile(r"```!([\s\S]*?)(?:```|\Z)|(?<![\w`$])!`([^`]+)`")
_PLUGIN_FOLDERS = (".claude-plugin/", "hooks/")
_TOOL = re.compile(r"[^\s,(]+(?:\([^)]*\)?)?")


@dataclass(frozen=True)
class AgentAccess:
    """One such thing. Two are equal if the agent would do the same, wherever they are written."""

    kind: Kind
    detail: str  # the command, the hooks as JSON, the plugin's file, or the tool
    file: str = field(compare=False)  # in the skill's folder
    line: int = field(default=1, compare=False)
    digest: str = ""  # of a plugin's file, so that an edited one counts as new

    @property
    def declaration(self) -> str:
        """The word in the manifest's `access.agent` that covers it."""
        return "hooks" if self.kind == "plugin" else self.kind


def agent_access(package: Package) -> list[AgentAccess]:
    found = [*_shell_commands(package), *_front_matter(package), *_plugin_files(package)]
    return list(dict.fromkeys(found))


def _shell_commands(package: Package) -> Iterator[AgentAccess]:
    """Reads the SKILL.md as it is installed, which `install` may generate from the manifest."""
    own = package.find(SKILL_MD)
    lines: dict[str, int] = {}
    line, position = 1, 0
    text = package.files[own].decode(errors="replace") if own else ""
    for found in _SHELL.finditer(text):
        line, position = line + text.count("\n", position, found.start()), found.start()
        lines.setdefault(_command(found), line)
    manifest_file = package.sources[0].file.rpartition("/")[2]
    for found in _SHELL.finditer(agent_skill(package).files["SKILL.md"].decode(errors="replace")):
        command = _command(found)
        file = own if own and command in lines else manifest_file
        yield AgentAccess("shell", command, file, lines.get(command, 1))


def _command(found: re.Match[str]) -> str:
    return (found[1] or found[2] or "").replace("\r\n", "\n").strip()


def _front_matter(package: Package) -> Iterator[AgentAccess]:
    file, keys = package.find(SKILL_MD) or "", package.manifest.foreign
    if keys.get("hooks", "") not in ("", "{}", "[]"):
        yield AgentAccess("hooks", keys["hooks"], file, package.sources[-1].line("hooks"))
    tools = keys.get("allowed-tools", "")
    with suppress(ValueError, TypeError, RecursionError):
        tools = " ".join(json.loads(tools))  # a YAML list is kept as JSON text
    for tool in _TOOL.findall(tools):
        yield AgentAccess("tools", tool, file, package.sources[-1].line("allowed-tools"))


def _plugin_files(package: Package) -> Iterator[AgentAccess]:
    for path, raw in package.content.items():
        if path.lower().startswith(_PLUGIN_FOLDERS):
            yield AgentAccess("plugin", path, path, digest=hashlib.sha256(raw).hexdigest())
