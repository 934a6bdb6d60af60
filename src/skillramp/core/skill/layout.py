"""Decides which folders are skills, which files belong to them, and how large they may be."""

from collections.abc import Iterable, Mapping

from skillramp.core import limits
from skillramp.core.errors import InvalidFile, Problem

SKILLS = "skills"

MANIFEST_FILES = ("skill.yaml", "skill.yml")
SKILL_MD = "skill.md"
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_IGNORED = _CACHES | {".git", ".venv", ".DS_Store"}


def is_ignored(path: str) -> bool:
    """Whether a path is a tool's cache or the like, which is never part of a skill."""
    return not _IGNORED.isdisjoint(path.split("/"))


def marks_a_skill(file_name: str) -> bool:
    return file_name.lower() in (*MANIFEST_FILES, SKILL_MD)


def skill_folders(paths: Iterable[str]) -> list[str]:
    """Returns the skill folders among these paths. A nested skill is part of the outer one."""
    split = (path.rpartition("/") for path in paths)
    marked = {folder for folder, _, name in split if marks_a_skill(name) and folder != SKILLS}
    return sorted(folder for folder in marked if marked.isdisjoint(parents(folder)))


def parents(path: str) -> list[str]:
    """Returns the folders that contain a path, outermost first."""
    return [path[:index] for index, letter in enumerate(path) if letter == "/"]


def domain_of(folder: str) -> str:
    parts = folder.split("/")
    return parts[1] if len(parts) > 2 and parts[0] == SKILLS else ""


def is_safe_path(path: str) -> bool:
    """Whether a file of this name stays inside its folder on every system."""
    return (
        path.isprintable()
        and "\\" not in path
        and path[1:2] != ":"
        and all(part not in ("", ".", "..") and part.lower() != ".git" for part in path.split("/"))
    )


class BadFiles(InvalidFile):
    """A package's files are invalid, as opposed to the contents of its manifest."""


def link_refused(path: str, kind: str = "symlink") -> BadFiles:
    help = "put the files themselves here: a release holds every byte that it needs"
    return BadFiles(Problem(path, 1, f"a {kind} cannot be part of a skill", help))


def check_files(folder: str, sizes: Mapping[str, int]) -> None:
    """Refuses a package by its names and sizes alone, before any of it is read."""
    help = "keep large data outside the skill, and fetch it when the skill runs"
    for path, size in sizes.items():
        if not is_safe_path(path):
            message = f"the file name {path!a} is not safe on every system"
            raise BadFiles(Problem(folder, 1, message, "rename the file"))
        if size > limits.SKILL_FILE_BYTES:
            message = (
                f"the file is too large: {size:,} bytes, over {limits.SKILL_FILE_BYTES >> 20} MiB"
            )
            raise BadFiles(Problem(f"{folder}/{path}", 1, message, help))
    if len(sizes) > limits.SKILL_FILES:
        message = f"the skill has {len(sizes):,} files, and the limit is {limits.SKILL_FILES}"
        raise BadFiles(Problem(folder, 1, message, help))
    if (total := sum(sizes.values())) > limits.SKILL_BYTES:
        message = f"the skill is too large: {total:,} bytes, over {limits.SKILL_BYTES >> 20} MiB"
        raise BadFiles(Problem(folder, 1, message, help))
