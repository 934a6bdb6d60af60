"""Converts a release of any type to an Agent Skills folder.

An author's SKILL.md keeps its bytes, unless agents could not use it so. It is then changed as
little as that takes. A skill without one gets one that is generated from its manifest.

Lock files hold the digest of what this writes, so changing its bytes needs a new folder format.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import yaml

from skillramp.core import limits
from skillramp.core.errors import InvalidFile
from skillramp.core.formats.coerce import is_null
from skillramp.core.formats.documents import UnquotedText, top_mapping
from skillramp.core.skill.layout import MANIFEST_FILES, SKILL_MD
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import VERSION_FILE, folder_name
from skillramp.core.skill.package import Package
from skillramp.core.skill.skill_md import SkillMd, read_skill_md

NEEDS_STEPS = "It calls skills that must be installed beside it:"

_OPTIONAL_KEYS = ("license", "compatibility", "allowed-tools")
_NOT_TEXT = re.compile(r"(?i:true|false|null|yes|no|on|off)|~|[-+]?[0-9]+(\.[0-9]+)?")
_NEEDS_NO_QUOTES = re.compile(r"(?!(true|false|null|yes|no|on|off|y|n)$)[a-z]([-_]?[a-z0-9])*")
# What YAML forbids or reads as a line break, and the `---` at which some readers stop.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]|(?<=--)-")
_FRONT_MATTER = re.compile(
    r"\s*---[ \t]*(?:\r\n?|\n)(.*?)(?<=[\r\n])---[ \t]*(?:\r\n?|\n|\Z)", re.DOTALL
)
_PLAINLY_FENCED = re.compile(rb"---\r?\n(?:.*\n)*?---(?:\r?\n|\Z)")
# Readers differ on these, so one of them might see a key that review did not.
_UNUSUAL_LINE_BREAK = re.compile("\r(?!\n)|[\x85\u2028\u2029]")

_HOW_TO_RUN = """\
## How to run it

This skill is a program, which the `skillramp` command runs. Do not run its files directly.

    skillramp -C FOLDER run {name} --json --params {params}

FOLDER is the folder of this file, such as `.agents/skills/{folder}`.
The answer has `status`, `data`, `error_code` and `error_message`. On `needs_input`, ask the user
the question in `error_message`, and run it again.

## Parameters

    {parameters}
"""


@dataclass(frozen=True)
class AgentSkill:
    name: str
    description: str
    author: str
    files: Mapping[str, bytes]
    executable: frozenset[str]
    why_changed: tuple[str, ...] = ()  # why its SKILL.md differs from the one that its author wrote


def agent_skill(package: Package) -> AgentSkill:
    manifest = package.manifest
    skill = _convert(package, {"metadata": {"version": str(manifest.version)}})
    files = {path: raw for path, raw in skill.files.items() if path != VERSION_FILE}
    if not (package.skill_md and (path := package.find(SKILL_MD))):
        return replace(skill, files=files, executable=skill.executable & files.keys())
    raw, skill_md = package.files[path], package.skill_md
    description = skill.description
    if (own := skill_md.manifest.data.get("description")) and _is_same(own, manifest.description):
        description = _truncate(own, limits.SKILL_DESCRIPTION_CHARS)
    wanted = {"name": skill.name, "description": description}
    if why := _obstacles(raw, skill_md, wanted):
        raw = _with_front_matter(raw.decode("utf-8-sig"), skill_md, wanted).encode()
    if manifest.type != "instructions":
        why.append("the skill is a program, so a section on how to run it is added")
        raw = raw.rstrip() + f"\n\n{_how_to_run(manifest)}".encode()
    files |= {"SKILL.md": raw, VERSION_FILE: f"{manifest.version}\n".encode()}
    return replace(skill, description=description.strip(), files=files, why_changed=tuple(why))


def _is_same(written: Any, text: str) -> bool:
    return isinstance(written, str) and written.split() == text.split()


def _obstacles(raw: bytes, skill_md: SkillMd, wanted: Mapping[str, str]) -> list[str]:
    """Returns what keeps some agent from reading an author's SKILL.md as this skill."""
    if not (block := _FRONT_MATTER.match(text := raw.decode("utf-8-sig"))):
        return ["it has no front matter"]
    why = []
    if raw.startswith(b"\xef\xbb\xbf"):
        why.append("it starts with a byte order mark")
    if not _PLAINLY_FENCED.fullmatch(text[: block.end()].encode()):
        why.append("its front matter does not begin the file, between two lines of only `---`")
    if not skill_md.is_valid_yaml or _UNUSUAL_LINE_BREAK.search(block[1]):
        why.append("its front matter is not YAML that every agent reads")
    for name in _differing(skill_md, wanted):
        written = skill_md.front_matter.get(name)
        if not written or is_null(written):
            why.append(f"it has no `{name}`")
        elif written == wanted[name]:
            why.append(f"its `{name}` needs quotes to be text")
        elif name == "name":
            why.append("its `name` must be that of its folder")
        elif wanted[name] == _truncate(str(written), limits.SKILL_DESCRIPTION_CHARS):
            why.append(f"its `description` is over {limits.SKILL_DESCRIPTION_CHARS:,} characters")
        else:
            why.append("skill.yaml replaces its `description`")
    return why


def _differing(skill_md: SkillMd, wanted: Mapping[str, str]) -> list[str]:
    written = {name: skill_md.front_matter.get(name) for name in wanted}
    return [
        name
        for name, value in written.items()
        if value != wanted[name] or (isinstance(value, UnquotedText) and _NOT_TEXT.fullmatch(value))
    ]


def _with_front_matter(text: str, skill_md: SkillMd, wanted: Mapping[str, str]) -> str:
    """Sets the name and description in place. Only if that is not enough are all keys rewritten."""
    block = _FRONT_MATTER.match(text)
    front, body = (block[1].replace("\r\n", "\n"), text[block.end() :]) if block else ("", text)
    changing = _differing(skill_md, wanted)
    for name in ("description", "name"):
        if name in changing or (name == "description" and not skill_md.is_valid_yaml):
            entry = re.search(rf"(?im)^[\"']?{name}[\"']? *:.*\n(?:\n*[ \t].*\n)*", front)
            start, end = entry.span() if entry else (0, 0)
            front = front[:start] + _yaml({name: wanted[name]}) + front[end:]
    others = {
        key: value for key, value in skill_md.front_matter.items() if key.lower() not in wanted
    }
    if not _reads_as(front, keys := {**wanted, **others}):
        front = _yaml(keys)
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    return f"---\n{front}---\n".replace("\n", newline) + body


def _reads_as(front: str, keys: Mapping[str, Any]) -> bool:
    with suppress(InvalidFile):
        found = read_skill_md(f"---\n{front}---\n".encode(), "")
        is_plain = found.is_valid_yaml and not _UNUSUAL_LINE_BREAK.search(front)
        return is_plain and found.front_matter == keys
    return False


def format_2_files(package: Package) -> Mapping[str, bytes]:
    """Returns the files of folder format 2, so that a stored folder is recognised as unedited."""
    return _convert(package, _format_2_keys(package)).files


def format_1_files(package: Package) -> Mapping[str, bytes]:
    """Returns the files of folder format 1, so that a stored folder is recognised as unedited."""
    return _convert(package, _format_1_keys(package.manifest)).files


def _convert(package: Package, others: dict[str, Any]) -> AgentSkill:
    """Returns the folder with a generated SKILL.md, which has these keys after its first two."""
    manifest = package.manifest
    name = folder_name(manifest.name)
    unless = f" Not for: {manifest.not_for}" if manifest.not_for else ""
    description = _truncate(manifest.description + unless, limits.SKILL_DESCRIPTION_CHARS)
    front = {"name": name, "description": description} | others
    body = package.instructions or f"# {manifest.name}\n\n{manifest.description}{unless}\n"
    files = {path: raw for path, raw in package.content.items() if path.lower() != SKILL_MD}
    if manifest.type != "instructions":
        body = f"{body.rstrip()}\n\n{_how_to_run(manifest)}"
        if "type" not in package.sources[0].data and (path := package.find(*MANIFEST_FILES)):
            files[path] = _with_type(files[path], manifest.type)
    files["SKILL.md"] = f"---\n{_yaml(front)}---\n\n{body}".encode()
    author = manifest.author or manifest.owner or "unknown"
    return AgentSkill(name, description, author, files, package.executable & files.keys())


def _format_2_keys(package: Package) -> dict[str, Any]:
    """Returns the author's front matter after the name and description, with the version added."""
    written = package.skill_md.front_matter if package.skill_md else {}
    own = {name: value for name, value in written.items() if value and not is_null(value)}
    # With this order, both formats give the same bytes for a skill that loses nothing in either.
    keys = {name: own[name] for name in _OPTIONAL_KEYS if name in own}
    metadata = {}
    for name, value in own.items():
        if name.lower() == "metadata":
            metadata = value if isinstance(value, dict) else {}
        elif name.lower() not in ("name", "description"):
            keys[name] = value
    return keys | {"metadata": metadata | {"version": str(package.manifest.version)}}


def _format_1_keys(manifest: Manifest) -> dict[str, Any]:
    """Returns the format's optional keys, with the author's other keys under `metadata`."""
    rest = dict(manifest.foreign)
    kept = {n: rest.pop(n) for n in _OPTIONAL_KEYS if n in rest}
    if "compatibility" in kept:
        kept["compatibility"] = _truncate(kept["compatibility"], 500)
    if tools := _parsed(kept.get("allowed-tools"), list):
        kept["allowed-tools"] = " ".join(map(str, tools))
    written = _parsed(rest.pop("metadata", None), dict) or {}
    metadata = {
        name[:100]: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in (rest | written).items()
    }
    return kept | {"metadata": metadata | {"version": manifest.version}}


def _parsed(text: str | None, kind: type) -> Any:
    """Returns the list or mapping that `Manifest.foreign` holds as JSON text, or None."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text or ""), kind):
            return value
    return None


def _truncate(text: str, limit: int) -> str:
    """Truncates text to a number of UTF-16 units, which is how JavaScript clients count."""
    units = text.encode("utf-16-le")
    if len(units) <= 2 * limit:
        return text
    return units[: 2 * (limit - 1)].decode("utf-16-le", "ignore") + "…"


def _yaml(data: dict[str, Any] | list[Any], indent: str = "") -> str:
    """Writes front matter by hand, because the reference validator rejects what PyYAML writes."""
    text = ""
    for name, value in data.items() if isinstance(data, dict) else enumerate(data):
        text += f"{indent}-" if isinstance(name, int) else f"{indent}{_scalar(name)}:"
        if isinstance(value, UnquotedText) and (is_null(value) or _NOT_TEXT.fullmatch(value)):
            text += f" {value or 'null'}\n"
        elif isinstance(value, str):
            text += f" {_scalar(value)}\n"
        else:
            text += f"\n{_yaml(value, indent + '  ')}" if value else f" {json.dumps(value)}\n"
    return text


def _scalar(text: str) -> str:
    if len(text) <= 64 and _NEEDS_NO_QUOTES.fullmatch(text):
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)


def _how_to_run(manifest: Manifest) -> str:
    fields = manifest.parameters["properties"].items()
    examples = {name: field["example"] for name, field in fields if "example" in field}
    sample = json.dumps(manifest.sample_call or examples, ensure_ascii=False, sort_keys=True)
    schema = json.dumps(manifest.parameters, ensure_ascii=False, indent=2, sort_keys=True)
    text = _HOW_TO_RUN.format(
        name=manifest.name,
        folder=folder_name(manifest.name),
        params="'" + sample.replace("'", "\\u0027") + "'",
        parameters=schema.replace("\n", "\n    "),
    )
    if others := dict.fromkeys(step["skill"] for step in manifest.steps):
        text += f"\n{NEEDS_STEPS} {', '.join(others)}.\n"
    if not manifest.safe_to_repeat:
        text += "\nIt may change things. After a timeout, check before you run it again.\n"
    return text


def _with_type(raw: bytes, kind: str) -> bytes:
    """Adds `type` to a manifest: next to a SKILL.md it would default to `instructions`."""
    root = top_mapping(raw)
    assert root, "a manifest that loads is a mapping"
    root.value.append(tuple(yaml.ScalarNode("tag:yaml.org,2002:str", t) for t in ("type", kind)))
    written: bytes = yaml.serialize(root, encoding="utf-8", allow_unicode=True, width=1 << 20)
    return written
