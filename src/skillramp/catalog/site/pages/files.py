"""The exact files of a release, and the comparison of two releases."""

import io
from collections.abc import Mapping

from flask import Response, request, send_file
from werkzeug.exceptions import NotFound

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.site import diffs, markup
from skillramp.catalog.site.language import gettext
from skillramp.catalog.site.pages.skill import chosen_release, without_hidden_skills
from skillramp.catalog.site.rendering import HEADERS, page, render
from skillramp.package.compatibility import differences
from skillramp.package.layout import MANIFEST_FILES, SKILL_MD
from skillramp.package.package import Package
from skillramp.package.upgrade import upgrade_verdict
from skillramp.releases import queries
from skillramp.releases.visibility import may_read_files, visible_releases
from skillramp.rollout import storage
from skillramp.snapshot.model import SkillState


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
        before, after = (queries.package_of(connection, state.name, e.digest) for e in (old, new))
        history = storage.load_one(connection, state.name, context.node.store.clock()).history
    yanked, rolled_back = new.version in history.yanked, new.version in history.rolled_back
    is_readable = all(may_read_files(context.caller, state, each) for each in (old, new))
    return render(
        "compare.html",
        skill=state,
        versions=versions,
        old=old,
        new=new,
        changes=differences(*(without_hidden_skills(context, e.manifest) for e in (before, after))),
        files=diffs.between(before, after) if is_readable else None,
        verdict=upgrade_verdict(before, after, yanked=yanked, rolled_back=rolled_back),
    )


def _release(
    context: RequestContext, state: SkillState
) -> tuple[Mapping[str, queries.Release], queries.Release, Package | None]:
    """Returns all releases, the chosen one, and its package if the caller may read its files."""
    with context.node.store.read() as connection:
        releases = visible_releases(connection, context.caller, state)
        release = chosen_release(releases, "version", state.active_version or state.tip)
        if not may_read_files(context.caller, state, release):
            return releases, release, None
        return releases, release, queries.package_of(connection, state.name, release.digest)


def _path(package: Package) -> str:
    path = request.args.get("path") or package.find(SKILL_MD) or package.find(*MANIFEST_FILES)
    if path is None or path not in package.files:
        raise NotFound(gettext("This release has no file “%(path)s”.", path=str(path)[:200]))
    return path
