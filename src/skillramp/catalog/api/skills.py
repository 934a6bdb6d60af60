"""The routes that list skills, and return their cards, releases and archives."""

import io
from dataclasses import replace

from flask import Response, request, send_file
from msgspec.structs import asdict

from skillramp.catalog.api.routes import EncodedJson, route
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.controller import storage
from skillramp.catalog.hidden_skills import shown_manifest
from skillramp.catalog.provenance import describe
from skillramp.catalog.search import find
from skillramp.catalog.store import releases
from skillramp.catalog.store.releases import may_read_files, visible_releases
from skillramp.catalog.store.view import snapshot_since
from skillramp.core.errors import InvalidRequest, NotFound
from skillramp.core.protocol.skills import (
    ArchiveQuery,
    IndexQuery,
    ReleaseDetails,
    ReleaseSummary,
    ReleaseTerms,
    SkillCard,
    SkillIndex,
    SkillSummary,
    SnapshotQuery,
    Terms,
    TermsRequest,
)
from skillramp.core.skill.archive import unpack
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.core.snapshot import SkillState, SnapshotChanges, is_offered
from skillramp.rollout.release_history import ReleaseHistory

_TIERS = ("L1", "L2", "L3")


@route("GET", "/api/v1/index", "readers", response=SkillIndex)
def index(context: RequestContext, query: IndexQuery) -> Response:
    """Lists the skills that the caller may see.

    `active_version` is what a new session outside the canary gets, and null for L1.
    """
    view, caller, tier = context.view, context.caller, query.tier.upper()
    if tier and tier not in _TIERS:
        raise InvalidRequest(f"tier must be one of {', '.join(_TIERS)}")

    filters = {
        name: v for name in ("domain", "team", "tag", "status") if (v := getattr(query, name))
    }
    is_search = bool(query.q or filters)

    def build() -> EncodedJson:
        visible = view.visible(caller)
        found = find(context.node.store, view, caller, query.q, filters) if is_search else visible
        chosen = (visible[name] for name in found if tier in ("", visible[name].tier))
        return EncodedJson.of(SkillIndex(view.revision, [_summary(each) for each in chosen]))

    return (build() if is_search else view.memo(caller, ("index", tier), build)).response()


@route("GET", "/api/v1/snapshot", "readers", response=SnapshotChanges)
def snapshot(context: RequestContext, query: SnapshotQuery) -> Response:
    """Returns what a client needs to route requests and compute any live session's versions.

    If the catalog knows the revision `since`, the answer has only later `revisions` and the
    `skills` that changed, and also `partial`: the `oldest_revision` to keep, and the `skill_count`
    that the merged snapshot must have. If that count or `caller` differs, fetch the whole.
    """
    view, audience = context.view, replace(context.caller, name="")
    since = view.revisions.get(query.since)

    def build() -> EncodedJson:
        return EncodedJson.of(snapshot_since(view, audience, since))

    return view.memo(audience, ("snapshot", since, audience.gives_evidence), build).response()


@route("POST", "/api/v1/terms", "readers", response=ReleaseTerms)
def terms(context: RequestContext, body: TermsRequest) -> Response:
    """Returns the title and the words of SKILL.md of these releases, for routing.

    A digest that is not in the caller's snapshot is left out. A release's terms never change.
    """
    view, caller = context.view, context.caller

    def in_snapshot() -> set[str]:
        offered = (each for each in view.visible(caller).values() if is_offered(each.tier))
        return {offer.digest for each in offered for offer in each.offers.values()}

    digests = sorted(view.memo(caller, "digests", in_snapshot).intersection(body.digests))
    with context.node.store.read() as connection:
        stored = releases.stored_terms(connection, digests)
    found = ReleaseTerms({digest: stored.get(digest, Terms()) for digest in digests})
    return EncodedJson.of(found).response()


@route("GET", "/api/v1/skills/<name>", "readers")
def card(context: RequestContext, name: str) -> SkillCard:
    """Returns a skill's card, at its active version, and all its versions."""
    skill = context.skill(name)
    visible, history = _releases(context, skill)
    return SkillCard(
        **asdict(_summary(skill)),
        owner=skill.owner,
        replaced_by=skill.replaced_by,
        canary=skill.now.canary,
        percent=skill.now.percent,
        manifest=_manifest(context, skill, skill.active_version or skill.tip),
        versions=[_version(each, history) for each in visible.values()],
    )


@route("GET", "/api/v1/skills/<name>/<version>", "readers")
def release(context: RequestContext, name: str, version: str) -> ReleaseDetails:
    """Returns one release with its provenance, even if its skill has been deleted."""
    skill = context.skill(name, deleted=True)
    found, history = _release(context, skill, version)
    manifest = _manifest(context, skill, version)
    with context.node.store.read() as connection:
        files, _ = unpack(releases.archive_of(connection, found.digest), skill.name)
    origin = describe(context, skill.name, version, files)
    return ReleaseDetails(
        **asdict(_version(found, history)), name=skill.name, manifest=manifest, provenance=origin
    )


@route("GET", "/api/v1/skills/<name>/<version>/archive", "readers", response="application/zip")
def archive(context: RequestContext, name: str, version: str, query: ArchiveQuery) -> Response:
    """Downloads a release's zip. Its SHA-256 is the release's digest."""
    skill = context.skill(name, deleted=True)
    if not is_offered(skill.tier) and not (query.experimental and context.caller.name):
        raise NotFound(f"{skill.name} is L1, so it is listed and not handed out")
    found = _release(context, skill, version)[0]
    if not may_read_files(context.caller, skill, found):
        raise NotFound(f"{skill.name} {version} was released as L1, so its files need a token")
    digest = found.digest
    with context.node.store.read() as connection:
        content = io.BytesIO(releases.archive_of(connection, digest))
    file_name = f"{key(name)}-{version}.zip"
    response = send_file(content, "application/zip", True, file_name, conditional=False)
    response.headers["Cache-Control"] = "private, no-cache"
    response.set_etag(digest)
    response.make_conditional(request)
    return response


def _summary(skill: SkillState) -> SkillSummary:
    listing = skill.listing()
    return SkillSummary(
        skill.name,
        listing.description,
        listing.keywords,
        skill.tier,
        skill.status,
        skill.active_version,
    )


def _version(found: releases.Release, history: ReleaseHistory) -> ReleaseSummary:
    yanked, rolled_back = history.yanked.get(found.version), found.version in history.rolled_back
    return ReleaseSummary(
        found.version,
        found.tier,
        found.digest,
        found.commit,
        found.committed_at,
        None if yanked is None else str(yanked),
        rolled_back,
    )


def _manifest(context: RequestContext, skill: SkillState, version: str) -> Manifest:
    """Returns a release's manifest, with the keys that the branch's tip decides."""
    with context.node.store.read() as connection:
        manifest = releases.manifest_of(connection, skill.name, version)
    manifest = shown_manifest(context.view, context.caller, manifest)
    from_tip = ("tier", "owner", "teams", "status", "replaced_by")
    return replace(manifest, **{name: getattr(skill, name) for name in from_tip})


def _releases(
    context: RequestContext, skill: SkillState
) -> tuple[dict[str, releases.Release], ReleaseHistory]:
    with context.node.store.read() as connection:
        update = storage.load_one(connection, skill.name, context.node.store.clock())
        return visible_releases(connection, context.caller, skill), update.history


def _release(
    context: RequestContext, skill: SkillState, version: str
) -> tuple[releases.Release, ReleaseHistory]:
    visible, history = _releases(context, skill)
    if version not in visible:
        raise NotFound(f"{skill.name} has no version {version[:100]!r}")
    return visible[version], history
