"""The index of skills, a skill's card, and its releases."""

from typing import Annotated

from msgspec import Meta, Struct

from skillramp.core import limits
from skillramp.core.skill.manifest import Manifest, SkillStatus, Tier


class IndexQuery(Struct):
    tier: Annotated[
        str, Meta(description="L1, L2 or L3", extra_json_schema={"pattern": "^([Ll][123])?$"})
    ] = ""
    q: Annotated[str, Meta(max_length=2000, description="Ranks by this request")] = ""
    domain: str = ""
    team: Annotated[str, Meta(description="The owner")] = ""
    tag: str = ""
    status: str = ""


class SnapshotQuery(Struct, omit_defaults=True):
    since: Annotated[str, Meta(description="A revision whose snapshot the caller has")] = ""


class Terms(Struct, frozen=True, omit_defaults=True):
    """What the router reads of a release beyond its listing."""

    title: str = ""
    body: Annotated[
        tuple[tuple[Annotated[int, Meta(ge=1, le=1 << 30)], str], ...],
        Meta(description="Each count, and the stems that SKILL.md has so often, joined by spaces"),
    ] = ()


class TermsRequest(Struct):
    digests: Annotated[list[str], Meta(max_length=limits.BATCH_TERMS)]


class ReleaseTerms(Struct):
    terms: Annotated[dict[str, Terms], Meta(description="By the digest of the release")]


class ArchiveQuery(Struct):
    experimental: Annotated[bool, Meta(description="Allows an L1 skill. Needs a token")] = False


class SkillSummary(Struct):
    name: str
    summary: str
    keywords: tuple[str, ...]
    tier: Tier
    status: SkillStatus
    active_version: str | None


class SkillIndex(Struct):
    revision: str
    skills: list[SkillSummary]


class ReleaseSummary(Struct):
    version: str
    tier: Tier
    digest: str
    commit: str
    committed_at: float
    yanked: str | None
    rolled_back: bool


class SkillCard(SkillSummary):
    owner: str | None
    replaced_by: str | None
    canary: str | None
    percent: float
    manifest: Manifest
    versions: list[ReleaseSummary]


class Contributor(Struct):
    name: str
    email: Annotated[str | None, Meta(description="Null for a visitor")]


class UpstreamSource(Struct):
    source: str
    path: str | None
    commit: str | None


class ReleaseProvenance(Struct):
    """What Git records about a release. Null or empty means that Git does not say."""

    authors: list[Contributor]
    merged_by: Contributor | None
    pull_request: int | None
    pull_request_url: str | None
    upstream: UpstreamSource | None


class ReleaseDetails(ReleaseSummary):
    name: str
    manifest: Manifest
    provenance: ReleaseProvenance
