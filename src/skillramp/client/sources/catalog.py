"""Reads a catalog over HTTP, and falls back on its last known state in an outage."""

import json
import logging
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from skillramp.client import disk_cache
from skillramp.client.http import Api, Unreachable, WrongToken
from skillramp.client.sources.base import EMPTY_SNAPSHOT
from skillramp.client.spool import Spool
from skillramp.errors import NotFound, SkillrampError
from skillramp.package.archive import unpack
from skillramp.package.layout import SKILLS
from skillramp.package.package import Package, load_package
from skillramp.runtime.fork_safe_lock import Lock
from skillramp.snapshot.model import SkillState, Snapshot

log = logging.getLogger("skillramp")

PIN_TIMEOUT_S = 2
# After a request that got no answer, new sessions skip the catalog for this long.
BACKOFF_S = 10
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError)


class CatalogSource:
    def __init__(self, url: str, token: str | None, transport: Any = None) -> None:
        self.api = Api(url, token, transport)
        folder = disk_cache.folder_for(self.api)
        self._file = folder / "snapshot"
        self._spool = Spool(folder / "events", self.api)
        self._refreshing = Lock()
        self._error: str | None = None
        self._retry_at = 0.0
        self._etag = ""
        self._releases: dict[tuple[str, str], dict[str, Any]] = {}  # Cleared by each refresh.
        self.snapshot = EMPTY_SNAPSHOT
        with suppress(OSError, *_MALFORMED):
            self.snapshot = Snapshot.from_json(json.loads(disk_cache.read_with_digest(self._file)))
        try:
            self.refresh()
        except SkillrampError:
            self.api.close()
            raise

    def refresh(self) -> bool:
        with self._refreshing:
            try:
                self._fetch()
            except WrongToken as error:
                # A revoked token loses what it could see, here and in the cache.
                self.snapshot, self._etag, self._error = EMPTY_SNAPSHOT, "", str(error)
                self._file.unlink(missing_ok=True)
                raise
            except Unreachable as error:
                if self._error is None:
                    cached = self.snapshot is not EMPTY_SNAPSHOT
                    log.warning("%s; %s", error, "using the cache" if cached else "no skills yet")
                self._error, self._retry_at = str(error), time.monotonic() + BACKOFF_S
                return False
            self._error, self._retry_at, self._releases = None, 0, {}
            return True

    def _fetch(self) -> None:
        headers = {"If-None-Match": self._etag} if self._etag else {}
        try:
            response = self.api.request("GET", "snapshot", headers=headers, timeout=5)
            if response.status_code == 304:
                return
            self.snapshot = Snapshot.from_json(response.json())
        except (NotFound, *_MALFORMED):
            raise self.api.not_a_catalog() from None
        self._etag = response.headers.get("ETag", "")
        with suppress(OSError):
            disk_cache.write_with_digest(self._file, response.content)

    def why_absent(self, name: str) -> str | None:
        return self._error if self.snapshot is EMPTY_SNAPSHOT else None

    def pin(self, session_id: str, held: str | None) -> str | None:
        if time.monotonic() < self._retry_at:
            return None
        body = {"session": session_id} | ({"revision": held} if held else {})
        try:
            answer = self.api.json("POST", "sessions", json=body, timeout=PIN_TIMEOUT_S)
        except Unreachable:
            self._retry_at = time.monotonic() + BACKOFF_S
            return None
        except SkillrampError as error:
            log.warning("a session was not pinned: %s", error)
            return None
        return answer.get("revision")

    def digest(self, skill: SkillState, version: str) -> str:
        if version in skill.offers and version in (skill.active_version, skill.now.canary):
            return skill.offers[version].digest
        if (release := self._releases.get((skill.name, version))) is None:
            try:
                release = self.api.json("GET", "skills", skill.name, version)
            except Unreachable:
                if version in skill.offers and version not in skill.withdrawn:
                    return skill.offers[version].digest
                raise
            self._releases[skill.name, version] = release
        if release.get("yanked") is not None:
            raise SkillrampError(f"{version} was yanked: {release['yanked']}")
        if release.get("tier") == "L1" or release.get("version") != version:
            raise NotFound(f"{skill.name} has no release {version} that agents may run.")
        return str(release["digest"])

    def package(self, skill: SkillState, version: str, digest: str) -> Package:
        archive = disk_cache.archive(self.api, skill.name, version, digest)
        files, executable = unpack(archive, skill.name)
        package = load_package(f"{SKILLS}/{skill.name}", files, executable)
        return replace(package, manifest=replace(package.manifest, version=version))

    def report(self, event: dict[str, Any]) -> None:
        self._spool.add(event)

    def flush(self) -> bool:
        return self._spool.send()

    def close(self) -> None:
        self._spool.closed = True
        self._spool.save()
        if time.monotonic() >= self._retry_at:
            self._spool.send()
        else:
            self._spool.trim()
        self.api.close()
