"""Chooses a release for a range, downloads it, and warns about one that should not be used."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import httpx
import semantic_version
from semver import Version

from skillramp.agent import cache
from skillramp.agent.folders.folder import Edits, Folder, folder_digest
from skillramp.agent.folders.follow import describe_status, describe_withdrawal
from skillramp.agent.folders.lock import Locked
from skillramp.agent.folders.project import LOCK_FILE, Project
from skillramp.agent.http import Api, Unreachable
from skillramp.core import limits
from skillramp.core.errors import NotFound, Refused, SkillrampError
from skillramp.core.protocol.skills import ReleaseDetails, ReleaseSummary, SkillCard
from skillramp.core.skill.agent_skill import agent_skill, format_1_files, format_2_files
from skillramp.core.skill.archive import digest_of, unpack
from skillramp.core.skill.names import key
from skillramp.core.skill.package import load_package
from skillramp.core.snapshot import is_offered

ANY = "*"
_MAX_ARCHIVE_BYTES = limits.SKILL_BYTES + (4 << 20)  # leaves room for the zip's own headers


class Download:
    """A release's archive, and the folder that it gives."""

    def __init__(self, name: str, version: str, archive: bytes) -> None:
        package = load_package(name, *unpack(archive, name))
        if (key(package.manifest.name), package.manifest.version) != (key(name), version):
            found = f"{package.manifest.name} {package.manifest.version}"
            raise Refused(f"the archive of {name} {version} holds {found}")
        self.skill, self._package, self._archive = agent_skill(package), package, archive

    def formats(self) -> Iterator[Mapping[str, bytes]]:
        """Yields the folder's files as they are written now, and then in each earlier format."""
        yield self.skill.files
        yield format_2_files(self._package)
        # Format 1 was made from the zip's entries alone, without the comments that `unpack` reads.
        with zipfile.ZipFile(io.BytesIO(self._archive)) as opened:
            entries = {path: opened.read(path) for path in self._package.files}
        yield format_1_files(load_package(self._package.folder, entries))

    def gives(self, entry: Locked) -> bool:
        return entry.folder_digest in map(folder_digest, self.formats())

    def edits_in(self, folder: Folder) -> Edits:
        """Compares a folder with this release, in whichever format it was written."""
        if not any(edits := folder.edits(self.skill.files)):
            return edits
        found = map(folder.edits, self.formats())
        return min(found, key=lambda edits: (len(edits.changed), len(edits.missing)))


def download(api: Api, name: str, version: str, digest: str) -> Download:
    """Returns a release, from the cache if it is there."""

    def fetch() -> bytes:
        label, archive = f"{name} {version}", bytearray()
        try:
            with api.stream("skills", name, version, "archive", experimental="true") as answer:
                if not answer.is_success:
                    status = answer.status_code
                    failure = Refused if status == httpx.codes.NOT_FOUND else Unreachable
                    raise failure(f"the catalog does not hand out {label} (HTTP {status})")
                for chunk in answer.iter_bytes():
                    archive += chunk
                    if len(archive) > _MAX_ARCHIVE_BYTES:
                        raise Refused(f"the archive of {label} is larger than any release can be")
        except httpx.HTTPError as error:
            raise Unreachable(f"the download of {label} broke off: {error}") from None
        if (got := digest_of(bytes(archive))) != digest:
            raise Refused(f"the archive of {label} has the digest {got}, and should have {digest}")
        return bytes(archive)

    return Download(name, version, cache.archive(digest, fetch))


def is_locked_release(api: Api, release: ReleaseDetails, entry: Locked) -> bool:
    """Whether a release is the one in the lock. Where their digests differ, the files decide.

    A catalog that was rebuilt from Git may have packed the same files into another archive.
    """
    if release.digest == entry.digest:
        return True
    with suppress(Refused):
        return download(api, release.name, release.version, release.digest).gives(entry)
    return False


def find_card(api: Api, name: str) -> SkillCard | None:
    with suppress(NotFound):
        return api.call("GET", "skills", name, expect=SkillCard)
    return None


def find_release(api: Api, name: str, version: str) -> ReleaseDetails | None:
    with suppress(NotFound):
        return api.call("GET", "skills", name, version, expect=ReleaseDetails)
    return None


def split_requests(requests: Iterable[str]) -> dict[str, str | None]:
    """Parses each `name` or `name@range`, and returns the ranges by name."""
    asked: dict[str, tuple[str, str | None]] = {}
    for text in requests:
        name, at, written = (part.strip() for part in text.partition("@"))
        if not name.strip(".") or "/" in name or (at and not written):
            raise SkillrampError(f"{text!r:.100} is not NAME or NAME@RANGE")
        if wanted := ANY if written.lower() in ("latest", "stable") else written or None:
            _parse_range(wanted)
        if asked.setdefault(key(name), (name, wanted))[1] != wanted:
            raise SkillrampError(f"{name} is named twice, with different ranges")
    return dict(asked.values())


def _parse_range(wanted: str) -> Any:
    """Parses a range in npm's syntax, and also accepts pip's commas and `==`."""
    tidy = " ".join(wanted[:201].replace(",", " ").replace("==", "=").split())
    with suppress(ValueError, AttributeError):
        if len(wanted) <= 200:
            return semantic_version.NpmSpec(re.sub(r"(?<=[<>=^~]) ", "", tidy))
    raise SkillrampError(f"{wanted!r:.100} is not a range: try 1.2.0, ^1.2, ~1.2.0 or '>=1.2 <3'")


def choose(card: SkillCard, wanted: str) -> ReleaseSummary:
    """Returns the exact version asked for, or else the newest usable match up to stable."""
    name, stable = card.name, card.active_version
    releases = {each.version: each for each in card.versions}
    if card.status == "disabled":
        raise Refused(describe_status(name, card.status, card.replaced_by))
    if exact := releases.get(wanted.lstrip("=v ")):
        return exact
    if not is_offered(card.tier):
        newest = f"{name}@{card.versions[0].version}"
        raise Refused(f"{name} is L1 (experimental). To try it, name a version, such as {newest}")
    if stable is None:
        raise Refused(f"{name} has no stable version that you may install")
    spec = _parse_range(wanted)
    usable = (v for v, each in releases.items() if is_offered(each.tier) and not is_withdrawn(each))
    for version in (stable, *(each for each in usable if Version.parse(each) < stable)):
        if wanted == ANY or semantic_version.Version(version) in spec:
            return releases[version]
    raise Refused(f"{name} has no stable version that matches {wanted}: stable is {stable}")


def is_withdrawn(release: ReleaseSummary) -> bool:
    return bool(release.yanked or release.rolled_back)


def warnings_about(release: ReleaseDetails, card: SkillCard | None) -> Iterator[str]:
    """Yields what is wrong with a release. That it is withdrawn comes first."""
    name, version, manifest = release.name, release.version, release.manifest
    stable = card.active_version if card else None
    if is_withdrawn(release):
        now = f" Stable is {stable}." if stable else ""
        yield describe_withdrawal(name, version, release.yanked) + now
    elif stable and Version.parse(version) > stable:
        yield f"{name} {version} is ahead of stable, which is {stable}."
    if not (is_offered(release.tier) and is_offered(manifest.tier)):
        yield f"{name} {version} is L1 (experimental): it has not passed a full review."
    if card is None:
        yield f"{name} has been deleted from the catalog."
    elif card.status != "active":
        yield f"{describe_status(name, card.status, card.replaced_by)}."


def replacement_advice(project: Project, name: str, wanted: str, card: SkillCard | None) -> str:
    """Returns a sentence on how to replace a withdrawn version that was locked with this range."""
    command = project.install_command
    for allowed, arguments in ((wanted, "--update"), (ANY, f"{name}@latest")):
        with suppress(Refused):
            if card and not is_withdrawn(choose(card, allowed)):
                return f"Run {command(arguments)}."
    return (
        f"No usable version matches {wanted}. Run {command(f'{name}@latest')} once there is one, "
        f"or {command(f'--remove {name}')} to drop it from {LOCK_FILE}."
    )


def waiting_canary(project: Project, version: str, card: SkillCard | None) -> Iterator[str]:
    """Yields a warning if a newer version cannot become stable without sessions that report."""
    if card and card.canary not in (None, version):
        yield (
            f"{card.name} {card.canary} is waiting as a canary, and locked skills give it no "
            f"sessions. To take it now, run {project.install_command(f'{card.name}@{card.canary}')}"
            ". To help it become stable, follow it with `skillramp connect`. An operator can run "
            f"`skillramp rollout promote {card.name}`, or set `steps: []` in its plan to release "
            "without a canary."
        )
