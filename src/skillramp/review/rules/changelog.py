"""Each version says what changed, why, and for whom.

Write it under a heading that names the version, in `README.md` or `CHANGELOG.md`. A list item or
table row that leads with the version counts too, as does an entry in the manifest's `changelog`
list. A heading with nothing under it does not. Restoring an earlier release is exempt.
"""

from collections.abc import Iterator

from skillramp.core.skill import tiers
from skillramp.core.skill.changelog import changelog_entry
from skillramp.review.change import Change
from skillramp.review.finding import Fault


def check(change: Change) -> Iterator[Fault]:
    for skill in (skill for skill in change.skills if not skill.restores):
        entry = changelog_entry(skill.package)
        for item in tiers.missing(skill.package, "changelog"):
            empty = ", and its heading is empty" if entry == "" else ""
            message = f"{item.tier} needs {item.text}{empty}"
            yield skill.fault("version", message=message, help=item.help)
        # If the list's entries name no versions, a new version must add an entry.
        old, new = skill.before and skill.before.manifest, skill.manifest
        unlisted = old and old.version != new.version and old.changelog == new.changelog
        if unlisted and entry in new.changelog and new.version not in entry:
            message = f"`changelog` has no entry for {new.version}"
            help = f"run {tiers.BUMP}, or add one that names the version"
            yield skill.fault("changelog", message=message, help=help)
