"""Every skill that a set in `catalog/catalog.yaml` names exists.

A name that is no skill is an error, and so is deleting a skill that a set names. It only warns
where followers still get something, after a rename or with `replaced_by`. It also warns on a named
skill that no agent is offered, and on a `domain:` or `tag:` that takes in nothing. What was wrong
before a change is only a warning, and only when the change edits the file.

A skill can join a set by its own tag or domain, and then reaches everyone who follows the set. So
the summary lists each skill that joins or leaves one.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from skillramp.core.errors import InvalidFile
from skillramp.core.formats.coerce import spelling
from skillramp.core.formats.documents import nearest, read_yaml
from skillramp.core.sets import named_skill, selects
from skillramp.core.settings import SETTINGS_FILE, read_settings
from skillramp.core.skill.names import key
from skillramp.core.snapshot import is_offered
from skillramp.review.change import Change, Side
from skillramp.review.finding import Fault, Section

_Sets = Mapping[str, Sequence[str]]


def check(change: Change) -> Iterator[Fault | Section]:
    if change.settings is None:
        return  # the manifest rule reports it
    old: _Sets = {}
    with suppress(InvalidFile):
        old = read_settings(change.base.read(SETTINGS_FILE)).sets
    new = change.settings.sets
    document = read_yaml(change.head.read(SETTINGS_FILE) or b"", SETTINGS_FILE)
    top = next((name for name in document.data if spelling(name, {"sets": 0}) == "sets"), "sets")
    for name, entries in new.items():
        for index, entry in enumerate(entries):
            if not (found := _what_is_wrong(entry, change.head)):
                continue
            is_old = entry in old.get(name, ()) and found == _what_is_wrong(entry, change.base)
            what, help, is_error = _if_removed(entry, change) or found
            if not is_old or SETTINGS_FILE in change.paths:
                problem = document.problem((top, name, index), f"the set {name} {what}", help)
                yield Fault(problem, warning=is_old or not is_error)
    rows = []
    for name in dict.fromkeys((*new, *old)):
        before, after = _members(old.get(name), change.base), _members(new.get(name), change.head)
        if before != after:
            joins, leaves = (", ".join(sorted(each)) for each in (after - before, before - after))
            rows.append((f"@{name}", joins or "-", leaves or "-"))
    yield Section("Sets", ("Set", "Joins", "Leaves"), tuple(rows))


def _what_is_wrong(entry: str, side: Side) -> tuple[str, str, bool] | None:
    """Returns the end of a message, the help, and whether it is an error."""
    if (name := named_skill(entry)) is None:
        if _members([entry], side):
            return None
        return f"has {entry}, which no skill on offer has", "check its spelling", False
    if not side.has(name):
        meant = nearest(entry, (each.manifest.name for each in side.packages.values()))
        help = f"did you mean {meant}?" if meant else "remove it, or add that skill"
        return f"names {entry}, which is not a skill", help, True
    if name not in side.packages:
        return None  # it does not load, which the manifest rule reports
    manifest = side.packages[name].manifest
    if manifest.replaced_by:
        what = f"names {entry}, whose followers get {manifest.replaced_by} where they can"
        return what, f"name {manifest.replaced_by} instead", False
    if not is_offered(manifest.tier, manifest.status):
        state = "disabled" if manifest.status == "disabled" else "at L1"
        return f"names {entry}, which is {state}, so nobody gets it", "name a skill in use", False
    return None


def _if_removed(entry: str, change: Change) -> tuple[str, str, bool] | None:
    """Does `_what_is_wrong` for a skill that this change takes away."""
    for old in (each for each in change.removed if key(each.manifest.name) == named_skill(entry)):
        renamed = (skill.name for skill in change.skills if skill.renamed_from is old)
        if successor := next(renamed, old.manifest.replaced_by):
            what = f"names {entry}, whose followers now get {successor}"
            return what, f"name {successor} instead", False
        return f"names {entry}, which this change deletes", "take it out of the set too", True
    return None


def _members(entries: Sequence[str] | None, side: Side) -> set[str]:
    manifests = (package.manifest for package in side.packages.values())
    listings = (each.listing for each in manifests if is_offered(each.tier, each.status))
    return {s.name for s in listings if any(selects(e, s) for e in entries)} if entries else set()
