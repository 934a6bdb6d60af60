"""Routes each recorded request again, and compares the first skill with the recorded one."""

from collections.abc import Iterable, Mapping
from functools import cache

from skillramp.package.names import key
from skillramp.package.package import Package
from skillramp.replay.report import Difference, Outcome, Record
from skillramp.routing.router import Router
from skillramp.snapshot.assign import may_see
from skillramp.snapshot.model import Caller, is_offered


def replay_requests(
    packages: Mapping[str, Package],
    records: Iterable[Record],
    outcome: Outcome,
    embeddings: str | None = None,
) -> None:
    """Routes each request among the skills that its own caller would be offered."""
    manifests = [package.manifest for package in packages.values()]

    @cache
    def router(teams: frozenset[str]) -> Router:
        caller = Caller(teams=tuple(teams))
        offered = (m for m in manifests if is_offered(m.tier, m.status) and may_see(caller, m))
        return Router([manifest.listing for manifest in offered], embeddings=embeddings)

    for record in records:
        private = record["private"] or {}
        if not (request := private.get("request")):
            outcome.skipped["no request text was recorded, or this token may not read it"] += 1
            continue
        outcome.requests += 1
        best = router(frozenset(private["teams"])).search(request, k=1)
        before, after = record["skill"], best[0].listing.name if best else None
        if key(before or "") != key(after or ""):
            found = Difference("route", record["id"], before, request, before, after)
            outcome.differences.append(found)
