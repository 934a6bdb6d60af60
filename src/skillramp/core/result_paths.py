"""A published shadow, and the paths that say where two results differ, as in `items[].price`."""

from collections.abc import Collection
from dataclasses import dataclass

# The keys that lead to a value. None stands for every item of a list.
ResultPath = tuple[str | None, ...]
_WHOLE = "(result)"


@dataclass(frozen=True)
class Shadow:
    """Asks hosts to repeat stable's calls with `version`, and to report how the two compare."""

    version: str
    ignore: tuple[str, ...] = ()


def outside(paths: Collection[ResultPath], excluded: Collection[ResultPath]) -> set[ResultPath]:
    """Returns the paths that are not at or below one of `excluded`, in which `*` is any key."""
    exact = set(excluded)
    patterns = [each for each in excluded if "*" in each]
    return {
        path
        for path in paths
        if not any(path[:length] in exact for length in range(len(path) + 1))
        and not any(_matches(path, pattern) for pattern in patterns)
    }


def _matches(path: ResultPath, pattern: ResultPath) -> bool:
    pairs = zip(path, pattern, strict=False)
    return len(path) >= len(pattern) and all(wanted in (key, "*") for key, wanted in pairs)


def parse_path(text: str) -> ResultPath:
    """Reads a path such as `items[].price`."""
    parts = text.removeprefix(_WHOLE).replace("[]", ".[]").split(".")
    return tuple(None if part == "[]" else part for part in parts if part)


def write_path(path: ResultPath) -> str:
    text = "".join("[]" if key is None else f".{key}" for key in path)
    return text.removeprefix(".") or _WHOLE
