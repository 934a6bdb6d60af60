"""Skill names and versions. Every hook loads this module, so it needs only the standard library."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable

FOLDER_FORMAT = 3
# An author's SKILL.md is installed as it was written, so this file beside it has the version.
VERSION_FILE = ".skillramp-version"

_FOR_TOOLS = re.compile(r"[A-Za-z0-9_-]{1,64}")


def key(name: str) -> str:
    """Returns the form in which names are compared, ignoring case and `-` against `_`."""
    return name.lower().replace("-", "_")


def slug(text: str) -> str:
    """Converts a title to a name: "Query Order" gives "query-order"."""
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", text).lower())
    return "-".join(words).strip("_-")


def folder_name(name: str) -> str:
    """Returns a valid folder name, such as `query-order`. A hash keeps other names distinct."""
    plain = key(name).replace("_", "-")
    if re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", plain):
        return plain
    words = "-".join(re.findall("[a-z0-9]+", plain[:50])) or "skill"
    return f"{words}-{hashlib.sha256(plain.encode(errors='replace')).hexdigest()[:8]}"


def describe_folder_name(name: str) -> str:
    """Returns a sentence if nobody would expect the name of this skill's folder, or else ""."""
    if (folder := folder_name(name)) == key(name).replace("_", "-"):
        return ""
    return (
        f"{name} is installed as {folder}, and coding agents know it by that name: they take "
        "only a-z and 0-9, with single hyphens between words"
    )


def for_tools(name: str, kind: str = "skill") -> str:
    """Returns the name, or a hash of it if model APIs would refuse it as a tool's name."""
    if _FOR_TOOLS.fullmatch(name):
        return name
    return f"{kind}_{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def newest_first(versions: Iterable[str]) -> list[str]:
    from semver import Version

    return sorted(versions, key=Version.parse, reverse=True)
