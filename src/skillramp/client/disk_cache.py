"""The client's cache on disk. Files are replaced atomically, and only their user may read them."""

import logging
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from skillramp.cache_eviction import evict_if_due, mark_used
from skillramp.cache_folder import archive_file, cache_entry
from skillramp.client.http import Api
from skillramp.errors import SkillrampError
from skillramp.package.archive import digest_of

log = logging.getLogger("skillramp")


def folder_for(api: Api) -> Path:
    """Returns the cache folder for a server and token, since each token sees its own catalog."""
    folder = cache_entry("catalogs", api.identity)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        log.warning("nothing is cached between runs (%s): set SKILLRAMP_CACHE", error)
    mark_used(folder)
    return folder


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
        write_atomically(archive_file(digest), fetched)
    evict_if_due()
    return fetched


def cached_archive(digest: str) -> bytes | None:
    with suppress(OSError):
        if digest_of(cached := archive_file(digest).read_bytes()) == digest:
            mark_used(archive_file(digest))
            return cached
    return None
