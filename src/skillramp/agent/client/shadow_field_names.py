"""Tells the names of a result's fields, which a shadow may report, from keys that are data."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from skillramp.agent.client.result_differences import (
    FILES,
    STATUS,
    places,
)
from skillramp.core.result_paths import ResultPath, write_path

MIN_SESSIONS = 3
MAX_TRACKED_PATHS = 5000
_NAME = re.compile(r"[^\W\d][\w-]{0,63}")


@dataclass
class _Sightings:
    results: int = 0
    sessions: set[str] = field(default_factory=set)


class FieldNames:
    """A key may leave the host if `returns` declares it, or if it recurs across sessions.

    To recur, it must look like a name, have been seen in three sessions, and have been in most
    of the results that had the object around it.
    """

    def __init__(self) -> None:
        self._declared: set[str] = set()
        self._seen: dict[ResultPath, _Sightings] = {}

    def declare(self, schema: Any) -> None:
        """Notes every name that a `returns` schema has under `properties` or `required`."""
        if isinstance(schema, dict):
            for keyword in ("properties", "required"):
                if isinstance(names := schema.get(keyword), dict | list):
                    self._declared.update(name for name in names if isinstance(name, str))
            schema = list(schema.values())
        for part in schema if isinstance(schema, list) else ():
            self.declare(part)

    def observe(self, data: Any, session: str) -> None:
        for path in sorted({path for path, _ in places(data)}, key=len):
            if path in self._seen or len(self._seen) < MAX_TRACKED_PATHS:
                seen = self._seen.setdefault(path, _Sightings())
                seen.results += 1
                if len(seen.sessions) < MIN_SESSIONS:
                    seen.sessions.add(session)

    def write(self, paths: Collection[ResultPath]) -> list[str]:
        """Returns the paths as text, with `*` in place of each key that may be data."""
        return sorted({write_path(self._masked(path)) for path in paths})

    def _masked(self, path: ResultPath) -> ResultPath:
        if path in (STATUS, FILES):
            return path
        return tuple(
            key if key is None or key in self._declared or self._recurs(path[:end]) else "*"
            for end, key in enumerate(path, 1)
        )

    def _recurs(self, path: ResultPath) -> bool:
        seen, parent = self._seen.get(path), self._seen.get(path[:-1])
        if not (seen and parent and _NAME.fullmatch(path[-1] or "")):
            return False
        return len(seen.sessions) >= MIN_SESSIONS and 2 * seen.results > parent.results
