"""A release's provenance, as the API and the site show it to a caller."""

from collections.abc import Mapping

from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.sync.provenance import Provenance, provenance_of
from skillramp.core.protocol.skills import Contributor, ReleaseProvenance, UpstreamSource
from skillramp.core.skill.upstream import read_upstream
from skillramp.repository import forges
from skillramp.repository.history import Identity


def describe(
    context: RequestContext, name: str, version: str, files: Mapping[str, bytes]
) -> ReleaseProvenance:
    """Returns the provenance of a release that the caller may see. `files` are the release's."""
    with context.node.store.read() as connection:
        found = provenance_of(connection, name).get(version, Provenance())
    row, number, upstream = context.state.catalog, found.pull_request, read_upstream(files)
    repository = forges.repository_links(row.origin, row.branch, context.view.settings.forge)

    def shown(person: Identity) -> Contributor:
        return Contributor(
            person.name, None if context.caller.role == "anonymous" else person.email
        )

    return ReleaseProvenance(
        [shown(author) for author in found.authors],
        shown(found.merged_by) if found.merged_by else None,
        number,
        repository.pull_request(number) if repository and number else None,
        UpstreamSource(upstream.source, upstream.path or None, upstream.commit or None)
        if upstream
        else None,
    )
