"""Where a client's skills come from: a catalog, which may be down, or a working tree."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import msgspec

from skillramp.agent import cache
from skillramp.agent.client.shared_keys import CatalogKeys
from skillramp.agent.client.terms_cache import TermsCache
from skillramp.agent.http import Api, Incompatible, TimedOut, Unreachable, WrongToken, encode
from skillramp.agent.runtime.fork_safe_lock import ForkSafeLock
from skillramp.agent.spool import Finish, Spool
from skillramp.core import limits
from skillramp.core.errors import InvalidRequest, NotFound, SkillrampError
from skillramp.core.protocol.events import Event
from skillramp.core.protocol.sessions import SessionBatch, SessionRequest, SessionResponse
from skillramp.core.protocol.skills import ReleaseSummary, SnapshotQuery, Terms
from skillramp.core.routing.terms import terms_of
from skillramp.core.skill.archive import digest_of, unpack
from skillramp.core.skill.layout import SKILLS
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package, load_package
from skillramp.core.skill.worktree import Worktree, read_worktree, walk
from skillramp.core.snapshot import Period, PublishedRelease, SkillState, Snapshot, SnapshotChanges

T = TypeVar("T")

EMPTY_SNAPSHOT = Snapshot("", {}, {})


class SkillSource(Protocol):
    snapshot: Snapshot
    keys: CatalogKeys | None  # None if this process keeps its idempotency keys to itself

    @property
    def is_frozen(self) -> bool:
        """Whether the source has stopped answering, so that a caller should not wait for it."""

    @property
    def dropped_batches(self) -> int:
        """How many batches of events have been dropped for lack of room."""

    def why_absent(self, name: str) -> str | None:
        """Returns the error that keeps a skill out of the snapshot, if there is one."""

    def refresh(self) -> bool:
        """Updates the snapshot. Returns False if the source could not be reached."""

    def revision_of(self, session_id: str, held: str | None) -> str | None:
        """Returns the session's revision, or None in an outage. `held` was chosen offline."""

    def revisions_of(self, held: Mapping[str, str]) -> Mapping[str, str] | None:
        """Does `revision_of` for sessions that began offline. `held` has the revision of each."""

    def digest(self, skill: SkillState, version: str) -> str:
        """Returns the digest of a release that the caller asked for by version."""

    def package(self, skill: SkillState, version: str, digest: str) -> Package: ...

    def terms(self, digests: Collection[str]) -> Mapping[str, Terms]:
        """Returns the terms of these releases, by digest. In an outage, some may be missing."""

    def report(self, event: Event, finish: Finish | None = None) -> None: ...

    def add_draft(self, event: Event) -> None:
        """Notes what to report if this process is killed before it reports an event of this id."""

    def withdraw_draft(self, event_id: str) -> None: ...

    def flush(self) -> bool:
        """Sends the waiting events. Returns False if some are left."""

    def close(self) -> None: ...


log = logging.getLogger("skillramp")

# After a request that got no answer, new sessions skip the catalog for this long.
BACKOFF_S = 10
# After a read has timed out, calls skip the catalog for this long, or until a refresh gets through.
FROZEN_S = 60
# The cache names the schema that it was written with. Another release may have left out fields that
# this one knows, and fetching only the changes would never bring them.
_SCHEMA = digest_of(msgspec.json.encode(msgspec.json.schema(Snapshot)))


class CatalogSource:
    def __init__(
        self, url: str, token: str | None, transport: Any = None, *, local_keys: bool = False
    ) -> None:
        self.api = Api(url, token, transport)
        self.keys = None if local_keys else CatalogKeys(self.api)
        folder = cache.folder_for(self.api)
        self._file = folder / "snapshot"
        self._spool = Spool(folder / "events", self.api)
        self._terms = TermsCache(self.api, folder / "terms")
        self._refreshing = ForkSafeLock()
        self._error: str | None = None
        self._retry_at = self._frozen_until = 0.0
        self._etag = ""
        self._expiry_warning: str | None = None
        self._releases: dict[tuple[str, str], ReleaseSummary] = {}  # Cleared by each refresh.
        self.snapshot = EMPTY_SNAPSHOT
        self._has_every_field = False
        with suppress(OSError, ValueError, msgspec.DecodeError):
            cached = cache.read_with_digest(cache.newest_copy(self.api, self._file.name))
            self.snapshot = msgspec.json.decode(cached, type=Snapshot, strict=False)
            self._has_every_field = _SCHEMA.encode() in cached
        try:
            if self.refresh():
                self._spool.send_leftovers()
        except SkillrampError:
            self.api.close()
            raise

    @property
    def is_frozen(self) -> bool:
        return time.monotonic() < self._frozen_until

    @property
    def outage(self) -> str | None:
        """Why the last refresh failed, or None if the snapshot is current."""
        return self._error

    @property
    def dropped_batches(self) -> int:
        return self._spool.dropped_batches

    def refresh(self) -> bool:
        with self._refreshing:
            try:
                self._fetch()
            except WrongToken as error:
                # A revoked token loses what it could see, here and in the cache.
                self.snapshot, self._etag, self._error = EMPTY_SNAPSHOT, "", str(error)
                self._frozen_until = 0
                with suppress(OSError):
                    self._file.unlink(missing_ok=True)
                    self._file.touch(0o600)  # This hides the copy in a read-only cache.
                self._terms.forget()
                raise
            except Unreachable as error:
                if self._error is None or (
                    isinstance(error, Incompatible) and str(error) != self._error
                ):
                    cached = self.snapshot is not EMPTY_SNAPSHOT
                    log.warning("%s; %s", error, "using the cache" if cached else "no skills yet")
                self._error, self._retry_at = str(error), time.monotonic() + BACKOFF_S
                timed_out = isinstance(error, TimedOut)
                self._frozen_until = time.monotonic() + FROZEN_S if timed_out else 0
                return False
            self._error, self._releases = None, {}
            self._retry_at = self._frozen_until = 0
            # Its words change once a day, so a process that runs on says it that often.
            if (warning := self.api.expiry_warning()) and warning != self._expiry_warning:
                self._expiry_warning = warning
                log.warning("%s", warning)
            return True

    def _fetch(self) -> None:
        """Asks only for what has changed, and for the whole snapshot if that is not enough."""
        try:
            if not (self._has_every_field and self._update(self.snapshot.revision)):
                self._update("")
        except (NotFound, InvalidRequest):
            raise self.api.not_a_catalog() from None

    def _update(self, since: str) -> bool:
        etag = self._etag if since else ""
        response = self.api.request(
            "GET", "snapshot", send=SnapshotQuery(since), etag=etag, wait_s=limits.REFRESH_WAIT_S
        )
        if response.status_code == 304:
            return True
        new = self.api.decode(response, SnapshotChanges).applied_to(self.snapshot)
        if new is None:
            return False
        if new != self.snapshot or not self._has_every_field:
            self.snapshot = new
            with suppress(OSError):
                self.save_snapshot()
        self._etag, self._has_every_field = response.headers.get("ETag", ""), True
        return True

    def save_snapshot(self) -> None:
        cache.write_with_digest(self._file, encode(vars(self.snapshot) | {"schema": _SCHEMA}))

    def why_absent(self, name: str) -> str | None:
        return self._error if self.snapshot is EMPTY_SNAPSHOT else None

    def revision_of(self, session_id: str, held: str | None) -> str | None:
        request = SessionRequest(session=session_id, revision=held or None)
        ask = partial(self.api.call, "POST", "sessions", send=request, expect=SessionResponse)
        answer = self._store_sessions(lambda: ask(wait_s=limits.SESSION_WAIT_S), refused=None)
        return answer.revision if answer else None

    def revisions_of(self, held: Mapping[str, str]) -> Mapping[str, str] | None:
        request = SessionBatch(dict(held))
        ask = partial(self.api.call, "POST", "sessions", "batch", send=request, expect=SessionBatch)
        answer = self._store_sessions(ask, refused=request)
        return answer.revisions if answer else None

    def _store_sessions(self, ask: Callable[[], T], refused: T | None) -> T | None:
        """Returns None if it is worth asking again later, and `refused` if it is not."""
        if not self._seems_up():
            return None
        try:
            return ask()
        except Unreachable:
            self._retry_at = time.monotonic() + BACKOFF_S
            return None
        except SkillrampError as error:
            log.warning("the catalog did not store a session: %s", error)
            return refused

    def digest(self, skill: SkillState, version: str) -> str:
        in_use = (skill.active_version, skill.now.canary, skill.shadow and skill.shadow.version)
        if version in skill.offers and version in in_use:
            return skill.offers[version].digest
        if (release := self._releases.get((skill.name, version))) is None:
            try:
                with self._unless_frozen():
                    release = self.api.call(
                        "GET", "skills", skill.name, version, expect=ReleaseSummary
                    )
            except Unreachable:
                if version in skill.offers and version not in skill.withdrawn:
                    return skill.offers[version].digest
                raise
            self._releases[skill.name, version] = release
        if release.yanked is not None:
            raise SkillrampError(f"{version} was yanked: {release.yanked}")
        if release.tier == "L1" or release.version != version:
            raise NotFound(f"{skill.name} has no release {version} that agents may run.")
        return release.digest

    def package(self, skill: SkillState, version: str, digest: str) -> Package:
        def download() -> bytes:
            with self._unless_frozen():
                return self.api.request("GET", "skills", skill.name, version, "archive").content

        files, executable = unpack(cache.archive(digest, download), skill.name)
        package = load_package(f"{SKILLS}/{skill.name}", files, executable)
        return replace(package, manifest=replace(package.manifest, version=version))

    def terms(self, digests: Collection[str]) -> Mapping[str, Terms]:
        return self._terms.get(digests, may_ask=self._seems_up())

    def report(self, event: Event, finish: Finish | None = None) -> None:
        self._spool.add(event, finish)

    def add_draft(self, event: Event) -> None:
        self._spool.add_draft(event)

    def withdraw_draft(self, event_id: str) -> None:
        self._spool.withdraw_draft(event_id)

    def flush(self) -> bool:
        are_keys_sent = self.keys is None or self.keys.flush()
        return self._spool.send() and are_keys_sent

    def close(self) -> None:
        if self.keys:
            self.keys.flush()
        self._spool.close(catalog_is_up=self._seems_up())
        self.api.close()

    def _seems_up(self) -> bool:
        return time.monotonic() >= max(self._retry_at, self._frozen_until)

    @contextmanager
    def _unless_frozen(self) -> Iterator[None]:
        """Guards a read that a call waits for, so that only one call waits for a timeout."""
        if self.is_frozen:
            raise TimedOut(self._error)
        try:
            yield
        except TimedOut as error:
            self._error, self._frozen_until = str(error), time.monotonic() + FROZEN_S
            log.warning("%s; using the cache", error)
            raise


REVISION = "local"


class WorkingTreeSource:
    is_frozen, dropped_batches = False, 0
    keys: CatalogKeys | None = None

    def __init__(self, root: Path) -> None:
        if not (root / SKILLS).is_dir():
            raise SkillrampError(f"{root} is not a marketplace: it has no {SKILLS}/ folder")
        self._root = root
        self._stamps: object = None
        self._terms: dict[str, Terms] = {}
        self.tree = Worktree({}, {})
        self.snapshot = EMPTY_SNAPSHOT
        self.refresh()

    def refresh(self) -> bool:
        stamps = {}
        for path in walk(self._root / SKILLS):
            with suppress(FileNotFoundError):
                status = (self._root / SKILLS / path).lstat()
                stamps[path] = status.st_ctime_ns, status.st_mtime_ns, status.st_size
        if stamps != self._stamps:
            self.tree = read_worktree(self._root)
            for error in self.tree.broken.values():
                log.warning("left out: %s", error)
            skills = {name: _state(package) for name, package in self.tree.packages.items()}
            self.snapshot, self._stamps = Snapshot(REVISION, {REVISION: 1}, skills), stamps
        return True

    def why_absent(self, name: str) -> str | None:
        broken = self.tree.broken.items()
        return next((str(e) for folder, e in broken if key(Path(folder).name) == key(name)), None)

    def revision_of(self, session_id: str, held: str | None) -> str:
        return REVISION

    def revisions_of(self, held: Mapping[str, str]) -> Mapping[str, str]:
        return held

    def digest(self, skill: SkillState, version: str) -> str:
        if version != skill.tip:
            raise NotFound(f"The working tree has {skill.name} {skill.tip}, not {version}.")
        return skill.offers[version].digest

    def package(self, skill: SkillState, version: str, digest: str) -> Package:
        package = self.tree.packages.get(key(skill.name))
        if package is None or package.digest != digest:
            raise SkillrampError("its files changed just now")
        return package

    def terms(self, digests: Collection[str]) -> Mapping[str, Terms]:
        packages = self.tree.packages.values()
        self._terms = {p.digest: self._terms.get(p.digest) or terms_of(p) for p in packages}
        return self._terms

    def report(self, event: Event, finish: Finish | None = None) -> None:
        pass

    def add_draft(self, event: Event) -> None:
        pass

    def withdraw_draft(self, event_id: str) -> None:
        pass

    def flush(self) -> bool:
        return True

    def close(self) -> None:
        pass


def _state(package: Package) -> SkillState:
    manifest = package.manifest
    return SkillState(
        name=manifest.name,
        tip=manifest.version,
        tier="L3",
        owner=manifest.owner,
        teams=manifest.teams,
        status=manifest.status,
        replaced_by=manifest.replaced_by,
        pin=None,
        phases=(Period(0, manifest.version),),
        withdrawn={},
        offers={manifest.version: PublishedRelease(manifest.listing, package.digest)},
    )
