"""Finds the places at which two results differ."""

from collections.abc import Iterator
from typing import Any

from skillramp.package.result import Result
from skillramp.snapshot.shadow import ResultPath

STATUS: ResultPath = ("(status)",)
FILES: ResultPath = ("(files)",)


def differences(old: Result, new: Result) -> set[ResultPath]:
    """Returns where `new` differs from `old`. A field that only `new` has is no difference."""
    if (old.status, old.error_code) != (new.status, new.error_code):
        return {STATUS}
    found = set(_walk(old.data, new.data, ()))
    if any(new.files.get(name) != content for name, content in old.files.items()):
        found.add(FILES)
    return found


def _walk(old: Any, new: Any, path: ResultPath) -> Iterator[ResultPath]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            yield from _walk(value, new[name], (*path, name)) if name in new else [(*path, name)]
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):  # Items would then be compared with the wrong partners.
            yield (*path, None)
        else:
            for pair in zip(old, new, strict=True):
                yield from _walk(*pair, (*path, None))
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield path
