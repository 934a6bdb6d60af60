"""Copies existing skills into a marketplace, and adds the manifest keys that they need."""

import posixpath
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

from skillramp.authoring.changelog_entries import add_changelog_entry
from skillramp.authoring.ignore_rules import stop_ignoring
from skillramp.authoring.import_source import Collection, is_licence, relative
from skillramp.authoring.skill_files import (
    NameTaken,
    SkillWriter,
    dump_keys,
    set_keys,
)
from skillramp.core.errors import InvalidFile, NotFound, Problem, Refused
from skillramp.core.formats.documents import nearest
from skillramp.core.skill import layout
from skillramp.core.skill.agent_skill import agent_skill
from skillramp.core.skill.changelog import changelog_entry
from skillramp.core.skill.names import describe_folder_name, folder_name, key, slug
from skillramp.core.skill.outside_paths import missing_paths
from skillramp.core.skill.package import UNVERSIONED, Package, find, load_package, missing_file
from skillramp.core.skill.skill_md import read_skill_md
from skillramp.core.skill.upstream import UPSTREAM_FILE


@dataclass
class ImportResult:
    imported: list[Package] = field(default_factory=list)
    # Each of these gives a reason for a path in the source.
    skipped: dict[str, str] = field(default_factory=dict)  # skills that were not imported
    links: dict[str, str] = field(default_factory=dict)  # links that lead to no skill here
    duplicates: dict[str, str] = field(default_factory=dict)  # links to a skill that is here
    warnings: list[str] = field(default_factory=list)
    name_clashes: list[str] = field(default_factory=list)


def import_skills(
    root: Path,
    source: Collection,
    keys: Mapping[str, str],
    only: Sequence[str] = (),
    renames: Mapping[str, str] | None = None,
) -> ImportResult:
    """Imports the source's skills, and sets `keys` (tier and owner) in each manifest.

    `only` and the keys of `renames` name skills by their name or by their path in the source.
    """
    writer, result = SkillWriter(root), ImportResult()
    if not source.skills and not source.links:
        inside = "" if source.origin.path == "." else f"{source.origin.path} of "
        raise Refused(f"there is no SKILL.md or skill.yaml in {inside}{source.origin.source}")
    names = {folder: skill_name(source, folder) for folder in source.skills if only or renames}
    new_names = {_the_one(source, names, old): new for old, new in (renames or {}).items()}
    if only:
        folders = {*new_names, *(each for wanted in only for each in _matching(names, wanted))}
    else:
        folders = {*new_names, *_outermost(source)}
    imported: dict[str, Package] = {}  # by folder in the source
    # The first skill with a name wins. Hidden folders such as .claude usually hold copies.
    for folder in sorted(folders, key=lambda folder: ("/." in folder, folder)):
        if not only and _is_duplicate(source, folder):
            result.duplicates[relative(folder)] = _not_followed_skill(source, folder)
            continue
        own_keys = {**keys, "name": new_names[folder]} if folder in new_names else keys
        try:
            package = _adapt(source, folder, writer, own_keys)
            writer.add(package.folder, package.files, package.executable)
        except (Refused, OSError, UnicodeError) as error:
            result.skipped[relative(folder)] = _skip_reason(error, source, folder)
            if isinstance(error, NameTaken):
                result.name_clashes.append(relative(folder))
            continue
        imported[folder] = package
        for inner in set(_inside(folder, source.skills)) - folders:
            reason = f"it is inside another skill, so its files are part of {package.folder}"
            result.skipped[relative(inner)] = f"{reason}; `--only` imports it on its own"
    result.imported = list(imported.values())
    result.warnings += _warnings(source, imported, writer.earlier)
    written = (f"{each.folder}/{path}" for each in result.imported for path in each.files)
    result.warnings += stop_ignoring(root, written)
    if not only:
        _explain_the_rest(source, folders, result)
    if count := sum(not any(map(is_licence, each.files)) for each in result.imported):
        advice = "check that you may use them"
        result.warnings.append(f"no licence file was found for {count} of them: {advice}")
    return result


def skill_name(source: Collection, folder: str) -> str:
    """Returns the name that a skill has in the source, or its folder's if it does not load."""
    try:
        return load_package(folder, source.read(folder)[0]).manifest.name
    except (Refused, OSError, UnicodeError):
        return slug(folder.rpartition("/")[2])


def _matching(names: Mapping[str, str], wanted: str) -> list[str]:
    """Returns the folders whose path is `wanted`, or else whose skill or folder has that name."""
    by_name = [folder for folder, name in names.items() if key(name) == key(slug(wanted))]
    found = (
        [folder for folder in names if "/" in wanted and _is_at(folder, wanted)]
        or by_name
        or [folder for folder in names if key(folder.rpartition("/")[2]) == key(wanted)]
    )
    if not found:
        meant = nearest(wanted, names.values())
        hint = f"; did you mean {meant!r}?" if meant else ""
        raise NotFound(f"the source has no skill with the name or path {wanted!r:.80}{hint}")
    return found


def _is_at(folder: str, path: str) -> bool:
    return relative(folder) == posixpath.normpath(path)


def _the_one(source: Collection, names: Mapping[str, str], wanted: str) -> str:
    exact = [folder for folder in names if _is_at(folder, wanted)]
    first, *others = exact or _matching(names, wanted)
    if others:
        paths = ", ".join(map(relative, [first, *others]))
        raise Refused(f"several skills are called {wanted}: give one of the paths {paths}")
    return first


def _outermost(source: Collection) -> list[str]:
    marked = set(source.skills)
    return [folder for folder in source.skills if marked.isdisjoint(layout.parents(folder))]


def _inside(folder: str, paths: Iterable[str]) -> list[str]:
    return [path for path in paths if path.startswith(f"{folder}/")]


def _adapt(
    source: Collection, folder: str, writer: SkillWriter, keys: Mapping[str, str]
) -> Package:
    """Returns the skill with the files and the folder that it will have in the marketplace."""
    files, executable = source.files(folder)
    if (manifest := find(files, *layout.MANIFEST_FILES)) is None:
        files["skill.yaml"] = _manifest_for_skill_md(folder, files, keys)
    else:
        stated = load_package(folder, files).manifest
        if changes := {key: value for key, value in keys.items() if getattr(stated, key) != value}:
            files[manifest] = set_keys(files[manifest], changes)
    package = load_package(folder, files)
    if problem := missing_file(package):
        raise InvalidFile(problem)
    name = package.manifest.name
    if not layout.is_safe_path(name):
        raise Refused(f"the name {name!a} cannot be a folder's name")
    record = source.record(folder, skill_name(source, folder) if "name" in keys else name)
    files[UPSTREAM_FILE] = record.encode()
    if keys.get("tier", "L1") != "L1" and not changelog_entry(package):
        add_changelog_entry(files, package.manifest.version, f"Imported from {record.source}.")
    layout.check_files(folder, {path: len(content) for path, content in files.items()})
    places = [f"{layout.SKILLS}/{domain}{name}" for domain in (_domain(folder), "", "imported/")]
    place = next(filter(writer.has_room, places), places[0])
    return replace(package, folder=place, files=files, executable=executable)


def _domain(folder: str) -> str:
    """Returns the nearest enclosing folder that is neither hidden nor called `skills`."""
    around = folder.split("/")[1:-1]
    named = [slug(part) for part in around if part.lower() != layout.SKILLS and part[0] != "."]
    return f"{named[-1]}/" if named and named[-1] else ""


def _manifest_for_skill_md(
    folder: str, files: Mapping[str, bytes], keys: Mapping[str, str]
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
    return dump_keys({"type": "instructions", **lacking, **keys}).encode()


def _first_paragraph(markdown: str) -> str:
    tokens = MarkdownIt().parse(markdown[:20_000])
    texts = (text.content for opening, text in pairwise(tokens) if opening.type == "paragraph_open")
    return textwrap.shorten(next(texts, ""), 1024, placeholder=" ...")


def _warnings(
    source: Collection, imported: Mapping[str, Package], earlier: Sequence[Package]
) -> Iterable[str]:
    """Yields each warning once, with the skills that it is about."""
    beside = {folder_name(each.manifest.name): each for each in (*earlier, *imported.values())}
    about: dict[str, list[str]] = {}
    for folder, package in imported.items():
        for text in (
            *_remarks(source, folder, package),
            *_lacking(source, folder, package, beside),
        ):
            about.setdefault(text, []).append(package.folder)
    for text, folders in about.items():
        if len(folders) == 1:
            yield f"{folders[0]}: {text}"
        else:
            yield f"{len(folders):,} skills: {text} ({', '.join(folders)})"


def _lacking(
    source: Collection, folder: str, package: Package, beside: Mapping[str, Package]
) -> Iterable[str]:
    """Names the files outside the skill. To bring one would mean changing its author's text."""
    paths = [
        f"{each.written} ({each.file}:{each.line})"
        for each in missing_paths(package, beside)
        if each.certainty != "possible" or source.has(f"{folder}/{each.target}")
    ]
    if paths:
        yield f"once it is installed, it cannot reach what lies outside it: {', '.join(paths)}"


def _remarks(source: Collection, folder: str, package: Package) -> Iterable[str]:
    if package.find(layout.SKILL_MD) and "description" not in package.sources[-1].data:
        yield "SKILL.md has no description: check that in skill.yaml"
    if why := agent_skill(package).why_changed:
        yield f"agents will get a changed SKILL.md, because {'; '.join(why)}"
    if surprise := describe_folder_name(name := package.manifest.name):
        yield f"{surprise}. To choose its name, import it with --rename {name}=NEW_NAME"
    if ignored := [path.removeprefix(f"{folder}/") for path in _inside(folder, source.ignored)]:
        more = f" and {len(ignored) - 3:,} more" if len(ignored) > 3 else ""
        yield f"left out what Git ignores there: {', '.join(ignored[:3])}{more}"
    if _inside(folder, source.uncommitted):
        yield "it has uncommitted changes, which an update treats as your own edits"


def _explain_the_rest(source: Collection, folders: set[str], result: ImportResult) -> None:
    """Adds what lies outside the imported folders, and could have been a skill."""
    for path, target in source.links.items():
        if folders.isdisjoint(layout.parents(path)):
            kind = result.duplicates if _leads_to_a_skill(source, path) else result.links
            kind[relative(path)] = _not_followed("it", target)
    for folder in layout.skill_folders(source.ignored):
        if folders.isdisjoint([*layout.parents(folder), folder]):
            result.skipped[relative(folder)] = "Git ignores it; import that folder itself to get it"


def _linked_marker(source: Collection, folder: str) -> str | None:
    """Returns the path of the folder's SKILL.md or manifest, if that is a symlink."""
    names = ("SKILL.md", layout.SKILL_MD, *layout.MANIFEST_FILES)
    return next((f"{folder}/{name}" for name in names if f"{folder}/{name}" in source.links), None)


def _is_duplicate(source: Collection, folder: str) -> bool:
    """Returns whether the folder holds nothing but links to another skill of the source."""
    if _linked_marker(source, folder) is None:
        return False
    paths = _inside(folder, source.paths)
    return all(path in source.links and _leads_to_a_skill(source, path) for path in paths)


def _leads_to_a_skill(source: Collection, link: str) -> bool:
    target = posixpath.normpath(posixpath.join(posixpath.dirname(link), source.links[link]))
    around = {target, *layout.parents(target)}
    related = (each for each in source.skills if each in around or each.startswith(f"{target}/"))
    return any(_linked_marker(source, folder) is None for folder in related)


def _not_followed_skill(source: Collection, folder: str) -> str:
    link = str(_linked_marker(source, folder))
    return _not_followed(link.rpartition("/")[2], source.links[link])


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
