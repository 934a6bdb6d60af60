"""Changes the version that a skill states, and no other byte of its files where that can be done.

People write a manifest in many ways, and front matter need not even be valid YAML. So each edit is
a guess on the text, and the first after which the skill loads as it should is taken.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from skillramp.authoring.skill_files import set_keys
from skillramp.core.errors import InvalidFile
from skillramp.core.skill.layout import MANIFEST_FILES, SKILL_MD
from skillramp.core.skill.package import Package, load_package

_STATED = re.compile(
    rb"""(?<![\w-])version["']?[ \t]*:\s*(?:[&!]\S+\s+)*(?:[|>]-?\s+)?["']?[ ]*v?([0-9][\w.+-]*)""",
    re.IGNORECASE,
)
_FRONT_MATTER = re.compile(rb"---[ \t]*(\r?\n)(.*?)^---[ \t]*\r?$", re.DOTALL | re.MULTILINE)
_METADATA = re.compile(
    rb"^metadata:[ \t]*(?:#.*)?\r?\n(?=(?:[ \t]*(?:#.*)?\r?\n)*( *))", re.IGNORECASE | re.MULTILINE
)


def with_version(package: Package, version: str) -> dict[str, bytes]:
    """Returns the skill's files with this version, or raises `InvalidFile`."""
    files = dict(package.files)
    for path, raw in _edits(package, version):
        if _gives(package, files | {path: raw}, version):
            return _with_front_matter_in_step(package, files | {path: raw}, version)
    message, help = "the version cannot be changed as it is written", f"set it to {version} by hand"
    raise InvalidFile(package.problem("version", message=message, help=help))


def _edits(package: Package, version: str) -> Iterator[tuple[str, bytes]]:
    manifest, skill_md = package.find(*MANIFEST_FILES), package.find(SKILL_MD)
    for path in filter(None, (manifest, skill_md)):
        yield from ((path, raw) for raw in _replacements(package.files[path], version))
    if skill_md and not manifest:
        yield from ((skill_md, raw) for raw in _additions(package.files[skill_md], version))
    path = manifest or MANIFEST_FILES[0]
    yield path, set_keys(package.files.get(path, b""), {"version": version})


def _replacements(raw: bytes, version: str, old: str | None = None) -> Iterator[bytes]:
    for found in list(_STATED.finditer(raw))[:50]:
        if old is None or old in (found[1].decode(), f"{found[1].decode()}.0"):
            yield raw[: found.start(1)] + version.encode() + raw[found.end(1) :]


def _additions(raw: bytes, version: str) -> Iterator[bytes]:
    """Yields a SKILL.md with `metadata.version`, which is where its format keeps a version."""
    if front := _FRONT_MATTER.search(raw):
        line, end = f'version: "{version}"'.encode() + front[1], front.end(2)
        if found := _METADATA.search(raw, front.start(2), end):
            yield raw[: found.end()] + (found[1] or b"  ") + line + raw[found.end() :]
        yield raw[:end] + b"metadata:" + front[1] + b"  " + line + raw[end:]


def _with_front_matter_in_step(
    package: Package, files: dict[str, bytes], version: str
) -> dict[str, bytes]:
    """Also changes the old version where the front matter repeats it, though that is not read."""
    if package.skill_md and (path := package.find(SKILL_MD)):
        for _ in ("version", "metadata.version"):
            before = _skill_md(package, files)
            for raw in _replacements(files[path], version, package.manifest.version):
                edited = files | {path: raw}
                if _gives(package, edited, version) and before != _skill_md(package, edited):
                    files = edited
                    break
    return files


def _skill_md(package: Package, files: dict[str, bytes]) -> object:
    return load_package(package.folder, files).skill_md


def _gives(package: Package, files: dict[str, bytes], version: str) -> bool:
    """Returns whether the files are the same skill as before, apart from having this version."""
    with suppress(InvalidFile):
        new = load_package(package.folder, files)
        wanted = replace(package.manifest, version=version, foreign=new.manifest.foreign)
        return (new.manifest, _text_of(new)) == (wanted, _text_of(package))
    return False


def _text_of(package: Package) -> tuple[str, dict[str, object]]:
    """Returns what SKILL.md says besides the version."""
    front = package.skill_md.front_matter if package.skill_md else {}
    keys = {name.lower(): value for name, value in front.items() if name.lower() != "version"}
    if isinstance(metadata := keys.pop("metadata", None), dict):
        keys |= {f"metadata.{name}": value for name, value in metadata.items() if name != "version"}
    return package.instructions, keys
