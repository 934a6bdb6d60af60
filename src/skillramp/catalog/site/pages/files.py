"""The exact files of a release, and the comparison of two releases."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from flask import Response, request, send_file
from werkzeug.exceptions import NotFound

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.controller import storage
from skillramp.catalog.hidden_skills import shown_package
from skillramp.catalog.site import markup
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.pages.skill import chosen_release
from skillramp.catalog.site.rendering import HEADERS, page, render
from skillramp.catalog.site.upgrades import Upgrades
from skillramp.catalog.store.releases import Release, may_read_files, package_of, visible_releases
from skillramp.core import limits
from skillramp.core.skill.compatibility import upgrade_verdict
from skillramp.core.skill.layout import MANIFEST_FILES, SKILL_MD
from skillramp.core.skill.package import Package
from skillramp.core.snapshot import SkillState

_MAX_BYTES = 256 << 10


class Line(NamedTuple):
    kind: Literal["same", "removed", "added"]
    old: int | None
    new: int | None
    text: str


@dataclass(frozen=True)
class FileDiff:
    path: str
    change: Literal["added", "removed", "changed", "mode"]
    hunks: list[list[Line]] | None  # None: binary, or too long


def between(before: Package, after: Package) -> list[FileDiff]:
    found, left = [], limits.COMPARISON_LINES
    for path in sorted(before.files.keys() | after.files.keys()):
        old, new = before.files.get(path), after.files.get(path)
        if old == new:
            if (path in before.executable) != (path in after.executable):
                found.append(FileDiff(path, "mode", []))
            continue
        olds, news, hunks = _lines(old), _lines(new), None
        if olds is not None and news is not None and (size := len(olds) + len(news)) <= left:
            hunks, left = _hunks(olds, news), left - size
        found.append(
            FileDiff(
                path, "added" if old is None else "removed" if new is None else "changed", hunks
            )
        )
    return found


def _lines(raw: bytes | None) -> list[str] | None:
    if raw and (len(raw) > _MAX_BYTES or b"\0" in raw):
        return None
    return [line.decode(errors="replace") for line in (raw or b"").splitlines()]


def _hunks(olds: list[str], news: list[str]) -> list[list[Line]]:
    hunks = []
    for group in SequenceMatcher(None, olds, news).get_grouped_opcodes():
        lines: list[Line] = []
        for tag, a, a_end, b, b_end in group:
            if tag == "equal":
                lines += [Line("same", i + 1, i + 1 + b - a, olds[i]) for i in range(a, a_end)]
            else:
                lines += [Line("removed", i + 1, None, olds[i]) for i in range(a, a_end)]
                lines += [Line("added", None, i + 1, news[i]) for i in range(b, b_end)]
        hunks.append(lines)
    return hunks


@page("/skills/<name>/files", "readers")
def files(context: RequestContext, name: str) -> Response:
    state = context.skill(name)
    releases, release, package = _release(context, state)
    values = {"skill": state, "versions": list(releases), "release": release, "package": package}
    if package is None:
        return render("files.html", **values)
    path = _path(package)
    return render("files.html", path=path, text=markup.as_text(package.files[path]), **values)


@page("/skills/<name>/raw", "readers")
def raw_file(context: RequestContext, name: str) -> Response:
    package = _release(context, context.skill(name))[2]
    if package is None:
        raise NotFound(gettext("An experimental skill's files are shown once you sign in."))
    path = _path(package)
    # It is always a download, so that a bundled HTML or SVG file never runs as a page of this site.
    content, file_name = io.BytesIO(package.files[path]), path.rpartition("/")[2]
    response = send_file(content, "application/octet-stream", True, file_name)
    response.headers.update(HEADERS)
    return response


@page("/skills/<name>/compare", "readers")
def compare(context: RequestContext, name: str) -> Response:
    state = context.skill(name)
    with context.node.store.read() as connection:
        releases = visible_releases(connection, context.caller, state)
        versions = list(releases)
        new = chosen_release(releases, "to", versions[0])
        previous = [*versions, new.version][versions.index(new.version) + 1]
        old = chosen_release(releases, "from", previous)
        before, after = (
            shown_package(
                context.view, context.caller, package_of(connection, state.name, e.digest)
            )
            for e in (old, new)
        )
        history = storage.load_one(connection, state.name, context.node.store.clock()).history
    yanked, rolled_back = new.version in history.yanked, new.version in history.rolled_back
    upgrades = Upgrades(context, state)
    is_readable = all(may_read_files(context.caller, state, each) for each in (old, new))
    return render(
        "compare.html",
        skill=state,
        versions=versions,
        old=old,
        new=new,
        changes=upgrades.differences(old, new),
        files=between(before, after) if is_readable else None,
        verdict=upgrade_verdict(
            before, after, upgrades.other_skill, yanked=yanked, rolled_back=rolled_back
        ),
    )


def _release(
    context: RequestContext, state: SkillState
) -> tuple[Mapping[str, Release], Release, Package | None]:
    """Returns all releases, the chosen one, and its package if the caller may read its files."""
    with context.node.store.read() as connection:
        releases = visible_releases(connection, context.caller, state)
        release = chosen_release(releases, "version", state.active_version or state.tip)
        if not may_read_files(context.caller, state, release):
            return releases, release, None
        package = package_of(connection, state.name, release.digest)
    return releases, release, shown_package(context.view, context.caller, package)


def _path(package: Package) -> str:
    path = request.args.get("path") or package.find(SKILL_MD) or package.find(*MANIFEST_FILES)
    if path is None or path not in package.files:
        raise NotFound(gettext("This release has no file “%(path)s”.", path=str(path)[:200]))
    return path
