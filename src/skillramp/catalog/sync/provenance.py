"""Who wrote a release, who merged it, and in which pull request, as far as Git records it."""

import re
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import sqlalchemy as sa

from skillramp.catalog.store import bulk
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import catalog, provenance, releases, skills
from skillramp.core.skill import layout
from skillramp.core.skill.names import key
from skillramp.repository.forges import GITLAB, forge_of, repository_links
from skillramp.repository.git import Repository
from skillramp.repository.history import Identity, LoggedCommit, read_log

_PULL_REQUEST = re.compile(r"\A(?:Merge pull request #(\d{1,9})\b|.* \(#(\d{1,9})\)$)", re.M)
_MERGE_REQUEST = re.compile(
    r"^See merge request \S*(?:!|/merge_requests/)(\d{1,9})/?$|\A.* \([\w./-]*!(\d{1,9})\)$", re.M
)


@dataclass(frozen=True)
class Provenance:
    authors: tuple[Identity, ...] = ()
    merged_by: Identity | None = None
    pull_request: int | None = None


def provenance_of(connection: sa.Connection, name: str) -> dict[str, Provenance]:
    """Returns the provenance of a skill's releases, by version."""
    query = sa.select(provenance.c.version, provenance.c.data).filter_by(skill=key(name))
    return {row.version: msgspec.convert(row.data, Provenance) for row in connection.execute(query)}


def record(store: Store, repo: Repository, head: str) -> None:
    """Stores the provenance of each release that has none. Call it once `head` is published.

    A migration clears `provenance_commit`, so that all that Git still has is read again.
    """
    with store.read_together() as connection:
        facts = connection.execute(sa.select(catalog)).one()
        since = facts.provenance_commit
        # Another node may have published commits that this one has not fetched.
        if since == head or facts.commit != head:
            return
        same = (provenance.c.skill == releases.c.skill, provenance.c.version == releases.c.version)
        query = sa.select(releases.c.commit, releases.c.skill, releases.c.version)
        query = query.where(~sa.exists().where(*same)) if since else query
        missing = connection.execute(query).all()
        folders = dict(connection.execute(sa.select(skills.c.folder, skills.c.skill)).all())
    released = defaultdict(list)
    for commit, skill, _ in missing:
        released[commit].append(skill)
    read = partial(_from_log, repo, released, folders, _is_on_gitlab(repo, facts))
    found = read([head, f"^{since}"] if since else [head])
    # A force-push takes commits off the branch, but Git may still have them.
    for some in bulk.chunks(released.keys() - {commit for commit, _ in found}):
        found = read(some) | found
    rows = [(skill, version, found.get((commit, skill))) for commit, skill, version in missing]
    with store.write() as connection:
        connection.execute(catalog.update().values(provenance_commit=head))
        bulk.put(connection, provenance, [row for row in rows if row[2]])
        unknown = [(skill, version, Provenance()) for skill, version, data in rows if not data]
        bulk.insert_missing(connection, provenance, unknown)


def _is_on_gitlab(repo: Repository, facts: sa.Row[Any]) -> bool:
    configured = (facts.settings or {}).get("forge")
    if links := repository_links(facts.origin, facts.branch, configured):
        return links.is_gitlab
    return forge_of(configured, lambda path: bool(repo.tree(facts.commit, path))) is GITLAB


def _from_log(
    repo: Repository,
    released: Mapping[str, list[str]],
    folders: Mapping[str, str],
    is_on_gitlab: bool,
    revisions: Sequence[str],
) -> dict[tuple[str, str], Provenance]:
    """Returns provenance by commit and skill. `released` lists the skills that a commit released.

    A release's authors are those who changed its files since the skill's previous release.
    """
    log = read_log(repo, revisions, layout.SKILLS) if released else {}
    authors: defaultdict[str, dict[str, Identity]] = defaultdict(dict)
    found, unvisited = {}, dict(log)
    names = {skill for each in released.values() for skill in each}
    for commit in log.values():
        if commit.id in released:
            for landed in _visit_ancestors(commit, unvisited):
                for skill in {_skill_of(path, folders, names) for path in landed.paths}:
                    for person in (landed.author, *landed.trailers("Co-authored-by")):
                        authors[skill].setdefault(person.email.lower() or person.name, person)
            for skill in released[commit.id]:
                found[commit.id, skill] = Provenance(
                    tuple(authors.pop(skill, {}).values()),
                    _merger(commit),
                    _pull_request(commit, is_on_gitlab),
                )
    return found


def _visit_ancestors(start: LoggedCommit, unvisited: dict[str, LoggedCommit]) -> list[LoggedCommit]:
    """Removes a commit and its ancestors from `unvisited`, and returns them oldest first."""
    found, waiting = [], [start.id]
    while waiting:
        if commit := unvisited.pop(waiting.pop(), None):
            found.append(commit)
            waiting += commit.parents
    return sorted(found, key=lambda commit: commit.position)


def _skill_of(path: str, folders: Mapping[str, str], names: Container[str]) -> str:
    """Returns the skill whose release holds a file, or "". Tests and READMEs are not released."""
    parents = layout.parents(path)[1:]
    known = ((folder, folders[folder]) for folder in parents if folder in folders)
    # A skill that has since moved or gone is recognised by the name of its folder.
    named = ((folder, key(folder.rpartition("/")[2])) for folder in parents[::-1])
    folder, skill = next(known, None) or next((n for n in named if n[1] in names), ("", ""))
    inside = path.removeprefix(f"{folder}/")
    return "" if inside.startswith("tests/") or inside.lower() == "readme.md" else skill


def _merger(commit: LoggedCommit) -> Identity | None:
    """Git does not record who pushed a commit of their own, or who squashed one on GitHub."""
    if named := commit.trailers("Merged-by"):
        return named[0]
    is_merge = len(commit.parents) > 1
    person = commit.author if is_merge else commit.committer
    # GitHub and GitLab, also on a company's own host, commit as noreply@HOST.
    is_robot = person.email.lower().startswith("noreply@") or person.name.endswith("[bot]")
    return None if is_robot or not (is_merge or person.email != commit.author.email) else person


def _pull_request(commit: LoggedCommit, is_on_gitlab: bool) -> int | None:
    matches = _MERGE_REQUEST.findall(commit.message)
    if not (matches or is_on_gitlab):  # there, "(#12)" is the number of an issue
        matches = _PULL_REQUEST.findall(commit.message)
    return int("".join(matches[-1])) if matches else None
