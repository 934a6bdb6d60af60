"""A release never changes, so new content needs a version above all of the skill's earlier ones.

The history is the base branch's, with versions that were later reverted, deleted or moved to
another domain. `tests/` is not content, and nor is the root `README.md` of a skill without a
`SKILL.md`. Restoring an earlier release byte for byte, as `git revert` does, needs no new version.

`skillramp bump -m TEXT` raises the version, and writes the changelog entry too.
"""

from collections.abc import Iterator

from semver import Version

from skillramp.core.skill.names import newest_first
from skillramp.core.skill.tiers import BUMP
from skillramp.review.change import Change, Skill
from skillramp.review.finding import Fault


def check(change: Change) -> Iterator[Fault]:
    for skill in change.skills:
        if not skill.is_new_release or skill.restores or not skill.history:
            continue
        version, highest = skill.manifest.version, newest_first(skill.history)[0]
        if Version.parse(version) > Version.parse(highest):
            continue
        if version in skill.history:
            message = f"{version} is already released, and {_changed(skill)} changed since"
        else:
            message = f"{version} is not above {highest}, which is already released"
        has_yaml = skill.package.find("skill.yaml", "skill.yml")
        field = "`version`" if has_yaml else "`metadata.version`"
        help = f"run {BUMP}, or set {field} to {Version.parse(highest).bump_patch()} or higher"
        if Version.parse(version) < Version.parse(highest):
            help += (
                f". To fix stable while {highest} is in canary, release stable's files with the"
                f" fix under that number: it replaces {highest} as the canary"
            )
        yield skill.fault("version", message=message, help=help)


def _changed(skill: Skill) -> str:
    old, new = skill.history[skill.manifest.version].content, skill.package.content
    paths = sorted(path for path in {*old, *new} if old.get(path) != new.get(path))
    more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
    return ", ".join(paths[:3]) + more or "a file's mode"
