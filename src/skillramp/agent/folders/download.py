"""Downloads releases from a catalog, and checks each archive's digest before it is used."""

from typing import Any

import httpx

from skillramp.agent import cache
from skillramp.agent.http import Api, Unreachable
from skillramp.core import limits
from skillramp.core.errors import NotFound, Refused
from skillramp.core.skill.archive import digest_of, unpack
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package, load_package

_MAX_ARCHIVE_BYTES = limits.SKILL_BYTES + (4 << 20)  # leaves room for the zip's own headers


def find(catalog: Api, *path: str) -> Any:
    """Returns a skill's details or one of its releases, or None if the catalog has none."""
    try:
        return catalog.get("skills", *path)
    except NotFound:
        return None


def download(catalog: Api, name: str, version: str, digest: str) -> Package:
    """Returns a release, from the cache if it is there."""
    archive = cache.archive(digest, lambda: _fetch(catalog, name, version, digest))
    package = load_package(name, *unpack(archive, name))
    if (key(package.manifest.name), package.manifest.version) != (key(name), version):
        found = f"{package.manifest.name} {package.manifest.version}"
        raise Refused(f"the archive of {name} {version} holds {found}")
    return package


def _fetch(catalog: Api, name: str, version: str, digest: str) -> bytes:
    label, archive = f"{name} {version}", bytearray()
    try:
        with catalog.stream("skills", name, version, "archive", experimental="true") as answer:
            if not answer.is_success:
                failure = Refused if answer.status_code == httpx.codes.NOT_FOUND else Unreachable
                raise failure(f"the catalog does not hand out {label} (HTTP {answer.status_code})")
            for chunk in answer.iter_bytes():
                archive += chunk
                if len(archive) > _MAX_ARCHIVE_BYTES:
                    raise Refused(f"the archive of {label} is larger than any release can be")
    except httpx.HTTPError as error:
        raise Unreachable(f"the download of {label} broke off: {error}") from None
    if (arrived := digest_of(bytes(archive))) != digest:
        raise Refused(f"the archive of {label} has the digest {arrived}, and should have {digest}")
    return bytes(archive)
