"""The client's cache on disk. Only its user may read it, and the least recently used goes first."""

import logging
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from skillramp.agent.http import Api
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.skill.archive import digest_of
from skillramp.core.user_folders import archive_file, cache_entry, cache_root, copies, writable

_CHECK_EVERY_S = 3600
_KINDS = ("archives", "catalogs", "environments", "folders", "hooks", "vectors")

_held: dict[Path, int] = {}


def mark_used(entry: Path) -> None:
    with suppress(OSError):
        os.utime(entry)


def keep_while_running(entry: Path) -> None:
    """Protects a folder from eviction, by any process, until this process ends."""
    mark_used(entry)
    with suppress(OSError):
        if entry not in _held:
            _held[entry] = os.open(entry, os.O_RDONLY)
            flock(_held[entry], exclusive=False, wait=True)


def keep_for_lock(lock_file: Path) -> None:
    """Protects the archives that a lock file names, for as long as it names them."""
    with suppress(OSError):
        link = cache_entry("locks", str(lock_file))
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(lock_file)


def evict_if_due() -> None:
    """Evicts at most once an hour, because it has to measure the whole cache."""
    stamp = writable(cache_root() / "last-eviction")
    with suppress(OSError):
        if not stamp.exists() or time.time() - stamp.stat().st_mtime > _CHECK_EVERY_S:
            stamp.touch()
            evict(time.time())


def evict(now: float) -> None:
    """Deletes old entries until the cache fits. What a session or a lock needs always stays."""
    chosen = os.environ.get("SKILLRAMP_CACHE_MB", "").strip()
    limit = (int(chosen) if chosen.isdecimal() else limits.DEFAULT_CACHE_MB) << 20
    entries = sorted(_measured_entries())
    excess, locked = sum(size for _, size, _ in entries) - limit, set(_locked_archives())
    for used_at, size, entry in entries:
        if excess <= 0 or now - used_at < limits.CACHE_KEEP_S:
            break
        has_unsent_events = any(entry.glob("events/*.json*"))
        if entry not in locked and not has_unsent_events and _delete_unless_held(entry):
            excess -= size


def _measured_entries() -> Iterator[tuple[float, int, Path]]:
    root = writable(cache_root())
    for entry in (each for kind in _KINDS for each in root.glob(f"{kind}/*")):
        with suppress(FileNotFoundError):  # another process may be evicting too
            stats = [path.lstat() for path in (entry, *entry.rglob("*"))]
            yield max(s.st_mtime for s in stats), sum(s.st_size for s in stats), entry


def _locked_archives() -> Iterator[Path]:
    for link in (cache_root() / "locks").glob("*"):
        if not link.is_file():
            link.unlink(missing_ok=True)
            continue
        for digest in re.findall(rb"sha256:[0-9a-f]{64}", link.read_bytes()):
            yield archive_file(digest.decode())


def _delete_unless_held(entry: Path) -> bool:
    with suppress(OSError), ExitStack() as cleanup:
        if entry.is_dir():
            descriptor = os.open(entry, os.O_RDONLY)
            cleanup.callback(os.close, descriptor)
            flock(descriptor, exclusive=True, wait=False)
            shutil.rmtree(entry)
        else:
            entry.unlink()
        return True
    return False


def flock(descriptor: int, *, exclusive: bool, wait: bool) -> None:
    if sys.platform != "win32":  # `install` runs there too, and skills do not
        import fcntl

        kind = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
        fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)


log = logging.getLogger("skillramp")


def folder_for(api: Api) -> Path:
    """Returns the cache folder for a server and token, since each token sees its own catalog."""
    folder = writable(_catalog_entry(api))
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        log.warning("nothing is cached between runs (%s): set SKILLRAMP_CACHE", error)
    mark_used(folder)
    return folder


def newest_copy(api: Api, name: str) -> Path:
    """Returns that file of `folder_for`, or the one in a read-only cache if that is newer."""
    places, times = copies(_catalog_entry(api) / name), {}
    for place in places:
        try:
            times[place] = place.stat().st_mtime_ns
        except PermissionError:
            log.warning("%s is another user's, so what was prefetched is not used", cache_root())
        except OSError:
            pass
    return max(times, key=times.__getitem__, default=places[0])


def _catalog_entry(api: Api) -> Path:
    return cache_entry("catalogs", api.identity)


def write_atomically(file: Path, content: bytes) -> None:
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=file.parent, prefix=".")
    try:
        with os.fdopen(descriptor, "wb") as opened:
            opened.write(content)
        Path(temporary).replace(file)
    finally:
        Path(temporary).unlink(missing_ok=True)


def write_with_digest(file: Path, content: bytes) -> None:
    write_atomically(file, digest_of(content).encode() + b"\n" + content)


def read_with_digest(file: Path) -> bytes:
    """Raises `ValueError` for a damaged file, which might otherwise still parse as JSON."""
    digest, _, content = file.read_bytes().partition(b"\n")
    if digest != digest_of(content).encode():
        raise ValueError(f"{file} is damaged")
    return content


def archive(digest: str, download: Callable[[], bytes]) -> bytes:
    """Returns the zip that has this digest, from disk or else from `download`."""
    if cached := cached_archive(digest):
        return cached
    fetched = download()
    if digest_of(fetched) != digest:
        raise SkillrampError("the archive that the catalog sent does not match its digest")
    with suppress(OSError):
        write_atomically(writable(archive_file(digest)), fetched)
    evict_if_due()
    return fetched


def cached_archive(digest: str) -> bytes | None:
    for file in copies(archive_file(digest)):
        with suppress(OSError):
            if digest_of(cached := file.read_bytes()) == digest:
                mark_used(file)
                return cached
    return None
