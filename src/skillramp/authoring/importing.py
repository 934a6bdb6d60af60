"""Copies existing skills into a marketplace, and adds the manifest keys that they need."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import yaml
from markdown_it import MarkdownIt

from skillramp.authoring.import_source import Collection, is_licence, open_collection
from skillramp.authoring.skill_writer import NameTaken, SkillWriter
from skillramp.errors import InvalidFile, Problem, Refused
from skillramp.formats.documents import read_text
from skillramp.package import layout
from skillramp.package.aliases import KEYS
from skillramp.package.names import slug
from skillramp.package.package import UNVERSIONED, Package, find, load_package, missing_file
from skillramp.package.skill_md import read_skill_md


@dataclass
class ImportResult:
    imported: list[Package] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # a reason for each path in the source
    already_here: int = 0

    @property
    def undescribed(self) -> list[Package]:
        """Returns the imported skills whose SKILL.md has no description."""
        return [
            each
            for each in self.imported
            if each.find(layout.SKILL_MD) and "description" not in each.sources[-1].data
        ]

    @property
    def unlicensed(self) -> list[Package]:
        return [each for each in self.imported if not any(map(is_licence, each.files))]


def import_skills(root: Path, where: str, keys: Mapping[str, str]) -> ImportResult:
    """Imports the skills at `where`, and sets `keys` (tier and owner) in each manifest."""
    writer, result = SkillWriter(root), ImportResult()
    with open_collection(where, root) as source:
        # `skill_folders` never treats skills/ as a skill, but a source may have that name.
        is_single_skill = any(layout.marks_a_skill(path.partition("/")[2]) for path in source.paths)
        folders = {source.name} if is_single_skill else set(layout.skill_folders(source.paths))
        if not folders and not source.links:
            raise Refused(f"there is no SKILL.md or skill.yaml in {source.origin or where}")
        # The first skill with a name wins. Hidden folders such as .claude usually hold copies.
        for folder in sorted(folders, key=lambda folder: ("/." in folder, folder)):
            try:
                package = _adapt(source, folder, writer, keys)
                writer.add(package.folder, package.files, package.executable)
                result.imported.append(package)
            except (Refused, OSError, UnicodeError) as error:
                result.already_here += isinstance(error, NameTaken)
                result.skipped[folder.partition("/")[2] or "."] = _skip_reason(
                    error, source, folder
                )
        for path, target in source.links.items():
            if folders.isdisjoint(layout.parents(path)):
                result.skipped[path.partition("/")[2]] = _not_followed("it", target)
    return result


def _adapt(
    source: Collection, folder: str, writer: SkillWriter, keys: Mapping[str, str]
) -> Package:
    """Returns the skill with the files and the folder that it will have in the marketplace."""
    files, executable = source.files(folder)
    if not any(map(is_licence, files)):
        files |= source.licences(folder)
    if (manifest := find(files, *layout.MANIFEST_FILES)) is None:
        files["skill.yaml"] = _manifest_for_skill_md(folder, files, source.origin, keys)
    else:
        stated = load_package(folder, files).manifest
        if changes := {key: value for key, value in keys.items() if getattr(stated, key) != value}:
            files[manifest] = _with_keys(files[manifest], changes)
    layout.check_files(folder, {path: len(content) for path, content in files.items()})
    adapted = load_package(folder, files, executable)
    if problem := missing_file(adapted):
        raise InvalidFile(problem)
    name = adapted.manifest.name
    if not layout.is_safe_path(name):
        raise Refused(f"the name {name!a} cannot be a folder's name")
    places = [f"{layout.SKILLS}/{domain}{name}" for domain in (_domain(folder), "", "imported/")]
    return replace(adapted, folder=next(filter(writer.has_room, places), places[0]))


def _domain(folder: str) -> str:
    """Returns the nearest enclosing folder that is neither hidden nor called `skills`."""
    around = folder.split("/")[1:-1]
    named = [slug(part) for part in around if part.lower() != layout.SKILLS and part[0] != "."]
    return f"{named[-1]}/" if named and named[-1] else ""


def _manifest_for_skill_md(
    folder: str, files: Mapping[str, bytes], origin: str, keys: Mapping[str, str]
) -> bytes:
    """Returns a skill.yaml with only the keys that SKILL.md lacks, so the two cannot disagree."""
    path = str(find(files, layout.SKILL_MD))
    skill_md = read_skill_md(files[path], f"{folder}/{path}")
    stated = skill_md.manifest.data
    lacking = {} if "version" in stated else {"version": UNVERSIONED}
    if "description" not in stated:
        lacking["description"] = _first_paragraph(skill_md.body)
        if not lacking["description"]:
            message = "there is no front matter with a description, and no paragraph to use as one"
            raise InvalidFile(Problem(f"{folder}/{path}", 1, message, "say when to use the skill"))
    comment = f"# Imported from {' '.join(origin.split())}\n" if origin else ""
    return (comment + _dump({"type": "instructions", **lacking, **keys})).encode()


def _first_paragraph(markdown: str) -> str:
    tokens = MarkdownIt().parse(markdown[:20_000])
    texts = (text.content for opening, text in pairwise(tokens) if opening.type == "paragraph_open")
    return textwrap.shorten(next(texts, ""), 1024, placeholder=" ...")


def _with_keys(raw: bytes, keys: Mapping[str, str]) -> bytes:
    """Sets `keys` in a manifest. Block-style YAML keeps its comments and its order."""
    names = [*keys, *(other for other, own in KEYS.items() if own in keys)]
    top = next(n for n in yaml.compose_all(raw, yaml.SafeLoader) if isinstance(n, yaml.MappingNode))
    is_utf16 = b"\0" in raw
    if top.flow_style or top.start_mark.column or is_utf16:
        top.flow_style = False
        raw = yaml.serialize(top, allow_unicode=True, encoding="utf-8")
    pattern = "|".join(name.replace("_", "[_-]") for name in names)
    rest = re.sub(rf"(?im)^[\"']?({pattern})[\"']? *:.*\n?( +.*\n?)*", "", read_text(raw, ""))
    rest = re.sub(r"\n(\.\.\.|---)\s*\Z", "", rest)
    return (rest.removesuffix("\n") + "\n" + _dump(keys)).encode()


def _dump(keys: Mapping[str, str]) -> str:
    return yaml.safe_dump(dict(keys), sort_keys=False, allow_unicode=True)


def _skip_reason(error: Exception, source: Collection, folder: str) -> str:
    if not isinstance(error, InvalidFile):
        return str(error)
    problem = error.problems[0]
    file = problem.file.removeprefix(f"{folder}/")
    if problem.file in source.links:
        return _not_followed(file, source.links[problem.file])
    place = "" if problem.file == folder else f"{file}:{problem.line}: "
    return f"{place}{problem.message}; {problem.help}"


def _not_followed(what: str, target: str) -> str:
    return f"{what} is a symlink or submodule, which import never follows; it leads to {target}"
