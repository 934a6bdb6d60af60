"""A skill's files and manifest together. Loading one never runs its code."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from skillramp.core.errors import InvalidFile, Problem
from skillramp.core.formats.documents import Document, Place, read_yaml
from skillramp.core.skill import archive
from skillramp.core.skill.aliases import ENTRY_FILES, normalize_keys
from skillramp.core.skill.cases import CASES_FILE, Case, read_cases
from skillramp.core.skill.layout import MANIFEST_FILES, SKILL_MD, BadFiles, domain_of
from skillramp.core.skill.manifest import Manifest, read_manifest
from skillramp.core.skill.names import slug
from skillramp.core.skill.skill_md import SkillMd, read_skill_md

# Most SKILL.md files state no version.
UNVERSIONED = "0.1.0"
PROMPT_FILE = "prompt.md"


@dataclass(frozen=True)
class Package:
    folder: str  # as messages show it: skills/commerce/query_order
    files: Mapping[str, bytes]
    executable: frozenset[str]
    manifest: Manifest
    sources: tuple[Document, ...]  # skill.yaml, then SKILL.md: whichever exist

    def find(self, *names: str) -> str | None:
        return find(self.files, *names)

    @cached_property
    def content(self) -> dict[str, bytes]:
        """The files that are released. A change to any of them needs a higher version."""
        readme = None if self.find(SKILL_MD) else self.find("README.md")
        return {
            path: raw
            for path, raw in self.files.items()
            if path != readme and not path.startswith("tests/")
        }

    @cached_property
    def archive(self) -> bytes:
        return archive.pack(self.content, self.executable)

    @cached_property
    def digest(self) -> str:
        return archive.digest_of(self.archive)

    def is_content_of(self, stored: bytes) -> bool:
        """Whether an archive holds exactly this release, even if it was packed in another way."""
        files, executable = archive.unpack(stored, self.manifest.name)
        return files == self.content and executable == self.executable & files.keys()

    @property
    def entry(self) -> str | None:
        """The Python file that a script starts from."""
        return self.find(*ENTRY_FILES)

    @property
    def readme(self) -> str:
        path = self.find("README.md")
        return self.files[path].decode("utf-8-sig", "replace") if path else ""

    @property
    def instructions(self) -> str:
        """The body of SKILL.md."""
        return self.skill_md.body if self.skill_md else ""

    @cached_property
    def skill_md(self) -> SkillMd | None:
        path = self.find(SKILL_MD)
        return read_skill_md(self.files[path], f"{self.folder}/{path}") if path else None

    def cases(self) -> list[Case]:
        path = self.find(CASES_FILE)
        return read_cases(self.files[path], f"{self.folder}/{path}") if path else []

    def problem(self, *place: str | int, message: str, help: str) -> Problem:
        """Returns a problem located at a manifest key, in whichever file sets that key."""
        giving = (source for source in self.sources if place and place[0] in source.data)
        return next(giving, self.sources[0]).problem(place, message, help)


def load_package(
    folder: str, files: Mapping[str, bytes], executable: frozenset[str] = frozenset()
) -> Package:
    sources: list[Document] = []
    defaults: dict[str, str] = {}
    foreign: dict[str, str] = {}
    manifests = sorted(path for path in files if path.lower() in MANIFEST_FILES)
    if len(manifests) > 1:
        message = f"there are two manifests, {' and '.join(manifests[:2])}"
        raise BadFiles(Problem(f"{folder}/{manifests[1]}", 1, message, "keep only skill.yaml"))
    if manifests:
        sources.append(_read_skill_yaml(files[manifests[0]], f"{folder}/{manifests[0]}"))
    if path := find(files, SKILL_MD):
        skill_md = read_skill_md(files[path], f"{folder}/{path}")
        if not sources and not skill_md.manifest.data:
            help = "start the file with `---`, `name:`, `description:` and `---`"
            raise InvalidFile(Problem(f"{folder}/{path}", 1, "there is no front matter", help))
        sources.append(skill_md.manifest)
        foreign = skill_md.foreign
        defaults = {
            "name": slug(folder.rpartition("/")[2]),
            "version": UNVERSIONED,
            "type": "instructions",
        }
    if not sources:
        raise BadFiles(Problem(folder, 1, "there is no skill.yaml or SKILL.md", "add one"))
    given = defaults | sources[-1].data | sources[0].data
    merged = _MergedManifest(sources[0].file, given, dict(sources[0].lines), tuple(sources))
    manifest = Manifest.from_json(read_manifest(merged))
    manifest = replace(manifest, domain=domain_of(folder), foreign=foreign)
    return Package(folder, files, executable, manifest, tuple(sources))


def find(files: Mapping[str, bytes], *names: str) -> str | None:
    """Returns the path of the first of these files that exists, ignoring letter case."""
    for name in names:
        if name in files:
            return name
        if found := next((path for path in files if path.lower() == name.lower()), None):
            return found
    return None


def missing_file(package: Package) -> Problem | None:
    """Returns a problem if the file that this type of skill needs to run is missing."""
    needed = {"script": ENTRY_FILES, "prompt": (PROMPT_FILE,), "instructions": ("SKILL.md",)}
    names = needed.get(package.manifest.type)
    if names is None or package.find(*names):
        return None
    message = f"a skill of type {package.manifest.type} needs {names[0]}"
    return package.problem("type", message=message, help=f"add {names[0]}, or change `type`")


@dataclass(frozen=True)
class _MergedManifest(Document):
    """skill.yaml merged over SKILL.md. A problem is reported in the file that sets the key."""

    sources: tuple[Document, ...] = ()

    def problem(self, place: Place, message: str, help: str) -> Problem:
        if place and place[0] not in self.sources[0].data and len(self.sources) > 1:
            return self.sources[1].problem(place, message, help)
        return super().problem(place, message, help)


def _read_skill_yaml(raw: bytes, file: str) -> Document:
    document = read_yaml(raw, file)
    if not isinstance(document.data, dict):
        help = "write `name:`, `version:` and `description:`, with a space after each colon"
        raise InvalidFile(Problem(file, 1, "the manifest is not a mapping of keys to values", help))
    return normalize_keys(document)
